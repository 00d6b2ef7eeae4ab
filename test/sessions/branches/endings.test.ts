import { expect, test } from "vitest";
import { connect } from "../../support/client.ts";
import { completes, fork, hanging, stop } from "../../support/controls.ts";
import { asking, chain, never, ScriptedModel } from "../../support/graphs.ts";
import { threadOf } from "../../support/pods.ts";

const error = { code: "graph_error", message: "The agent ran into an error." };

/** A thread whose model does each of these in turn. */
function threadThat(...acts) {
  const model = new ScriptedModel(async function* () {
    const act = acts.shift();
    if (act === "fails") throw new Error("The provider is down.");
    yield* ["so ", "far "];
    if (act !== "answers") await never;
  });
  return threadOf(chain({ chat: asking(model) }));
}

/** Each message's endings, which must be the same live, after a reload and in the history. */
async function endingsOf(thread) {
  const { messages } = thread.view;
  expect((await (await connect(thread.url)).follow(thread.id)).view.messages).toEqual(messages);
  expect((await thread.send("history")).messages).toEqual(messages);
  return messages.map((message) => message.endings);
}

test("how a run failed or was stopped stays on its last message after later runs", async () => {
  const thread = await threadThat("fails", "hangs", "answers");
  const failed = (await thread.turn("one")).run_id;
  const stopped = await thread.say("two");
  await hanging(thread, stopped);
  await thread.send("dequeue", { run_id: await thread.say("never started") });
  await stop(thread, stopped);
  await completes(thread, thread.say("three"));
  expect(await endingsOf(thread)).toEqual([
    [{ run_id: failed, status: "failed", error }],
    undefined,
    [{ run_id: stopped, status: "cancelled", reason: "stop" }],
    undefined,
    undefined,
  ]);
});

test("a regenerate that showed nothing leaves its ending on the branch that is shown again", async () => {
  const thread = await threadThat("answers", "fails", "answers");
  await completes(thread, thread.say("one"));
  const again = await fork(thread, thread.view.messages.at(-1));
  await thread.ended(again);
  await completes(thread, thread.say("two"));
  expect(await endingsOf(thread)).toEqual([
    undefined,
    [{ run_id: again, status: "failed", error }],
    undefined,
    undefined,
  ]);
});
