import { expect, test } from "vitest";
import { runChaos } from "../chaos/chaos.ts";
import { check } from "../chaos/checker.ts";
import { which } from "../support/programs.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { PYTHON } from "./support.ts";

const chaos = test.skipIf(!hasRedis || !which("nginx"));

chaos("a short chaos run loses and repeats nothing", { timeout: 240_000 }, async ({ signal }) => {
  const kinds = ["disconnect", "engine-kill", "kill", "engine-kill", "restart"];
  const sizes = { seed: 1, threads: 15, faults: kinds.length, gapMs: 1000, thinkMs: 1000, leaseMs: 1500 };
  const { records, logs } = await runChaos({ ...sizes, kinds, engines: 1, python: PYTHON }, signal);

  expect(Object.values(check(records)).flat()).toEqual([]);
  expect(logs.join()).toContain("an engine's process was ended by SIGKILL");
});
