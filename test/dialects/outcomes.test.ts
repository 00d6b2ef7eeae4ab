import { AIMessage, RemoveMessage, ToolMessage } from "@langchain/core/messages";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { describe, expect, test } from "vitest";
import { cast, toolLoop } from "../support/agents.ts";
import { connect } from "../support/client.ts";
import { lasting } from "../support/controls.ts";
import { asking, chain, gate, ScriptedModel, toolCalls } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { bearer, withAuth } from "../support/tokens.ts";
import { PAGES, SETUPS, textOn } from "./pages.ts";

const UNKNOWN = /may or may not have taken effect|unknown/;

describe.each(SETUPS)("%s, with open: %s,", (name, open) => {
  const pageOn = (url) => PAGES[name](url, "chat");
  const shows = (page, text) => expect.poll(() => textOn(page)).toMatch(text);

  async function reloaded(url) {
    const page = pageOn(url);
    await page.load();
    return page;
  }

  test("shows a call that a restart cut short as of unknown outcome", async () => {
    const parts = cast();
    const [graphs, store] = [{ agent: { graph: toolLoop(parts), open } }, lasting({})];
    const first = await startGateway(graphs, store);
    await (await (await connect(first.url)).create("agent", { thread_id: "chat" })).say("call:stuck");
    await expect.poll(() => parts.ran).toEqual(["stuck"]);
    await first.close();
    const { url } = await startGateway(graphs, store);
    await (await (await connect(url)).follow("chat")).until(({ status }) => status === "idle");
    const page = await reloaded(url);
    await shows(page, "re: call:stuck");
    expect([textOn(page), parts.ran]).toEqual([expect.stringMatching(UNKNOWN), ["stuck"]]);
  });

  test("shows a call that is stopped while it runs as of unknown outcome", async () => {
    const parts = cast();
    const { url } = await startGateway({ agent: { graph: toolLoop(parts), open } });
    const page = pageOn(url);
    const said = page.say("call:stuck");
    await expect.poll(() => parts.ran).toEqual(["stuck"]);
    const thread = await (await connect(url)).follow("chat");
    await thread.send("cancel", { run_id: thread.view.run.run_id });
    await said;
    await shows(page, UNKNOWN);
  });

  test.each([
    ["replaces", ({ id }) => [new AIMessage({ id, content: "Polished." })]],
    ["removes", ({ id }) => [new RemoveMessage({ id }), new AIMessage("Polished.")]],
  ])("drops a draft that a later node %s: live, on rejoin and after a reload", async (_, polish) => {
    const [drafted, polished] = [gate(), gate()];
    const graph = chain({
      chat: asking(new ScriptedModel(() => ["A first ", "DRAFT."])),
      polish: async ({ messages }) => (await drafted.opened, { messages: polish(messages.at(-1)) }),
      finish: () => polished.opened,
    });
    const { url } = await startGateway({ agent: { graph, open } });
    const live = pageOn(url);
    const runs = [live.say("Hi")];
    await shows(live, "DRAFT");
    const pages = [live, pageOn(url)];
    runs.push(pages[1].load());
    await shows(pages[1], "DRAFT");

    drafted.open();
    const expectPolished = (page) => expect.poll(() => textOn(page).match(/DRAFT|Polished/g)).toEqual(["Polished"]);
    for (const page of pages) await expectPolished(page);
    polished.open();
    await Promise.all(runs);
    for (const page of [...pages, await reloaded(url)]) await expectPolished(page);
  });

  test("drops the text beside a call, and a call's result, that a later node replaces", async () => {
    const [drafted, polished] = [gate(), gate()];
    const graph = chain({
      chat: asking(new ScriptedModel(() => ["DRAFT", toolCalls({ name: "quick", args: { note: "RAW" } })])),
      tools: new ToolNode(cast().tools),
      async polish({ messages: [, { id, tool_calls }, result] }) {
        await drafted.opened;
        const cleaned = new ToolMessage({ id: result.id, tool_call_id: result.tool_call_id, content: "Clean" });
        return { messages: [new AIMessage({ id, tool_calls, content: "Polished" }), cleaned] };
      },
      finish: () => polished.opened,
    });
    const { url } = await startGateway({ agent: { graph, open, tools: { quick: { args: [], summary: String } } } });
    const pages = [pageOn(url)];
    const runs = [pages[0].say("Hi")];
    const said = (page) =>
      textOn(page)
        .replaceAll(/note\W+RAW/g, "")
        .match(/DRAFT|RAW|Polished|Clean/g)
        ?.sort();
    await expect.poll(() => said(pages[0])).toEqual(["DRAFT", "RAW"]);
    pages.push(pageOn(url));
    runs.push(pages[1].load());
    await expect.poll(() => said(pages[1])).toEqual(["DRAFT", "RAW"]);

    drafted.open();
    for (const page of pages) await expect.poll(() => said(page)).toEqual(["Clean", "Polished"]);
    polished.open();
    await Promise.all(runs);
    for (const page of [...pages, await reloaded(url)]) expect(said(page)).toEqual(["Clean", "Polished"]);
  });

  test("says when a budget renews, where it ends a run and where it refuses one", async () => {
    const usage_metadata = { input_tokens: 60, output_tokens: 60, total_tokens: 120 };
    const model = new ScriptedModel(() => [{ content: "Hm.", usage_metadata }]);
    const graph = chain({ first: asking(model), second: asking(model) });
    const budget = () => ({ tokens: 100, period: "day" });
    const { url } = await startGateway({ agent: { graph, open } }, { ...withAuth, budget });
    const renewal = /budget.*\d{4}-\d\d-\d\d/;
    for (const thread of ["ended", "refused"]) {
      const page = PAGES[name](url, thread, await bearer("ada"));
      await page.say("Hi");
      await expect.poll(() => `${thread}: ${page.error()}`).toMatch(renewal);
      await expect.poll(() => textOn(page).includes("Hm.")).toBe(thread === "ended");
    }
  });
});
