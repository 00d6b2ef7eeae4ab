import { expect, test } from "vitest";
import { hasPostgres } from "../support/servers/postgres.ts";
import { which } from "../support/programs.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { runChaos } from "./chaos.ts";
import { check, COUNTS, FAILOVER_COST } from "./checker.ts";
import { FAULT_KINDS } from "./faults.ts";

const short = { seed: 1, threads: 30, kinds: FAULT_KINDS, gapMs: 1000, thinkMs: 1000, leaseMs: 1500 };
const CLEAN = Object.fromEntries([...COUNTS, FAILOVER_COST].map((name) => [name, []]));
const chaos = test.skipIf(!hasRedis || !which("nginx"));

chaos("a short chaos run loses and repeats nothing", { timeout: 240_000 }, async ({ signal }) => {
  // The first kill comes once every pod has runs.
  const kinds = ["cut", "cut", "kill", "stall", "disconnect", "freeze", "restart", "disconnect", "kill", "cut"];
  const { records } = await runChaos({ ...short, kinds, faults: kinds.length }, signal);

  expect(check(records)).toEqual(CLEAN);
  const events = records.flatMap((record) => record.log ?? []);
  expect(events.some(({ type, payload }) => type === "run.recovered" && payload.reason === "crash")).toBe(true);
  for (const mark of ['"reason":"merged"', '"agent":"assistant"', '"type":"attachment"', '"origin":"schedule"'])
    expect(JSON.stringify(events).includes(mark), mark).toBe(true);
  expect(records.some(({ ledger }) => ledger.charged > 0)).toBe(true);
});

chaos("nor does one that kills and freezes engines", { timeout: 240_000 }, async ({ signal }) => {
  const kinds = ["disconnect", "engine-kill", "engine-freeze", "engine-kill"];
  const { records, logs } = await runChaos({ ...short, threads: 15, engines: 1, kinds, faults: kinds.length }, signal);

  expect(check(records)).toEqual(CLEAN);
  expect(logs.join()).toContain("an engine's process was ended by SIGKILL");
});

test.skipIf(!hasRedis || !hasPostgres || !which("nginx")).for(["postgres", "both"])(
  "nor does one with --store %s",
  { timeout: 240_000 },
  async (store, { signal }) => {
    const { records, faults } = await runChaos({ ...short, store, faults: 7, thinkMs: 2000 }, signal);

    expect(check(records)).toEqual(CLEAN);
    expect(faults).toContain("outage");
  },
);

chaos("on a Cluster, nothing is lost but what a failover takes", { timeout: 240_000 }, async ({ signal }) => {
  const kinds = ["lossy", "failover", "kill", "cut"];
  const { records } = await runChaos({ ...short, store: "cluster", faults: 5, kinds }, signal);

  expect(check(records)).toEqual({ ...CLEAN, [FAILOVER_COST]: expect.any(Array) });
});

chaos("without the fence, it finds what frozen pods write when they wake", { timeout: 240_000 }, async ({ signal }) => {
  const { records } = await runChaos({ ...short, faults: 6, kinds: ["freeze"], breakFence: true }, signal);

  expect(check(records)["stray events"]).not.toEqual([]);
});
