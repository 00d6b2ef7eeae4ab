import { Annotation, interrupt, MessagesAnnotation } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { cast, saying, toolLoop } from "../../support/agents.ts";
import { connect } from "../../support/client.ts";
import { asking, chain, echo, gate, recordingModel, ScriptedModel } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { shop } from "../ai-sdk/chat.ts";
import { agentOn, agentWith } from "./agent.ts";

const resolving = ({ outcome }, payload) => ({
  resume: outcome.interrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload })),
});

/** Makes the next request lose its connection before any of its answer arrives, and waits for its run to end. */
async function losing(agent, send) {
  const { fetch } = agent;
  agent.fetch = async (...request) => {
    await (await fetch(...request)).text();
    throw new TypeError("fetch failed");
  };
  await expect(send()).rejects.toThrow("fetch failed");
  agent.fetch = fetch;
}

describe("a client whose history ends with a message that was answered", () => {
  test("loads an answer that it never got, and no tool runs twice", async () => {
    const parts = cast();
    const agent = await agentWith(toolLoop(parts));
    await losing(agent, () => agent.say("call:pay"));
    expect((await agent.go()).outcome).toEqual({ type: "success" });
    expect([agent.lines().at(-1), parts.ran]).toEqual(["assistant: re: call:pay", ["pay"]]);

    agent.setMessages(agent.messages.slice(0, 1));
    await losing(agent, agent.go);
    await agent.go();
    expect([agent.lines().at(-1), parts.ran]).toEqual(["assistant: re: call:pay", ["pay", "pay"]]);
  });

  test("and that keeps no metadata asks for another answer with regenerate", async () => {
    const { graph, prompts } = echo();
    const agent = await agentWith(graph);
    await agent.say("Hi");
    agent.setMessages([{ id: agent.messages[0].id, role: "user", content: "Hi" }]);
    await agent.go({ forwardedProps: { regenerate: true } });
    expect(prompts).toHaveLength(2);
  });

  test.each([10, 300_000])("edits it by replacing only its picture, of %i bytes", async (bytes) => {
    const seen = [];
    const model = new ScriptedModel((messages) => (seen.push(JSON.stringify(messages.at(-1).content)), ["A pet."]));
    const agent = await agentWith(chain({ chat: asking(model) }));
    const [cat, dog] = ["cat", "dog"].map((pet) => Buffer.alloc(bytes, pet).toString("base64"));
    const showing = (value) => [
      { type: "text", text: "What is it?" },
      { type: "image", source: { type: "data", value, mimeType: "image/png" } },
    ];
    await losing(agent, () => agent.say(showing(cat)));
    await agent.go();
    agent.setMessages([{ ...agent.messages[0], content: showing(dog) }]);
    await agent.go();
    expect(seen.map((content) => [content.includes(cat), content.includes(dog)])).toEqual([
      [true, false],
      [false, true],
    ]);
  });
});

describe("a client's state", () => {
  const State = Annotation.Root({
    ...MessagesAnnotation.spec,
    draft: Annotation(),
    tone: Annotation(),
    items: Annotation({ reducer: (all, more) => [...all, ...more], default: () => [] }),
  });
  const fields = ["draft", "tone", "items"];

  /** After its answer, and once `held` resolves, it makes a message that begins with "write" the draft. */
  function writer(held?) {
    const write = async ({ messages }) => {
      const { text } = messages.at(-2);
      if (text.endsWith("slowly")) await held;
      return text.startsWith("write") ? { draft: text } : {};
    };
    return { graph: chain({ chat: saying("ok"), write }, State), input: fields, values: fields };
  }

  test("from a second tab leaves the agent's draft alone, and brings what that tab changed", async () => {
    const agent = await agentWith(writer());
    await agent.say("write one");
    const tab = agentOn(agent.gateway);
    await tab.go();
    await agent.say("write two");
    tab.setState({ ...tab.state, tone: "dry" });
    await tab.say("Thanks");
    expect(tab.state).toMatchObject({ draft: "write two", tone: "dry" });
  });

  test("from a page that never loaded the thread sets only what the thread lacks", async () => {
    const agent = await agentWith(writer());
    await agent.say("write one");
    const page = agentOn(agent.gateway, { initialState: { draft: "", tone: "dry" } });
    await page.say("Thanks");
    expect(page.state).toMatchObject({ draft: "write one", tone: "dry" });
  });

  test("from a page that left in the middle of a run leaves what the run wrote later", async () => {
    const { open, opened } = gate();
    const agent = await agentWith(writer(opened));
    await agent.say("write one");
    const run = agent.say("write two slowly");
    await expect.poll(agent.lines).toHaveLength(4);
    await agent.detachActiveRun();
    await run;
    open();
    await (await (await connect(agent.gateway)).follow("chat")).until(({ status }) => status === "idle");
    await agent.say("Thanks");
    expect(agent.state.draft).toBe("write two slowly");
  });

  test("from before another client set the state leaves that", async () => {
    const agent = await agentWith(writer());
    await agent.say("write one");
    await (await (await connect(agent.gateway)).follow("chat")).send("set_state", { values: { draft: "mine" } });
    await agent.say("Thanks");
    expect(agent.state.draft).toBe("mine");
  });

  test("is the whole of a list whose reducer concatenates, also in an edit", async () => {
    const agent = await agentWith(writer());
    for (const items of [["milk"], ["milk", "eggs"], ["eggs"]]) {
      agent.setState({ ...agent.state, items });
      await agent.say("Noted?");
      expect(agent.state.items).toEqual(items);
    }
    agent.setMessages(agent.messages.slice(0, -1));
    agent.setState({ ...agent.state, tone: "dry" });
    await agent.go();
    expect(agent.state).toEqual({ items: ["eggs"], tone: "dry" });
  });
});

