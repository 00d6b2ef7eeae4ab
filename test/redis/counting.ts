import { expect } from "vitest";
import { connect } from "../support/client.ts";
import { asking, chain, gate, recordingModel } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";

/** In a cluster it is on the first master, and the due indexes are on the others. */
export const THREAD = "b";

/**
 * A run that has said "one " on one pod, followed on another, so that every event crosses Redis.
 * `two()` and `three()` let it go on.
 */
export async function countingRun(redis, options) {
  const [second, third] = [gate(), gate()];
  const { model, prompts } = recordingModel(async function* () {
    yield "one ";
    await second.opened;
    yield "two ";
    await third.opened;
    yield "three";
  });
  const graphs = { count: chain({ chat: asking(model) }) };
  await startGateway(graphs, { redis, leaseMs: 60_000, ...options, role: "worker" });
  const { url } = await startGateway(graphs, { redis, role: "gateway" });
  const client = await connect(url);
  const thread = await client.create("count", { thread_id: THREAD });
  const run = await thread.say("count");
  const hears = (word) => thread.event("text.delta", run, ({ text }) => text.includes(word));
  await hears("one");

  /** The run completes, and the client has the one answer that a reload shows. */
  async function completes() {
    second.open();
    third.open();
    expect((await thread.ended(run)).type).toBe("run.completed");
    expect(thread.lines).toEqual(["user: count", "answer: one two three"]);
    const replay = await (await connect(url)).follow(THREAD, { after_seq: 0 });
    expect(replay.view).toEqual(thread.view);
    expect(replay.events.filter(({ type }) => /^run\.(completed|failed|cancelled)/.test(type))).toHaveLength(1);
  }

  /** As `completes`, and the fault left no trace: no step ran again, and each event came once. */
  async function completesUnharmed() {
    await completes();
    expect(prompts).toHaveLength(1);
    expect(thread.events.map(({ seq }) => seq)).toEqual(thread.events.map((_, index) => index + 1));
  }

  return { url, client, thread, run, hears, two: second.open, three: third.open, completes, completesUnharmed };
}

/** Resolves with the result once the store takes the command, as a client that resends would. */
export async function insist(client, command) {
  let reply;
  await expect.poll(async () => (reply = await client.reply(command)).error?.code).not.toBe("unavailable");
  expect(reply.error).toBeUndefined();
  return reply.result;
}
