import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { framesOf } from "../../../src/sessions/delivery/codec.ts";
import { FanOut } from "../../../src/sessions/delivery/fan-out.ts";
import { entriesFrom } from "../../../src/store/store.ts";
import { connect } from "../../support/client.ts";
import { asking, chain, ScriptedModel } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";

const batch = (seq, at, previousAt) => ({ entries: entriesFrom(seq, at, ['+run.1 "x"']), previousAt });

/** What the last of so many followers is offered. */
function feedOf(followers) {
  const feed = new FanOut("t", "user", () => {});
  onTestFinished(() => feed.close());
  const offers = [];
  for (let others = 1; others < followers; others++) feed.followers.add({ offer() {} });
  feed.followers.add({ offer: ({ entries, previousAt }) => offers.push([previousAt, entries.map(({ seq }) => seq)]) });
  return { feed, offers };
}

test("a few followers get each batch at once", () => {
  const { feed, offers } = feedOf(3);

  feed.hear(batch(1, 10, 0));
  feed.hear(batch(2, 20, 10));

  expect(offers).toEqual([
    [0, [1]],
    [10, [2]],
  ]);
});

test("a crowd gets what piled up as one delivery, but never across a gap, a repeat or a lost tail", async () => {
  const { feed, offers } = feedOf(100);

  for (const heard of [
    [1, 10, 0],
    [2, 20, 10],
    [3, 30, 20],
    [5, 50, 40],
    [5, 50, 40],
    [6, 60, 55],
  ])
    feed.hear(batch(...heard));

  await expect
    .poll(() => offers)
    .toEqual([
      [0, [1]],
      [10, [2, 3]],
      [40, [5]],
      [40, [5]],
      [55, [6]],
    ]);
});

test("a frame's time is its entry's, in ISO form", () => {
  const around = fc.integer({ min: 0, max: 2 ** 31 }).chain((second) => {
    const at = fc.integer({ min: 0, max: 2500 }).map((ms) => second * 1000 + ms);
    return fc.array(at, { minLength: 1 });
  });
  fc.assert(
    fc.property(around, (times) => {
      const entries = times.flatMap((at, index) => batch(index + 1, at).entries);
      const shown = framesOf("t", "user", entries).map(({ text }) => JSON.parse(text).occurred_at);
      expect(shown).toEqual(times.map((at) => new Date(at).toISOString()));
    }),
    { seed: 1 },
  );
});

onBothStores("a crowded thread", ({ options }) => {
  test("each reader gets every event once, also those who come in the middle of an answer", async () => {
    let written = "";
    let full = false;
    const model = new ScriptedModel(async function* () {
      for (let index = 0, left = 50; left > 0; index++, left -= Number(full)) {
        written += `${index} `;
        yield `${index} `;
        await nextTurn();
      }
    });
    const { url } = await startGateway({ chat: chain({ chat: asking(model) }) }, options());
    const thread = await (await connect(url)).create("chat");
    const join = (length) =>
      Promise.all(Array.from({ length }, async () => (await connect(url)).follow(thread.id, { after_seq: 0 })));
    const early = await join(110);

    const run = await thread.say("go");
    await thread.event("text.delta", run);
    const late = await join(5);
    full = true;
    await Promise.all([thread, ...early, ...late].map((reader) => reader.ended(run)));

    expect(thread.lines).toEqual(["user: go", `answer: ${written}`]);
    expect(thread.events.map(({ seq }) => seq)).toEqual(thread.events.map((_, index) => index + 1));
    for (const reader of [...early, ...late]) expect(reader.events).toEqual(thread.events);
  });
});
