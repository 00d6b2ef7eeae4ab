import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { Lease } from "../../../src/sessions/execution/lease.ts";
import { Writer } from "../../../src/sessions/execution/writer.ts";
import { asking, chain, gate, ScriptedModel } from "../../support/graphs.ts";
import { threadOf } from "../../support/pods.ts";
import { payloads } from "../../support/turns.ts";

/** A model that says "one ", and each further word when the test lets it. */
function dictated() {
  const [second, third, said] = [gate(), gate(), gate()];
  const model = new ScriptedModel(async function* () {
    yield "one ";
    await second.opened;
    yield* ["two ", "three "];
    said.open();
    await third.opened;
    yield "four";
  });
  return { graph: chain({ chat: asking(model) }), second, third, said };
}

const deltas = (thread) => payloads(thread, "text.delta").map(({ text }) => text);

test("the first token goes at once, and the rest wait for the pace or for any other event", async () => {
  const { graph, second, third, said } = dictated();
  const thread = await threadOf(graph, { paceMs: 10_000 });
  const run = await thread.say("hi");
  await thread.event("text.delta", run);
  second.open();
  await said.opened;
  await thread.send("update", { title: "A commit does not hurry the text" });
  await thread.event("thread.updated");
  expect(deltas(thread)).toEqual(["one "]);

  third.open();
  await thread.ended(run);
  expect(deltas(thread)).toEqual(["one ", "two three four"]);
});

test("text that waits is sent when its time comes, though nothing follows it", async () => {
  const { graph, second } = dictated();
  const thread = await threadOf(graph, { paceMs: 200 });
  await thread.event("text.delta", await thread.say("hi"));
  second.open();

  await thread.until(({ messages }) => messages.at(-1).text === "one two three ");
  expect(thread.view.status).toBe("running");
});

test("a Stop keeps the text that was waiting", async () => {
  const { graph, second, said } = dictated();
  const thread = await threadOf(graph, { paceMs: 10_000 });
  const run_id = await thread.say("hi");
  await thread.event("text.delta", run_id);
  second.open();
  await said.opened;
  await thread.send("cancel", { run_id });
  await thread.ended(run_id);

  expect(thread.lines).toEqual(["user: hi", "answer (partial): one two three "]);
});

test("writes that follow each other closely share an append, which goes at once when somebody waits for it", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
  onTestFinished(() => void vi.useRealTimers());
  const appends = [];
  const store = { append: async (_, { notes }) => ({ seq: appends.push(notes), at: 0 }) };
  const lease = new Lease(store, "thread", "token", 60_000);
  onTestFinished(() => lease.release());
  const writer = new Writer(store, "thread", "run", lease, () => {}, Infinity, 50);

  for (const note of ["a", "b"]) await nextTurn(writer.note(note));
  await writer.stored();
  await nextTurn(writer.note("c"));
  expect(appends).toEqual([["a", "b"]]);
  await vi.advanceTimersByTimeAsync(10);
  expect(appends).toEqual([["a", "b"], ["c"]]);
});
