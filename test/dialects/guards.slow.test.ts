import { describe, expect, test } from "vitest";
import { connect } from "../support/client.ts";
import { asking, chain, gate } from "../support/graphs.ts";
import { SECRET, STORIES } from "../support/middleware.ts";
import { startGateway } from "../support/pods.ts";
import { saying as modelSaying } from "../support/turns.ts";
import { clientOf, saying } from "./langgraph/gateway.ts";
import { all, dataOf } from "./langgraph/sdk.ts";
import { PAGES, SETUPS, textOn } from "./pages.ts";

const MODES = ["values", "updates", "messages-tuple", "messages", "custom", "tools", "events"];
const OF_STATE = ["tasks", "checkpoints", "debug"];

/** The texts and results in a story's lines. */
const wordsOf = (lines) => lines.flatMap((line) => /: (.+)/.exec(line)?.[1] ?? []);

/** An open graph's page is its state, from which these take older messages away for the model. */
const editsHistory = (story) => /^(summarization|contextEditing)Middleware/.test(story);

/** All that LangGraph's API tells of a thread, beside its streams. */
async function readAll(client, thread) {
  const history = await client.threads.getHistory(thread, { limit: 100 });
  const states = history.map(({ checkpoint }) => client.threads.getState(thread, checkpoint, { subgraphs: true }));
  const runs = await client.runs.list(thread);
  return JSON.stringify([
    history,
    runs,
    await Promise.all(states),
    await client.threads.getState(thread, undefined, { subgraphs: true }),
    await client.threads.search({ ids: [thread] }),
  ]);
}

describe.each(STORIES)("%s", (story, { make, lines, fails, closedOnly }) => {
  test("is what every page shows, live and after a reload, and nothing more is sent", async () => {
    const setups = SETUPS.filter(([, open]) => !open || !closedOnly);
    for (const [name, open] of setups) {
      const gateway = await startGateway({ agent: { ...(await make()), open } });
      const [live, reloaded] = [PAGES[name](gateway.url, "chat"), () => PAGES[name](gateway.url, "chat")];
      await live.say("Hi");
      const page = reloaded();
      await page.load();
      for (const each of [live, page]) {
        if (open && editsHistory(story)) continue;
        const missing = () => wordsOf(lines).filter((words) => !textOn(each).includes(words));
        await expect.poll(missing, { message: `${name}, open: ${open}` }).toEqual([]);
        expect(textOn(each), `${name}, open: ${open}`).not.toMatch(/SECRET|Draft/);
        // An open graph shows its prompts and the rest of its state.
        if (!open) expect(each.received(), name).not.toMatch(SECRET);
      }
      expect(Boolean(live.error()), name).toBe(Boolean(fails));
    }
  });

  test("is in no stream mode, state or history of LangGraph's API, on an open graph too if it is held", async () => {
    for (const open of closedOnly ? [false] : [false, true]) {
      const { url } = await startGateway({ agent: { ...(await make()), open } });
      const client = clientOf(url);
      const streamMode = open ? [...MODES, ...OF_STATE] : MODES;
      const parts = await all(
        client.runs.stream("t", "agent", { input: saying("Hi"), streamMode, streamSubgraphs: true }),
      );
      const { holds } = (await (await connect(url)).follow("t")).view;
      if (open && !holds) continue;
      const { run_id } = parts[0].data;
      const joins = [undefined, "-1", "0"].map((lastEventId) =>
        all(client.runs.joinStream("t", run_id, { lastEventId })),
      );
      const copy = open ? await readAll(client, (await client.threads.copy("t")).thread_id) : "";
      const told = [
        parts,
        await Promise.all(joins),
        await client.runs.join("t", run_id),
        await readAll(client, "t"),
        copy,
      ];
      expect(JSON.stringify(told), `open: ${open}`).not.toMatch(SECRET);
    }
  });
});

describe.each([false, true])("with open: %s, while an answer waits for its guard", (open) => {
  async function waiting() {
    const [reached, passed] = [gate(), gate()];
    async function review({ messages }) {
      reached.open();
      await passed.opened;
      return { messages: [{ role: "assistant", id: messages.at(-1).id, content: "Final." }] };
    }
    const graph = chain({ chat: asking(modelSaying("A SECRET")), review });
    const { url } = await startGateway({ agent: { graph, hold: true, show: "all", open } });
    const client = clientOf(url);
    const streamMode = open ? [...MODES, ...OF_STATE] : MODES;
    const parts = all(client.runs.stream("t", "agent", { input: saying("Hi"), streamMode }));
    await reached.opened;
    return { url, client, parts, pass: passed.open };
  }

  test("no route has it, and every page that joins gets what the guard passes", async () => {
    const { url, client, parts, pass } = await waiting();
    expect(await readAll(client, "t")).not.toMatch(SECRET);
    const pages = Object.values(PAGES).map((page) => page(url, "t"));
    const loads = pages.map((page) => page.load());
    for (const page of pages) await expect.poll(() => textOn(page)).toContain("Hi");
    pass();
    await Promise.all(loads);
    for (const page of pages) await expect.poll(() => textOn(page)).toContain("Final.");
    expect(JSON.stringify([await parts, pages.map((page) => page.received())])).not.toMatch(SECRET);
    expect(
      dataOf(await parts, "values")
        .at(-1)
        .messages.map(({ content }) => content),
    ).toEqual(["Hi", "Final."]);
  });

  test("a stop leaves it out for good", async () => {
    const { client, parts } = await waiting();
    await client.runs.cancel("t", (await client.runs.list("t"))[0].run_id, true);
    expect(JSON.stringify(await parts) + (await readAll(client, "t"))).not.toMatch(SECRET);
  });
});
