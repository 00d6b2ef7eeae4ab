import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { AIMessage } from "@langchain/core/messages";
import { interrupt, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { FORMAT_VERSION } from "../../src/store/store.ts";
import { connect } from "../support/client.ts";
import { answer, completes, fork, lasting } from "../support/controls.ts";
import { startGateway } from "../support/pods.ts";
import { ROOT } from "../support/programs.ts";
import { hasRedis } from "../support/redis.ts";
import { redisOptions } from "../support/stores.ts";
import { redis, sqlite } from "./dumps.ts";

const VERSIONS = Array.from({ length: FORMAT_VERSION }, (_, index) => index + 1);
/** So that the test does not change as its samples age. */
const CENTURY_MS = 36_500 * 86_400_000;
/** Enough turns for the list of messages to be stored in chunks. */
const WORDS = ["a", "b", "c", "d", "e", "f", "g", "h", "i"];

/** Its answers show what it remembers. The samples hold its checkpoints, so it must stay as it is. */
const graph = new StateGraph(MessagesAnnotation)
  .addNode("recall", ({ messages }) => {
    const said = messages.filter(({ type }) => type === "human").map(({ text }) => text);
    if (said.at(-1) === "ask") said.push(interrupt("May I?"));
    return { messages: [new AIMessage(said.join(" "))] };
  })
  .addEdge("__start__", "recall");

/** A thread with two branches, a paused run and a queued one. */
async function makeSample(options, store) {
  const gateway = await startGateway({ graph }, options);
  const thread = await (await connect(gateway.url)).create("graph", { thread_id: "t", title: "Kept" });
  for (const word of [...WORDS, "old"]) await thread.turn(word);
  await completes(thread, fork(thread, thread.view.messages.at(-2), { text: "new" }));
  await thread.paused(await thread.say("ask"));
  await thread.event("run.queued", await thread.say("queued", { key: "k" }));
  await gateway.close();
  return { view: thread.view, stored: await store.dump(options) };
}

for (const { name, store, optionsOf, skip } of [
  { name: "sqlite", store: sqlite, optionsOf: () => lasting({}), skip: false },
  { name: "redis", store: redis, optionsOf: redisOptions, skip: !hasRedis },
]) {
  describe.skipIf(skip)(`stored data, on ${name}`, () => {
    test.for(VERSIONS)("a thread of format %i opens, and goes on", async (version) => {
      const file = join(ROOT, `test/fixtures/formats/${version}.${name}.json`);
      if (process.env.WRITE_FORMAT_SAMPLES && version === FORMAT_VERSION && !existsSync(file))
        writeFileSync(file, JSON.stringify(await makeSample(optionsOf(), store)));
      const { view, stored } = JSON.parse(readFileSync(file, "utf8"));
      const options = optionsOf();
      await store.load(options, stored);

      const client = await connect((await startGateway({ graph }, { ...options, retainMs: CENTURY_MS })).url);
      const thread = await client.follow("t");
      expect(thread.view).toMatchObject(view);
      expect((await client.send({ type: "list" })).threads).toMatchObject([{ title: "Kept", status: "paused" }]);

      await answer(thread, view.messages.at(-1), "yes");
      await completes(thread, view.queue[0].run_id);
      const before = WORDS.join(" ");
      expect(thread.lines.slice(-3)).toEqual([
        `answer: ${before} new ask yes`,
        "user: queued",
        `answer: ${before} new ask queued`,
      ]);

      const edited = view.messages.find(({ text }) => text === "new");
      await thread.send("switch", { message_id: edited.alternatives.ids[0] });
      await thread.turn("again");
      expect(thread.lines.at(-1)).toBe(`answer: ${before} old again`);
    });
  });
}
