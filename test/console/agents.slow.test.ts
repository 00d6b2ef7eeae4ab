import { AIMessage } from "@langchain/core/messages";
import { Annotation, MessagesAnnotation } from "@langchain/langgraph";
import { createAgent } from "langchain";
import { expect, test } from "vitest";
import { held } from "../client/support.ts";
import { fan } from "../support/agents.ts";
import { asking, chain, gate, never, ScriptedModel, toolCalls } from "../support/graphs.ts";
import { team } from "../support/subagents.ts";
import { toolOf } from "../support/turns.ts";
import { inEachSetup } from "./setups.ts";

const withFields = (...names) =>
  Annotation.Root({ ...MessagesAnnotation.spec, ...Object.fromEntries(names.map((name) => [name, Annotation()])) });

inEachSetup(({ start }) => {
  test("a run that failed, or was stopped before its first word, says so after later ones, and can be tried again", async () => {
    let down = true;
    const model = new ScriptedModel(async function* (messages) {
      const { text } = messages.at(-1);
      if (text === "fail" && down) throw new Error("down");
      if (text === "slow") await never;
      yield `re: ${text}`;
    });
    const ui = await start({ graph: chain({ chat: asking(model) }) });
    await ui.say("fail");
    await ui.status("Live · Failed");
    await ui.say("slow");
    await ui.status("Live · Running");
    await ui.button("Stop").click();
    await ui.say("fine");
    await ui.sees("re: fine");
    await ui.page.reload();
    const lines = [
      "fail",
      "The agent ran into an error.\nTry again",
      "slow",
      "Stopped.\nTry again",
      "fine",
      "re: fine",
    ];
    await ui.reads(".bubble, .markdown, .ending", ...lines);
    down = false;
    await ui.button("Try again").first().click();
    await ui.reads(".bubble, .markdown, .ending", "fail", "re: fail");
  });

  test("a call that was cut short is of unknown outcome, also after a reload", async () => {
    const model = new ScriptedModel(() => [toolCalls({ name: "pay" })]);
    const ui = await start({ graph: createAgent({ model, tools: [toolOf("pay", () => never)] }) });
    await ui.say("Pay the bill");
    await ui.page.locator(".tool").getByRole("img", { name: "running" }).waitFor();
    await ui.button("Stop").click();
    await ui.status("Live · Stopped");
    await ui.page.reload();
    await ui.reads(
      ".tool :is(.gist, .caution)",
      "Outcome unknown",
      expect.stringContaining("may or may not have taken effect"),
    );
  });

  test("an answer that the provider cut off is marked", async () => {
    const model = new ScriptedModel(() => ["It was", { response_metadata: { finish_reason: "length" } }]);
    const ui = await start({ graph: chain({ chat: asking(model) }) });
    await ui.say("Tell me");
    await ui.reads(".answer .chip", "Cut off at the model's length limit");
  });

  test("sub-agents are cards that unfold to their own live transcripts, at any depth", async () => {
    const { open, opened } = gate();
    const ui = await start({ graph: { graph: team({ hang: opened }).graph, subagents: true } });
    await ui.say("ann(quick,hang)+bob(ann(quick))");
    await ui.reads(".agent > summary b", "ann", "bob");
    await ui.reads(".agent > summary .gist", "so far", "bob did ann(quick)");
    await ui.reads(".markdown");

    await ui.page.locator(".agent > summary").last().click();
    await ui.page.locator(".nested .agent > summary").click();
    await ui.page.locator(".agent > summary").first().click();
    await ui.reads(".nested .markdown", "so far", "ann did quick", "bob did ann(quick)");
    open();
    await ui.reads(".nested .markdown", "so far so good", "ann did quick", "bob did ann(quick)");
    await ui.reads(".rows > .answer .markdown", "boss is done");
  });

  test("sub-agents that made more calls than a page holds are still cards after a reload", async () => {
    const ui = await start({ graph: { graph: team().graph, subagents: true } });
    const calls = Array(70).fill("quick").join("+");
    await ui.say(`ann(${calls})+bob(${calls})`);
    await ui.status("Live · Finished");
    // Otherwise the page would load earlier messages just because its top is in sight.
    await ui.page.addInitScript(() => void (window.IntersectionObserver.prototype.observe = () => {}));
    await ui.page.reload();
    await ui.reads(".agent:not([open]) > summary b", "ann", "bob");
    await ui.reads(".markdown", "boss is done");
  });

  test("a stop inside a sub-agent is shown at the top, and without the rule its words are not shown at all", async () => {
    const ui = await start({ graph: team().graph });
    await ui.say("ann(quick,hang)");
    await ui.page.locator(".agent > summary").click();
    await ui.reads(".nested code", "quick");
    await ui.button("Stop").click();
    await ui.reads(".rows > .ending", "Stopped.\nTry again");
    expect(await ui.page.locator(".scroller").innerText()).not.toContain("so far");
  });

  test("Send now gives a queued message to the run at its next step", async () => {
    const { open, opened } = gate();
    const model = new ScriptedModel((messages) =>
      messages.length === 1 ? [toolCalls({ name: "search" })] : [`last: ${messages.at(-1).text}`],
    );
    const ui = await start({
      graph: createAgent({ model, tools: [toolOf("search", () => opened.then(() => "found"))] }),
    });
    await ui.say("Find flights");
    await ui.reads(".tool code", "search");
    for (const text of ["And a hotel", "Only direct ones"]) await ui.say(text);
    await ui.button("Send now").nth(1).click();
    await ui.reads(
      ".queue .entry",
      "Only direct ones\ngoes in at the agent's next step, or else when this run ends",
      "And a hotel\nafter “Only direct ones”",
    );
    open();
    await ui.shows("Find flights", "Only direct ones", "last: Only direct ones", "And a hotel", "last: And a hotel");
    await ui.reads(".user .chip, .ending", "Sent in mid-run");
  });

  test("where a graph takes no steers, the queue promises none", async () => {
    const { graph, finish } = held();
    const ui = await start({ graph: { graph, steering: false } });
    for (const text of ["wait", "a", "b"]) await ui.say(text);
    await ui.button("Send next").nth(1).click();
    await ui.reads(".queue .entry", "b\ngoes next, when this run ends", "a\nafter “b”");
    finish();
    await ui.shows("wait", "so far and the rest", "b", "re: b", "a", "re: a");
  });

  test("a to-do list is a checklist that follows the run, and files open in a viewer", async () => {
    const { open, opened } = gate();
    const todos = (...statuses) => statuses.map((status, at) => ({ content: `Step ${at + 1}`, status }));
    const files = { "/plan.md": { content: ["# 行程", "Day one"] }, "/cost.py": { content: "import math" } };
    const graph = chain(
      {
        plan: () => ({ todos: todos("completed", "in_progress", "pending"), files: {} }),
        work: () => opened.then(() => ({ todos: todos("completed", "completed", "completed"), files })),
      },
      withFields("todos", "files"),
    );
    const ui = await start({ graph: { graph, values: ["todos", "files"] } });
    await ui.say("go");
    await ui.reads(".checklist li", "Step 1", "Step 2", "Step 3");
    await ui.reads(".value .chip", "1 / 3");
    open();
    await ui.reads(".value .chip", "3 / 3", "2");
    await ui.page.locator(".value summary").last().click();
    await ui.reads(".viewer h1", "行程");
    await ui.button("/cost.py").click();
    await ui.reads(".viewer .hljs-keyword", "import");
  });

  test("the timeline tells runs apart, and gives a node's input and each failure's cause", async () => {
    const writer = (total) => (state) => {
      const { text } = state.messages.at(-1);
      if (text === "nested" && total === 1) throw new Error("No order", { cause: new TypeError("fetch failed") });
      if (text === "object" && total === 1) throw { status: 503 };
      return text === "clash" ? { total } : { messages: [new AIMessage("fine")] };
    };
    const graph = fan({ first: writer(1), second: writer(2) }, withFields("total"));
    const ui = await start({ graph: { graph, debug: true } });
    for (const [at, text] of ["nested", "object", "clash"].entries()) {
      await ui.say(text);
      await expect.poll(() => ui.page.locator(".ending").count()).toBe(at + 1);
    }
    await ui.button("Debug").click();
    await ui.reads(".run h2 span", "clash", "object", "nested");
    await ui.reads(
      ".run > .failure p",
      expect.stringMatching(/^InvalidUpdateError: .*"total"/),
      expect.stringContaining("status: 503"),
      "Error: No order",
      "Caused by TypeError: fetch failed",
    );
    const oldest = ui.page.locator(".run").last();
    await oldest.getByText("Stack").first().click();
    expect(await oldest.locator(".failure pre").innerText()).toContain("agents.slow.test.ts");
    await oldest.locator(".span > summary").first().click();
    expect(await oldest.locator(".fields").innerText()).toMatch(/input\s+\{[^]*"content": "nested"/);
  });
});
