import { AIMessage } from "@langchain/core/messages";
import { interrupt } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { cast, toolLoop } from "../../support/agents.ts";
import { connect } from "../../support/client.ts";
import { chain, recordingModel } from "../../support/graphs.ts";
import { chatWith, expectHistoryToAgree, linesOf, shop } from "./chat.ts";

const requested = (chat) =>
  chat.messages.flatMap(({ parts }) => parts.filter(({ state }) => state === "approval-requested"));

function respond(chat, part, approved, reason) {
  return chat.addToolApprovalResponse({ id: part.approval.id, approved, reason });
}

describe.for(["batched", "per_call"])("%s tool approvals", (interruptMode) => {
  test("each call gets its own verdict, beside one that needs none", async () => {
    const { graph, ran, ask } = shop({ interruptMode });
    const chat = await chatWith(graph);
    await chat.sendMessage(ask(["refund", 1], ["find", 2], ["refund", 3]));
    expect(chat.finishes).toEqual(["tool-calls"]);
    await expectHistoryToAgree(chat);
    const [first, second] = requested(chat);
    expect([first.input, second.input]).toEqual([{ order: 1 }, { order: 3 }]);

    await respond(chat, first, false, "Too late");
    await respond(chat, second, true);
    await chat.finished(2);
    expect(chat.lines().slice(1)).toEqual([
      "text: On it.",
      "tool-refund output-denied",
      "tool-find output-available",
      "tool-refund output-available",
      'text: Too late {"find":2} {"refund":3}',
    ]);
    expect(ran.sort()).toEqual(["find 2", "refund 3"]);
    await expectHistoryToAgree(chat);
  });

  test("a reloaded page can answer, and a stale one then catches up", async () => {
    const { graph, ran, ask } = shop({ interruptMode });
    const chat = await chatWith(graph);
    await chat.sendMessage(ask(["refund", 1]));
    const page = await chat.reloaded();
    await page.resumeStream();
    await respond(page, requested(page)[0], true);
    await page.finished(2);
    await respond(chat, requested(chat)[0], true);
    await chat.finished(2);
    for (const each of [page, chat])
      expect(each.lines().slice(1)).toEqual(["text: On it.", "tool-refund output-available", 'text: {"refund":1}']);
    expect(ran).toEqual(["refund 1"]);
  });
});

test("calls of one tool are told apart by the arguments that are shown", async () => {
  const when = ({ toolCall }) => toolCall.args.order === 1;
  const { graph, ask } = shop({ interruptOn: { refund: { allowedDecisions: ["approve", "reject"], when } } });
  const chat = await chatWith({ graph, show: "all" });
  await chat.sendMessage(ask(["refund", 1], ["refund", 2]));
  expect(chat.lines().slice(2)).toEqual(["tool-refund approval-requested", "tool-refund output-error"]);
});

test("half of a batch is refused, and nothing runs", async () => {
  const { graph, ran, ask } = shop();
  const chat = await chatWith(graph);
  await chat.sendMessage(ask(["refund", 1], ["refund", 2]));
  await respond(chat, requested(chat)[0], true);
  await chat.sendMessage();
  expect([chat.error.message, ran]).toEqual([expect.stringContaining("answered together"), []]);
});

test("a call can be edited through answers", async () => {
  const { graph, ran, ask } = shop();
  const chat = await chatWith({ graph, show: "all" });
  await chat.sendMessage(ask(["refund", 1]));
  const decisions = [{ type: "edit", editedAction: { name: "refund", args: { order: 9 } } }];
  const [id] = requested(chat)[0].approval.id.split("/");
  await chat.sendMessage(undefined, { body: { answers: { [id]: { decisions } } } });
  expect([ran, chat.lastMessage.parts[1].input]).toEqual([["refund 9"], { order: 9 }]);
});

test("writing on declines an approval, and a late answer runs nothing", async () => {
  const { graph, ran, ask } = shop();
  const chat = await chatWith(graph);
  await chat.sendMessage(ask(["refund", 1]));
  await chat.sendMessage({ text: "Never mind" });
  await respond(chat, requested(chat)[0], true);
  await chat.sendMessage();
  const lines = ["text: On it.", "tool-refund output-error", "user: Never mind", "text: ok"];
  expect([chat.lines().slice(1), linesOf(await chat.history()).slice(1), ran]).toEqual([lines, lines, []]);
});

test("sending a message again does not decline its own approval", async () => {
  const { graph, ask } = shop();
  const chat = await chatWith(graph);
  const message = { id: "m1", parts: [{ type: "text", ...ask(["refund", 1]) }] };
  await chat.sendMessage(message);
  chat.messages = [];
  await chat.sendMessage(message);
  expect(chat.finishes).toEqual(["tool-calls", "tool-calls"]);
});

test("leaving a side effect behind needs confirm", async () => {
  const { graph, ran, ask } = shop();
  const chat = await chatWith({ graph, tools: { find: { sideEffect: true } } });
  await chat.sendMessage(ask(["find", 1]));
  await chat.regenerate();
  expect(JSON.parse(chat.error.message).error.code).toBe("confirmation_required");
  await chat.regenerate({ body: { confirm: true } });
  expect(ran).toEqual(["find 1", "find 1"]);
});

test.each(["an earlier run", "the active run"])("a regenerate that %s needs confirmed stops nothing", async (which) => {
  const chat = await chatWith({ graph: toolLoop(cast()), tools: { pay: { sideEffect: true } } });
  if (which === "an earlier run") await chat.sendMessage({ text: "call:pay" });
  const sent = chat.sendMessage({ text: which === "an earlier run" ? "hang" : "call:pay hang" });
  await chat.shows("text: so far ");
  await Promise.all([chat.stop(), sent]);
  const thread = await (await connect(chat.url)).follow("chat");
  await thread.say("waiting");
  await chat.regenerate({ messageId: chat.messages[0].id });
  expect(JSON.parse(chat.error.message).error.code).toBe("confirmation_required");
  expect((await (await connect(chat.url)).follow("chat")).view).toMatchObject({ status: "running", queue: [{}] });
});

test("another interrupt is a data part, and so is the discard of what its node says twice", async () => {
  const { model } = recordingModel(() => ["Let me ask."]);
  const chat = await chatWith(
    chain({
      async book({ messages }) {
        await model.invoke(messages);
        return { messages: [new AIMessage(`Booked ${interrupt({ question: "When?" })} ${interrupt("Where?")}`)] };
      },
    }),
  );
  const answer = (value) => {
    const { id } = chat.lastMessage.parts.findLast(({ type }) => type === "data-interrupt");
    return chat.sendMessage(undefined, { body: { answers: { [id]: value } } });
  };
  await chat.sendMessage({ text: "Book" });
  const [said, asked] = chat.lastMessage.parts;
  expect(asked.data).toEqual({ value: { question: "When?" }, status: "pending" });
  await answer("Friday");
  await answer("here");

  const discards = chat.lastMessage.parts.filter(({ type }) => type === "data-discarded").map(({ data }) => data.ids);
  expect(discards).toEqual([[said.providerMetadata.threadwire.id], [expect.any(String)]]);
  const parts = chat.lastMessage.parts.filter(
    (part) => part.type !== "data-discarded" && !discards.flat().includes(part.providerMetadata?.threadwire.id),
  );
  expect(linesOf([{ parts }])).toEqual([
    "data-interrupt answered",
    "data-interrupt answered",
    "text: Let me ask.",
    "text: Booked Friday here",
  ]);
  expect(parts).toMatchObject((await chat.history())[1].parts);
});
