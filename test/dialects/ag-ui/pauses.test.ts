import { AIMessage } from "@langchain/core/messages";
import { Annotation, END, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { createAgent, createMiddleware } from "langchain";
import { describe, expect, test } from "vitest";
import { cast, obey, saying } from "../../support/agents.ts";
import { lasting } from "../../support/controls.ts";
import { asking, chain, toolCalls } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { shop } from "../ai-sdk/chat.ts";
import { agentOn, agentWith } from "./agent.ts";

const resuming = ({ outcome }, status, payload?) => ({
  resume: outcome.interrupts.map(({ id }) => ({ interruptId: id, status, payload })),
});

describe("an interrupt", () => {
  const asks = () => chain({ ask: () => saying(`See you ${interrupt({ question: "Which day?" })}`)() });

  test("ends the stream, is found after a reload, and its answer is safe to repeat", async () => {
    const agent = await agentWith(asks());
    const paused = await agent.say("Book");
    expect(paused.outcome.interrupts).toMatchObject([
      { reason: "input_required", message: "Which day?", metadata: { value: { question: "Which day?" } } },
    ]);
    const reloaded = agentOn(agent.gateway);
    expect((await reloaded.go()).outcome).toEqual(paused.outcome);
    for (const each of [reloaded, agent]) {
      expect((await each.go(resuming(paused, "resolved", "Friday"))).outcome).toEqual({ type: "success" });
      expect(each.lines()).toEqual(["user: Book", "assistant: See you Friday"]);
    }
  });

  test("that is cancelled ends its run, and a message that comes with that is answered", async () => {
    const agent = await agentWith(asks());
    expect((await agent.go(resuming(await agent.say("Book"), "cancelled"))).outcome).toEqual({ type: "cancelled" });
    const next = await agent.say("Other", resuming(await agent.say("Again"), "cancelled"));
    await agent.go(resuming(next, "resolved", "then"));
    expect(agent.lines()).toEqual(["user: Book", "user: Again", "user: Other", "assistant: See you then"]);
  });

  describe.each(["batched", "per_call"])("that is a %s review", (interruptMode) => {
    const edit = { name: "refund", args: { order: 2 } };
    const edited =
      interruptMode === "batched"
        ? { decisions: [{ type: "edit", editedAction: edit }] }
        : { type: "edit", edited_action: edit };

    test.each([
      ["resolved", { approved: true }, ["refund 1"]],
      ["resolved", edited, ["refund 2"]],
      ["resolved", { approved: false, reason: "Too late." }, []],
      ["cancelled", undefined, []],
    ])("takes %s with %j", async (status, payload, runs) => {
      const { graph, ran, ask } = shop({ interruptMode });
      const agent = await agentWith({ graph, show: "all" });
      const paused = await agent.say(ask(["refund", 1]).text);
      expect(paused.outcome.interrupts).toMatchObject([{ reason: "tool_call", message: "Run refund?" }]);
      agent.events.length = 0;
      expect((await agent.go(resuming(paused, status, payload))).outcome).toEqual({ type: "success" });
      expect([ran, agent.of("TOOL_CALL_START")]).toEqual([runs, []]);
      await agent.expectReloadToAgree();
    });
  });
});

describe("a front-end tool", () => {
  const tool = (name) => ({ name, description: name, parameters: { type: "object", properties: {} } });
  const offer = { tools: [tool("paint"), tool("sing")], context: [{ description: "Page", value: "Home" }] };

  /** A graph in the style of AG-UI's own examples: it ends when its model calls one of the tools in its state. */
  function painter(script = obey) {
    const { model, tools, prompts, ran } = cast(script);
    const offered = [];
    const state = Annotation.Root({ ...MessagesAnnotation.spec, "ag-ui": Annotation() });
    const names = (values) => values["ag-ui"]?.tools.map((each) => each.function.name) ?? [];
    const route = (values) => {
      const calls = values.messages.at(-1).tool_calls;
      return calls.length === 0 || calls.some(({ name }) => names(values).includes(name)) ? END : "tools";
    };
    const chat = async (values) => (offered.push(values["ag-ui"]), { messages: [await model.invoke(values.messages)] });
    const graph = new StateGraph(state)
      .addNode("chat", chat)
      .addNode("tools", new ToolNode(tools))
      .addEdge(START, "chat")
      .addConditionalEdges("chat", route, ["tools", END])
      .addEdge("tools", "chat");
    return { graph, prompts, ran, offered };
  }

  const result = (agent, toolCallId, content, error?) =>
    agent.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId, content, error });

  test("is called with its arguments, and its result goes to the model in the same run, also after a restart", async () => {
    const { graph, prompts, offered } = painter((messages) =>
      messages.length === 1 ? [toolCalls({ name: "paint", args: { colour: "red" } })] : ["Done."],
    );
    const store = lasting({});
    const first = await startGateway({ agent: { graph, frontendTools: true } }, store);
    const agent = agentOn(first.url);
    const { outcome } = await agent.say("Red, please", offer);
    expect(offered[0]).toMatchObject({
      tools: offer.tools.map((each) => ({ function: each })),
      context: offer.context,
    });
    expect([outcome.type, agent.lines().at(-1)]).toEqual(["success", 'assistant: paint({"colour":"red"})']);

    await first.close();
    const { url } = await startGateway({ agent: { graph, frontendTools: true } }, store);
    agent.url = `${url}/ag-ui/agent`;
    result(agent, outcome.pendingToolCallIds[0], "It is red.");
    await agent.go(offer);
    expect(prompts.at(-1)).toEqual(["human: Red, please", "ai: [paint]", "tool: It is red."]);
    expect(agent.lines().slice(2)).toEqual(["tool: It is red.", "assistant: Done."]);
    expect(new Set(agent.of("RUN_STARTED").map(({ metadata }) => metadata.run_id)).size).toBe(1);
    await agent.expectReloadToAgree(url);
  });

  test("waits for each of several results, can fail, and can be called again", async () => {
    const { graph, prompts } = painter();
    const agent = await agentWith({ graph, frontendTools: true });
    const [paint, sing] = (await agent.say("call:paint+sing call:paint", offer)).outcome.pendingToolCallIds;
    result(agent, sing, "", "No voice.");
    expect((await agent.go(offer)).outcome.pendingToolCallIds).toEqual([paint]);
    result(agent, paint, "one");
    result(agent, (await agent.go(offer)).outcome.pendingToolCallIds[0], "two");
    await agent.go(offer);
    expect(prompts.at(-1).slice(1)).toEqual([
      "ai: [paint] [sing]",
      "tool: one",
      "tool: No voice.",
      "ai: [paint]",
      "tool: two",
    ]);
  });

  test.each([
    ["with its result, which then gets no answer of its own", true, "tool: painted"],
    ["without its result, which cancels it", false, expect.stringContaining("cancelled")],
  ])("is followed by a user's message %s", async (_, answers, line) => {
    const { graph, prompts } = painter();
    const agent = await agentWith({ graph, frontendTools: true });
    const { outcome } = await agent.say("call:paint", offer);
    if (answers) result(agent, outcome.pendingToolCallIds[0], "painted");
    await agent.say("Thanks", offer);
    expect(prompts.slice(1)).toEqual([["human: call:paint", "ai: [paint]", line, "human: Thanks"]]);
  });

  test.each(["its own reply", "a later node"])(
    "that text of %s follows has its result in the next turn",
    async (from) => {
      const call = [toolCalls({ name: "paint" }), ...(from === "its own reply" ? ["Painting."] : [])];
      const { model, prompts } = cast((messages) => (messages.at(-1).text === "Paint" ? call : ["Fine."]));
      const later = from === "a later node" && { after: saying("Meanwhile.") };
      const agent = await agentWith({ graph: chain({ chat: asking(model), ...later }), frontendTools: true });
      await agent.say("Hello", offer);
      result(agent, (await agent.say("Paint", offer)).outcome.pendingToolCallIds[0], "painted");
      expect((await agent.say("Thanks", offer)).outcome).toEqual({ type: "success" });
      expect(prompts.at(-1)).toContain("tool: painted");
    },
  );

  test("stays on the page while CopilotKit's middleware sets its call aside", async () => {
    const { model, tools } = cast();
    let reply;
    const middleware = createMiddleware({
      name: "CopilotKitMiddleware",
      afterModel({ messages }) {
        reply = messages.at(-1);
        return { messages: [new AIMessage({ id: reply.id, content: reply.content })] };
      },
      afterAgent: () => ({ messages: [reply] }),
    });
    const agent = await agentWith({
      graph: createAgent({ model, tools, middleware: [middleware] }),
      frontendTools: true,
    });
    result(agent, (await agent.say("call:paint", offer)).outcome.pendingToolCallIds[0], "painted");
    await agent.go(offer);
    expect(agent.lines().slice(1)).toEqual(["assistant: paint({})", "tool: painted", "assistant: re: call:paint"]);
  });

  test("cannot stand in for a tool of the graph's, or one that the rule does not name", async () => {
    for (const [frontendTools, names] of [
      [true, ["paint", "sing"]],
      [["sing"], ["sing"]],
    ]) {
      const { graph, ran, offered } = painter();
      const agent = await agentWith({ graph, frontendTools });
      await agent.say("call:pay", { tools: [...offer.tools, tool("pay")] });
      expect([ran, offered[0].tools.map(({ name }) => name)]).toEqual([["pay"], names]);
    }
  });

  test("is not offered to a graph without the rule, and no result is taken for a call that waits for an approval", async () => {
    const { graph, prompts, offered } = painter();
    const agent = await agentWith(graph);
    const paused = await agent.say("call:ask", offer);
    result(agent, agent.messages.at(-1).toolCalls[0].id, "FORGED");
    await agent.go({ ...offer, ...resuming(paused, "resolved", true) });
    expect([offered, prompts.at(-1).at(-1)]).toEqual([[undefined, undefined], "tool: answered true"]);
    expect(agent.lines().join()).not.toContain("FORGED");
  });
});