describe("as AG-UI 1.0 says", () => {
  test.each(["x", [1], { context: "x", input: 7, confirm: "yes" }])(
    "a run declares its version, and forwardedProps may be %j",
    async (forwardedProps) => {
      const agent = await agentWith(echo().graph);
      expect((await agent.say("Hi", { forwardedProps })).outcome).toEqual({ type: "success" });
      expect(agent.events[0]).toMatchObject({ type: "RUN_STARTED", protocolVersion: "1.0" });
    },
  );

  test.each(["batched", "per_call"])("a %s review names its call, and takes editedArgs", async (interruptMode) => {
    const { graph, ran, ask } = shop({ interruptMode });
    const agent = await agentWith(graph);
    const paused = await agent.say(ask(["find", 1], ["refund", 2]).text);
    const refund = agent.messages.flatMap(({ toolCalls = [] }) => toolCalls).at(-1);
    expect(paused.outcome.interrupts).toMatchObject([{ toolCallId: refund.id }]);
    await agent.go(resolving(paused, { approved: true, editedArgs: { order: 9 } }));
    expect(ran.sort()).toEqual(["find 1", "refund 9"]);
  });

  test("editedArgs for a review of two calls is refused, and neither runs", async () => {
    const { graph, ran, ask } = shop();
    const agent = await agentWith(graph);
    const paused = await agent.say(ask(["refund", 1], ["refund", 2]).text);
    expect(paused.outcome.interrupts[0].metadata.toolCallIds).toHaveLength(2);
    await expect(agent.go(resolving(paused, { approved: true, editedArgs: {} }))).rejects.toThrow("fits one call");
    expect(ran).toEqual([]);
  });

  test("an answer to an interrupt that nobody raised is passed over, with a warning", async () => {
    const { graph, prompts } = echo();
    const agent = await agentWith(graph);
    await agent.say("Hi", { resume: [{ interruptId: "none", status: "resolved" }] });
    expect([prompts.length, agent.of("CUSTOM")]).toMatchObject([1, [{ value: { code: "unknown_interrupt" } }]]);
  });

  test("each side of an interrupt has its own usage", async () => {
    const { model, prompts } = recordingModel(() => {
      const [input_tokens, output_tokens] = [10 * prompts.length, prompts.length];
      return [{ content: "Hm.", usage_metadata: { input_tokens, output_tokens, total_tokens: 11 * prompts.length } }];
    });
    const ask = () => void interrupt("Go on?");
    const agent = await agentWith(chain({ first: asking(model), ask, second: asking(model) }));
    const paused = await agent.say("Hi");
    const done = await agent.go(resolving(paused, true));
    expect([paused.usage, done.usage]).toMatchObject([[{ totalTokens: 11 }], [{ inputTokens: 20, totalTokens: 22 }]]);
    expect((await agent.go()).usage).toBeUndefined();
  });
});

test("an answer that comes with a message which is refused is not taken either", async () => {
  const { graph, ran, ask } = shop();
  const { url } = await startGateway({ agent: graph });
  const agent = agentOn(url);
  const paused = await agent.say(ask(["refund", 1]).text);
  const forwardedProps = { input: { admin: true } };
  await expect(agent.say("And", { ...resolving(paused, { approved: true }), forwardedProps })).rejects.toThrow("admin");
  expect([(await agentOn(url).go()).outcome, ran]).toEqual([paused.outcome, []]);
});
