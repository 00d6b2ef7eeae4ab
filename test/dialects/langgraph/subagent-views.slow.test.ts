import { describe, expect, test } from "vitest";
import { hasChromium } from "../../support/browser.ts";
import { gate } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { startProxy } from "../../support/servers/proxy.ts";
import { deepRoot, team } from "../../support/subagents.ts";
import { clientOf } from "./gateway.ts";
import { hookPages } from "./pages.ts";

const OLDER = { hook: "older", filterSubagentMessages: true, reconnectOnMount: true, fetchStateHistory: true };
const PLAN = "ann(quick)+bob(pay,hang)";
const ASKED = [`human: ${PLAN}`, "ai: [task ann,ann: quick] [task bob,bob: pay,hang]", "tool: ann did quick"];
const ANN = ["ai: [quick ]", "tool: quick result", "ai: ann did quick"];
const BOB = ["ai: [pay ]", "tool: paid"];

describe.skipIf(!hasChromium)("in a browser, the sub-agent views", () => {
  const site = hookPages();

  test.each([
    ["@langchain/react", {}],
    ["@langchain/react on a socket", { transport: "websocket" }],
    ["the older hook", OLDER],
    ["@langchain/react on an open graph", {}, { open: true }],
    ["the older hook on an open graph", OLDER, { open: true }],
  ])(
    "of %s follow a deep agent, through a reload while it works and one after",
    async (_, options, rules = { show: "all", subagents: true }) => {
      const { open, opened } = gate();
      const agent = { graph: team({ root: deepRoot, hang: opened }).graph, ...rules };
      const { url } = await startGateway({ agent }, { origins: [site.origin] });
      const page = await site.open(url, options);
      // Only the current hook lists calls, and the older one has a sub-agent's task only when it has loaded its state.
      const cards = async () =>
        (await page.locator("samp").allTextContents()).map((card) =>
          JSON.parse(card).filter((line) => !options.hook || !line.startsWith("human: ")),
        );
      const card = (name, status, task, lines, call) =>
        options.hook
          ? [name, status, ...lines]
          : [name, status, `human: ${name}: ${task}`, ...lines, `${call} finished`];
      const shows = async (status, text, root) => {
        await expect
          .poll(cards)
          .toEqual([
            card("ann", "complete", "quick", ANN, "quick"),
            card("bob", status, "pay,hang", [...BOB, text], "pay"),
          ]);
        await page.shows({ lines: [...ASKED, ...root] });
      };

      await page.say(PLAN, { streamSubgraphs: true });
      await shows("running", "ai: so far ", []);
      await page.reload();
      await shows("running", "ai: so far ", []);
      open();
      const done = ["complete", "ai: so far so good", ["tool: so far so good", "ai: boss is done"]];
      await shows(...done);
      await page.reload();
      await shows(...done);
    },
  );

  test("complete a reply that ended while the page was cut off", async () => {
    const { open, opened } = gate();
    const agent = { graph: team({ root: deepRoot, hang: opened }).graph, show: "all", subagents: true };
    const { url } = await startGateway({ agent }, { origins: [site.origin] });
    const proxy = await startProxy(new URL(url).port);
    const page = await site.open(`http://127.0.0.1:${proxy.port}`, {});
    const card = async () => JSON.parse(await page.textContent("samp"));
    await page.say("bob(hang)");
    await expect.poll(card).toContain("ai: so far ");
    proxy.down();
    open();
    await expect.poll(async () => (await clientOf(url).threads.get(page.thread())).status).toBe("idle");
    proxy.restore();
    await expect.poll(card).toEqual(["bob", "complete", "human: bob: hang", "ai: so far so good"]);
  });
});
