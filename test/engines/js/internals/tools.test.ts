import { tool } from "@langchain/core/tools";
import { Command, interrupt, MemorySaver } from "@langchain/langgraph";
import { createDeepAgent } from "deepagents";
import { todoListMiddleware } from "langchain";
import { expect, test } from "vitest";
import * as z from "zod";
import { isHarmless, wrappedCall, wrapTools } from "../../../../src/engines/js/internals/tools.ts";
import { watch } from "../../../../src/engines/js/internals/watching.ts";
import { chain } from "../../../support/graphs.ts";
import { saying, toolOf } from "../../../support/turns.ts";
import { HELLO } from "./observe.ts";

/** The config of a run of the gateway's, in which `onStart` is given each call that the wrapper has reached. */
function heard(onStart) {
  const handler = {
    name: "heard",
    awaitHandlers: true,
    graphStarts() {},
    edgeStarts() {},
    handleToolStart: (description, ...rest) => void onStart(wrappedCall(description), rest[5]),
  };
  watch(handler);
  wrapTools();
  return { callbacks: [handler] };
}

test.each(["content", "content_and_artifact"])(
  "a tool that returns %s can be given a result in place of running",
  async (responseFormat) => {
    let runs = 0;
    const pay = tool(() => (runs++, "paid"), { name: "pay", schema: z.object({}), responseFormat });
    expect(
      await pay.invoke(
        {},
        heard((call) => (call.instead = () => "stored")),
      ),
    ).toBe("stored");
    expect(runs).toBe(0);
  },
);

test("the wrapper reaches no call of any other run", async () => {
  wrapTools();
  const reached = [];
  const handler = {
    awaitHandlers: true,
    handleToolStart: (description) => void reached.push(wrappedCall(description)),
  };
  expect(await toolOf("pay", () => "paid").invoke({}, { callbacks: [handler] })).toBe("paid");
  expect(reached).toEqual([undefined]);
});

test("a call notes the place of the answer that it used, and another call can be made to pass over that place", async () => {
  const asks = (name) => toolOf(name, () => interrupt(name));
  const [first, second] = [asks("first"), asks("second")];
  let result;
  const work = async () => void (result = [await first.invoke({}), await second.invoke({})]);
  const graph = chain({ work }, undefined, { checkpointer: new MemorySaver() });
  const calls = {};
  const run = (input, onStart) => graph.invoke(input, { ...heard(onStart), configurable: { thread_id: "thread" } });

  await run(HELLO, () => {});
  await run(new Command({ resume: "one" }), (call, name) => (calls[name] = call));
  expect(calls.first.answers).toEqual([0]);
  await run(new Command({ resume: "two" }), (call, name) => {
    call.skipAnswers(calls.first.answers);
    if (name === "first") call.instead = () => "stored";
  });
  expect(result).toEqual(["stored", "two"]);
});

test("the shipped tools that only read are known as harmless, and those that write are not", () => {
  const { options } = createDeepAgent({ model: saying() });
  const tools = [...options.middleware, todoListMiddleware()].flatMap((each) => each.tools ?? []);
  const harmless = Object.fromEntries(tools.map((each) => [each.name, isHarmless(each)]));
  expect(harmless).toMatchObject({ ls: true, read_file: true, glob: true, grep: true, task: true, write_todos: true });
  expect(harmless).toMatchObject({ write_file: false, edit_file: false });
  expect(isHarmless(toolOf("ls", () => ""))).toBe(false);
});
