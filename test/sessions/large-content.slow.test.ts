import { Annotation, END, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { Redis } from "ioredis";
import { describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../support/client.ts";
import { completes, fork, reloaded } from "../support/controls.ts";
import { digestOf, inline, looking, photo, reference, show, upload } from "../support/files.ts";
import { startGateway } from "../support/pods.ts";
import { hasRedis, startRedis } from "../support/servers/redis.ts";

const MB = 1_000_000;
const PHOTO_BYTES = 3 * 1024 * 1024;
/** The default would have these tests wait for their own uploads. */
const limits = { bytes_per_second: 2 ** 30, sent_bytes_per_second: 2 ** 30 };

/** A thread on a Redis of its own, with how much that holds and has sent since the thread was made. */
async function measured(graph) {
  const { url: redis, stop } = await startRedis();
  const admin = new Redis(redis);
  onTestFinished(() => stop(admin.disconnect()));
  const { url } = await startGateway({ graph }, { redis, limits });
  const thread = Object.assign(await (await connect(url)).create("graph"), { url });
  async function held() {
    const sizes = (await admin.keys("*")).map((key) => admin.memory("USAGE", key, "SAMPLES", 0));
    return (await Promise.all(sizes)).reduce((sum, size) => sum + size, 0);
  }
  const sent = async () => Number(/total_net_output_bytes:(\d+)/.exec(await admin.info("stats"))[1]);
  return { thread, held, sent };
}

/** The client keeps every frame, which with photos is too much. */
function forgetFrames(thread) {
  thread.client.frames.length = 0;
}

describe.skipIf(!hasRedis)("large content, on Redis", { timeout: 180_000 }, () => {
  test.for([
    ["inline", async (_, file) => inline(file)],
    ["inline, to be converted", async (_, file) => ({ ...inline(file), convert: true })],
    ["uploaded", async (thread, file) => reference(await upload(thread, file))],
  ])("a 3 MB photo, %s, takes at most 5 MB", async ([, blockOf], { annotate }) => {
    const { thread, held } = await measured(looking());
    const file = photo(PHOTO_BYTES);

    await show(thread, await blockOf(thread, file));
    await thread.turn("and again");

    expect(thread.lines.at(-1)).toBe(`answer: saw ${digestOf(file)}`);
    await annotate(`${await held()} bytes`);
    expect(await held()).toBeLessThan(5 * MB);
  });

  test("twenty photos take at most 100 MB, a switch a few KB, and a turn reads them once", async ({ annotate }) => {
    const { thread, held, sent } = await measured(looking());
    for (let seed = 0; seed < 20; seed++) {
      forgetFrames(thread);
      expect((await show(thread, inline(photo(PHOTO_BYTES, seed)))).type).toBe("run.completed");
    }
    const { messages, has_earlier } = (await reloaded(thread)).view;
    expect([messages.map(({ kind }) => kind), has_earlier]).toEqual([["text", "user", "text"], true]);
    for (const message of messages.slice(-2)) await completes(thread, fork(thread, message));

    const { ids } = (await thread.send("history", { limit: 2 })).messages[0].alternatives;
    const before = await held();
    for (let click = 0; click < 20; click++) {
      forgetFrames(thread);
      await thread.send("switch", { message_id: ids[click % 2] });
    }
    const perClick = ((await held()) - before) / 20;
    await thread.send("history", { limit: 1 });
    const sentBefore = await sent();
    await thread.turn("three short words");
    const read = (await sent()) - sentBefore;

    await annotate(`${await held()} bytes, ${perClick} for each switch, ${read} read for a turn`);
    expect(await held()).toBeLessThan(100 * MB);
    expect(perClick).toBeLessThan(5000);
    expect(read).toBeLessThan(1.1 * 20 * ((PHOTO_BYTES * 4) / 3));
  });

  test("switching between long branches does not grow the log without end", async () => {
    const { thread, held } = await measured(looking());
    await thread.turn(photo(250_000).toString("hex"));
    await thread.turn("short");
    await completes(thread, fork(thread, thread.view.messages.at(-1)));
    const { ids } = thread.view.messages.at(-1).alternatives;

    for (let click = 0; click < 100; click++) await thread.send("switch", { message_id: ids[click % 2] });

    expect(await held()).toBeLessThan(20 * MB);
    expect((await reloaded(thread)).view.messages.at(-1).id).toBe(ids[1]);
  });

  test.for([
    [500, "private", []],
    [60, "shown", ["notes"]],
  ])("%i steps that each add a line to a %s 1 MB field take at most 20 MB", async ([count, , values], { annotate }) => {
    const start = photo(MB / 2).toString("hex");
    const State = Annotation.Root({ ...MessagesAnnotation.spec, notes: Annotation(), steps: Annotation() });
    const graph = new StateGraph(State)
      .addNode("add", ({ notes = start, steps = 0 }) => ({
        notes: `${String(notes)}\nline ${String(steps)}`,
        steps: steps + 1,
      }))
      .addEdge("__start__", "add")
      .addConditionalEdges("add", ({ steps }) => (steps < count ? "add" : END))
      .compile()
      .withConfig({ recursionLimit: 1000 });
    const { thread, held } = await measured({ graph, values });
    await thread.send("unsubscribe");
    const view = async () => (await fetch(`${thread.url}/v1/threads/${thread.id}`)).json();

    await thread.say("go");
    await expect.poll(async () => (await view()).run.status, { timeout: 170_000, interval: 1000 }).toBe("completed");

    await annotate(`${await held()} bytes`);
    expect(await held()).toBeLessThan(20 * MB);
    expect((await view()).values.notes?.slice(-8)).toBe(values.length > 0 ? "\nline 59" : undefined);
  });
});
