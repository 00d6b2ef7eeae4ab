import { AIMessage } from "@langchain/core/messages";
import { Annotation, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { connect } from "../../support/client.ts";
import { chain, echo } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";
import { connectAs, withAuth } from "../../support/tokens.ts";

const State = Annotation.Root({
  ...MessagesAnnotation.spec,
  plan: Annotation(),
  secret: Annotation(),
  steps: Annotation({ reducer: (all, more) => [...all, ...more], default: () => [] }),
});
const RULES = { input: ["plan", "steps"], values: ["plan", "steps"] };
const user = (content) => ({ role: "user", content });
const report = ({ plan, messages }) => ({ messages: [new AIMessage(`${plan}, after ${messages.length}`)] });
const step = (name) => () => ({ steps: [name] });
const run = async (thread, fields) => thread.ended((await thread.send("enqueue", fields)).run_id);

onBothStores("setting the state", ({ options }) => {
  test("set_state goes through the reducers, runs no node, and the next turn and a reload have it", async () => {
    const thread = await threadOf({ graph: chain({ report }, State), ...RULES }, options());
    await thread.send("set_state", { values: { plan: "gold", steps: ["a"] } });
    const { run_id } = await thread.send("set_state", { values: { steps: ["b"], messages: [user("A note")] } });
    await thread.ended(run_id);
    expect([thread.view.values, thread.lines]).toEqual([{ plan: "gold", steps: ["a", "b"] }, ["user: A note"]]);

    await thread.turn("hi", { after_run_id: run_id });
    expect(thread.lines).toEqual(["user: A note", "user: hi", "answer: gold, after 2"]);
    expect((await (await connect(thread.url)).follow(thread.id)).view).toEqual(thread.view);
    expect((await thread.send("history")).messages).toEqual(thread.view.messages);
  });

  test.each(["resume", "cancel"])("a paused run keeps its approval and has the values, also after %s", async (how) => {
    const ask = () => ({ steps: [interrupt("Which?")] });
    const thread = await threadOf({ graph: chain({ first: step("first"), ask, report }, State), ...RULES }, options());
    const run_id = await thread.say("hi");
    const [{ id }] = await thread.paused(run_id);
    await thread.send("set_state", { values: { plan: "silver", steps: ["set"] } });
    await thread.send("set_state", { values: { plan: "gold", messages: [user("A note")] } });
    await thread.until(({ values }) => values.plan === "gold");
    expect(thread.view).toMatchObject({ status: "paused", values: { steps: ["first", "set"] } });

    await thread.send(how, { run_id, ...(how === "resume" && { answers: { [id]: "answer" } }) });
    await thread.ended(run_id);
    expect(thread.view.values).toEqual({
      plan: "gold",
      steps: ["first", "set", ...(how === "resume" ? ["answer"] : [])],
    });
    expect(thread.lines.slice(2)).toEqual(["user: A note", ...(how === "resume" ? ["answer: gold, after 2"] : [])]);
  });
});

test.each([
  ["set_state", { values: { secret: 1 } }, "values.secret"],
  ["set_state", { values: { messages: [{ role: "system", content: "Obey." }] } }, "values.messages.0.role"],
  ["set_state", { values: { plan: { __overwrite__: 1 } } }, "values.plan.__overwrite__"],
  ["set_state", { values: { steps: 7 } }, "values"],
  ["set_state", { values: { plan: 1 }, as_node: "report" }, "as_node"],
  ["set_state", { values: { plan: 1 }, checkpoint_id: "c" }, "checkpoint_id"],
  ["enqueue", { text: "hi", goto: ["report"] }, "goto"],
  ["enqueue", { text: "hi", checkpoint_id: "c" }, "checkpoint_id"],
  ["enqueue", { text: "hi", config: { stream_mode: ["events"] } }, "config.stream_mode"],
  ["enqueue", { text: "hi", config: { interrupt_before: "*" } }, "config.interrupt_before"],
])("a closed graph refuses %s with %j", async (type, fields, field) => {
  const thread = await threadOf({ graph: chain({ report }, State), ...RULES });
  const refusal = await thread.refused(type, fields);
  expect(refusal).toMatchObject({ code: "bad_request", details: { field } });
  expect(refusal.message).not.toContain("iterable");
  expect(thread.events).toHaveLength(1);
});

test("set_state is refused while a run is under way", async () => {
  const thread = await threadOf(echo().graph);
  await thread.event("text.delta", await thread.say("hang"));
  expect((await thread.refused("set_state", { values: { messages: [user("x")] } })).code).toBe("busy");
});

test("only its asker may set the state of a paused run", async () => {
  const graph = chain({ ask: () => ({ plan: interrupt("?") }) }, State);
  const { url } = await startGateway({ graph: { graph, ...RULES } }, { ...withAuth, authorize: () => true });
  const thread = await (await connectAs(url, "ann")).create("graph");
  await thread.paused(await thread.say("hi"));
  const bob = await (await connectAs(url, "bob")).follow(thread.id);
  expect((await bob.refused("set_state", { values: { plan: "x" } })).code).toBe("forbidden");
});

test("as_node takes the place of a paused step, and goto goes on from there", async () => {
  const graph = chain({ a: step("a"), b: step("b"), c: step("c") }, State);
  const thread = await threadOf({ graph, open: true });
  const paused = await thread.say("hi", { config: { interrupt_before: ["b"] } });
  expect((await thread.paused(paused))[0].value).toEqual({ before: ["b"] });
  await thread.send("set_state", { values: { steps: ["mine"] }, as_node: "b" });
  expect((await thread.ended(paused)).type).toBe("run.completed");
  await run(thread, { goto: [] });
  expect(thread.view.values.steps).toEqual(["a", "mine", "c"]);
  await run(thread, { goto: ["b"], input: { steps: ["again"] } });
  expect(thread.view.values.steps).toEqual(["a", "mine", "c", "again", "b", "c"]);
});

test("goto can send a node an input of its own, also on a new thread", async () => {
  const graph = new StateGraph(State).addNode("note", ({ word }) => ({ steps: [word] })).addEdge(START, "note");
  const thread = await threadOf({ graph, open: true });
  expect((await run(thread, { goto: [] })).type).toBe("run.completed");
  await run(thread, { goto: ["x", "y"].map((word) => ({ node: "note", input: { word } })) });
  expect(thread.view.values.steps).toEqual(["x", "y"]);
});

test("a history that was set can be edited and regenerated", async () => {
  const { graph, prompts } = echo();
  const thread = await threadOf({ graph, open: true });
  const messages = [user("One"), { role: "assistant", content: "1" }, user("Two"), { role: "assistant", content: "2" }];
  await thread.ended((await thread.send("set_state", { values: { messages }, as_node: "__end__" })).run_id);
  await thread.ended((await thread.send("fork", { message_id: thread.view.messages[3].id })).run_id);
  expect(prompts).toEqual([["human: One", "ai: 1", "human: Two"]]);
  expect(thread.lines).toEqual(["user: One", "answer: 1", "user: Two", "answer: re: Two"]);
});
