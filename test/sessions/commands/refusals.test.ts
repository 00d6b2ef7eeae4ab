import { expect, test } from "vitest";
import { connect } from "../../support/client.ts";
import { hanging, stop } from "../../support/controls.ts";
import { obey, strictModel, toolNamed } from "../../support/agents.ts";
import { echo, gate } from "../../support/graphs.ts";
import { threadOf } from "../../support/pods.ts";
import { createAgent } from "langchain";

test("a fork on a busy thread is told `busy` only if it would work once the run is stopped", async () => {
  const graph = createAgent({ model: strictModel(obey).model, tools: [toolNamed("pay", () => "paid")] });
  const thread = await threadOf({ graph, tools: { pay: { sideEffect: true } } });
  await thread.turn("call:pay");
  await thread.turn("harmless");
  const [paid, harmless] = thread.view.messages.filter(({ kind }) => kind === "user");
  const codeOf = async (message, fields) => (await thread.refused("fork", { message_id: message.id, ...fields })).code;

  const quiet = await thread.say("hang");
  await hanging(thread, quiet);
  expect(await codeOf(paid)).toBe("confirmation_required");
  expect(await codeOf(harmless, { context: { unknown: 1 } })).toBe("bad_request");
  expect([
    await codeOf(paid, { confirm: true }),
    await codeOf(harmless),
    await codeOf(thread.view.messages.at(-2)),
  ]).toEqual(["busy", "busy", "busy"]);
  await stop(thread, quiet);

  await hanging(thread, await thread.say("call:pay hang"));
  expect(await codeOf(harmless)).toBe("confirmation_required");
  expect((await (await connect(thread.url)).follow(thread.id)).view.status).toBe("running");
});

test("while a graph's own code is slow to set a state, the thread takes other commands, and both take effect", async () => {
  const [{ graph }, reached, held] = [echo(), gate(), gate()];
  let slow = false;
  const factory = async () => {
    if (slow) await (reached.open(), held.opened);
    return graph;
  };
  const thread = await threadOf({ graph: factory });
  slow = true;
  const values = { messages: [{ role: "user", content: "noted" }] };
  const setting = (await connect(thread.url)).send({ type: "set_state", thread_id: thread.id, values });
  await reached.opened;

  await thread.send("update", { title: "Meanwhile" });
  held.open();
  await thread.ended((await setting).run_id);
  expect([thread.view.title, ...thread.lines]).toEqual(["Meanwhile", "user: noted"]);
});
