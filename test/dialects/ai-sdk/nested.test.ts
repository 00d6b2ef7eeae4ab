import { expect, test } from "vitest";
import { agents, cast, toolNamed } from "../../support/agents.ts";
import { connect } from "../../support/client.ts";
import { gate } from "../../support/graphs.ts";
import { team } from "../../support/subagents.ts";
import { chatWith, expectHistoryToAgree } from "./chat.ts";

test("a sub-agent's text and calls are data that names its call, and never the answer", async () => {
  const chat = await chatWith({ graph: team().graph, subagents: true });
  await chat.sendMessage({ text: "ann(quick)" });
  expect(chat.lines().slice(1)).toEqual([
    "tool-task output-available",
    "data-subagent ok",
    "data-subagent complete",
    "text: boss is done",
  ]);
  const [call, , said] = chat.messages[1].parts;
  expect(said.data).toMatchObject({ parent_id: call.toolCallId, agent: "ann", text: "ann did quick" });
  await expectHistoryToAgree(chat);
});

test("a steer from another client is a part of the reply, where the model got it", async () => {
  const { open, opened } = gate();
  const chat = await chatWith(agents.createAgent({ ...cast(), tools: [toolNamed("slow", () => opened)] }));
  const sent = chat.sendMessage({ text: "call:slow" });
  await chat.shows("tool-slow input-available");
  await (await (await connect(chat.url)).follow(chat.id)).say("faster", { on_busy: "steer" });
  open("found");
  await sent;
  expect(chat.lines().slice(1)).toEqual(["tool-slow output-available", "data-steer", "text: re: faster"]);
  await expectHistoryToAgree(chat);
});
