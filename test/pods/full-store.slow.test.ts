import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { fleetForTest } from "../redis/deployments.ts";
import { connect } from "../support/client.ts";
import { CLI, listening } from "../support/pods.ts";
import { launch, ROOT, scratchFolder } from "../support/programs.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { gatewayOn, heldAt, steered } from "./project.ts";

const canMount = spawnSync("unshare", ["-rm", "true"]).status === 0;

async function isFull({ url }) {
  return /^threadwire_store_full 1$/m.test(await (await fetch(`${url}/metrics`)).text());
}

/** Fills the store under a running, a paused and a large thread, and has their users stop and delete. */
async function stopsAndDeletes(pod, { fill, message, empty }) {
  const running = await heldAt(pod, "steps", "answer");
  const queued = await running.say("two");
  const paused = await steered(pod, "asking");
  paused.run = await paused.say("one");
  await paused.paused(paused.run);
  const large = await steered(pod, "asking");
  await large.paused(await large.say(randomBytes(1_000_000).toString("hex")));
  expect(await isFull(pod)).toBe(false);

  await fill();
  const text = randomBytes(1_500_000).toString("hex");
  await expect
    .poll(async () => (await paused.client.reply({ type: "enqueue", thread_id: paused.id, text })).ok)
    .toBe(false);
  expect(await paused.refused("enqueue", { text })).toMatchObject({ code: "unavailable", message });
  expect(await isFull(pod)).toBe(true);

  await running.send("dequeue", { run_id: queued });
  for (const thread of [running, paused]) {
    await thread.send("cancel", { run_id: thread.run, clear_queue: true });
    expect((await thread.ended(thread.run)).type).toBe("run.cancelled");
  }
  await large.send("delete");
  await empty?.();

  await expect.poll(() => isFull(pod), { interval: 200 }).toBe(false);
  running.release("answer");
  await running.turn("three");
  const { lines } = await (await connect(pod.url)).follow(running.id);
  expect(lines).toEqual(["user: one", "answer (partial): re: ", "user: three", "answer: re: one, three"]);
}

describe.skipIf(!hasRedis)("with Redis full", () => {
  test.for(["standalone", "cluster"])("on a %s, users can stop and delete, and a metric tells", async (kind) => {
    const { url, master, masters = [master] } = await fleetForTest()[kind]();
    const limit = (bytes) => Promise.all(masters.map(({ admin }) => admin.config("SET", "maxmemory", bytes)));

    const message = expect.stringContaining("out of memory");
    await stopsAndDeletes(await gatewayOn({ redis: url }), { fill: () => limit(1), message, empty: () => limit(0) });
  });
});

describe.skipIf(!canMount)("with SQLite's disk full", () => {
  /** A pod with a small disk of its own, which only it has mounted. */
  async function podOnSmallDisk() {
    const { path, remove } = scratchFolder();
    onTestFinished(remove);
    const project = join(ROOT, "test/fixtures/pods/langgraph.json");
    const serve = [process.execPath, CLI, "serve", "--port", "0", "--config", project, "--data", `${path}/threads.db`];
    const mounting = ["-rm", "sh", "-c", 'mount -t tmpfs -o size=64m tmpfs "$0" && exec "$@"', path];
    const pod = await listening(launch("unshare", [...mounting, ...serve]));
    const other = `/proc/${pod.child.pid}/root${path}/other`;
    const fill = () => expect(() => writeFileSync(other, Buffer.alloc(65 * 2 ** 20))).toThrow(/ENOSPC/);
    return { pod, fill, free: () => rmSync(other), message: expect.stringContaining("disk is full") };
  }

  test("users can stop and delete, and deleting makes room", async () => {
    const { pod, ...disk } = await podOnSmallDisk();

    await stopsAndDeletes(pod, disk);
  });

  test("the store grows again once the disk has room", async () => {
    const { pod, fill, free } = await podOnSmallDisk();
    const thread = await steered(pod, "asking");
    const text = "x".repeat(1_000_000);
    fill();
    expect((await thread.refused("enqueue", { text })).code).toBe("unavailable");

    free();

    expect(await thread.paused(await thread.say(text))).toHaveLength(1);
    expect(await isFull(pod)).toBe(false);
  });
});
