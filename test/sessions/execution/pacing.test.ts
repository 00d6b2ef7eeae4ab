import { expect, test } from "vitest";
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
