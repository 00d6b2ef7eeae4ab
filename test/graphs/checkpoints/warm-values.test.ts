import { setImmediate as nextTurn } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { AIMessage } from "@langchain/core/messages";
import { expect, test } from "vitest";
import { chain } from "../../support/graphs.ts";
import { threadOf } from "../../support/pods.ts";

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

async function afterTurns(count, node) {
  const seen = [];
  const chat = ({ messages }) => {
    seen.push({ objects: messages, texts: messages.map(({ text }) => text) });
    node?.(messages);
    return { messages: [new AIMessage(`re: ${messages.at(-1).text}`)] };
  };
  const thread = await threadOf(chain({ chat }));
  for (let turn = 0; turn < count; turn++) await thread.turn(`turn ${turn}`);
  return { thread, seen };
}

test("the next turn gets the messages that the last one loaded, and another branch gets its own", async () => {
  const { thread, seen } = await afterTurns(12);
  expect(seen.at(-1).objects[0]).toBe(seen.at(-2).objects[0]);

  const { id } = thread.view.messages.find(({ text }) => text === "turn 10");
  await thread.ended((await thread.send("fork", { message_id: id, text: "edited" })).run_id);
  expect(seen.at(-1).objects[0]).not.toBe(seen.at(-2).objects[0]);
  expect(seen.at(-1).texts).toEqual([...seen[9].texts, "re: turn 9", "edited"]);
});

test("a message that is changed after its turn has ended comes back as it was stored", async () => {
  const { thread, seen } = await afterTurns(12);
  const [first, second] = seen.at(-1).objects;
  first.content = "changed";
  second.additional_kwargs.added = [1];
  await thread.turn("next");

  expect(seen.at(-1).texts[0]).toBe("turn 0");
  expect(seen.at(-1).objects[1].additional_kwargs).toEqual({});
});

test("a message that a node changes in place is stored so, also when it came from the last turn", async () => {
  const { thread, seen } = await afterTurns(12, (messages) => (messages[0].content += "!"));
  await thread.ended((await thread.send("fork", { message_id: thread.view.messages.at(-2).id })).run_id);
  expect(seen.at(-1).texts[0]).toBe("turn 0!!!!!!!!!!!");
});

test("a deleted thread's messages leave the pod's memory", async () => {
  const { thread, seen } = await afterTurns(12);
  const first = new WeakRef(seen.splice(0).at(-1).objects[0]);
  const isKept = async () => {
    await nextTurn();
    collectGarbage();
    return first.deref() !== undefined;
  };
  expect(await isKept()).toBe(true);

  await thread.send("delete");
  await expect.poll(isKept).toBe(false);
});
