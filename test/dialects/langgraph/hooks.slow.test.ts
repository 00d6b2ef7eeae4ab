import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { hasChromium } from "../../support/browser.ts";
import { CLI, listening } from "../../support/pods.ts";
import { freePort, launch, scratchFolder } from "../../support/programs.ts";
import { startProxy } from "../../support/servers/proxy.ts";
import { tokenFor, withAuth } from "../../support/tokens.ts";
import { agentGateway, clientOf, saying } from "./gateway.ts";
import { hookPages } from "./pages.ts";

const MIDWAY = { lines: ["human: slow", "ai: so far "], loading: true };
const FINISHED = { lines: ["human: slow", "ai: so far and the rest"], loading: false };
const WEATHER = [
  "human: weather",
  "ai: Looking. [weather Oslo] [weather Rome]",
  'tool: {"city":"Oslo","sky":"clear"}',
  'tool: {"city":"Rome","sky":"clear"}',
  "ai: re: weather",
];
const ASKING = { lines: ["human: refund", "ai: [refund 5]"], interrupts: [{ amount: 5 }], loading: false };
const REFUNDED = { lines: [...ASKING.lines, "tool: refund: true", "ai: re: refund"], interrupts: [], loading: false };
const turns = (...texts) => ({ lines: texts.flatMap((text) => [`human: ${text}`, `ai: re: ${text}`]), loading: false });

describe.skipIf(!hasChromium)("in a browser", () => {
  const site = hookPages();

  async function chatOn({ open, ...options }, gatewayOptions) {
    const gateway = await agentGateway({ origins: [site.origin], ...gatewayOptions }, { open });
    const proxy = await startProxy(new URL(gateway.url).port);
    const page = await site.open(`http://127.0.0.1:${proxy.port}`, options);
    const statuses = async () => (await gateway.client.runs.list(page.thread())).map(({ status }) => status);
    return { ...gateway, proxy, page, statuses };
  }

  async function midAnswer(options) {
    const chat = await chatOn(options);
    await chat.page.say("slow");
    await chat.page.shows(MIDWAY);
    return chat;
  }

  /** The pod that is answering gets the signal, and another takes its place on the same port and data. */
  async function survivesRestart(options, signal) {
    const folder = scratchFolder();
    onTestFinished(folder.remove);
    const env = { RELEASE: join(folder.path, "release") };
    const flags = {
      config: join(import.meta.dirname, "langgraph.json"),
      port: await freePort(),
      data: join(folder.path, "data"),
      origins: site.origin,
      "lease-ms": 2000,
      "drain-ms": 100,
    };
    const args = [CLI, "serve", ...Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`)];
    const start = () => listening(launch(process.execPath, args, { env }));
    const pod = await start();
    const page = await site.open(pod.url, options);
    await page.say("slow");
    await page.shows(MIDWAY);

    pod.signal(signal);
    await pod.exited;
    writeFileSync(env.RELEASE, "");
    await start();
    await page.shows(FINISHED);
    expect(await clientOf(pod.url).runs.list(page.thread())).toMatchObject([{ status: "success" }]);
  }

  describe.each([
    ["websocket", false],
    ["sse", false],
    ["sse", true],
  ])("@langchain/react over %s, with open: %s", (transport, open) => {
    const options = { transport, open };

    test("shows messages, tool calls and values, also after a reload", async () => {
      const { page } = await chatOn(options);
      await page.say("weather");
      const tools = ["Oslo", "Rome"].map((city) => ({
        name: "weather",
        args: { city },
        status: "finished",
        output: { city, sky: "clear" },
      }));
      await page.shows({ lines: WEATHER, tools, turns: 1, loading: false });
      await page.say("hi");
      const both = { lines: [...WEATHER, ...turns("hi").lines], tools, turns: 2, loading: false };
      await page.shows(both);
      await expect.poll(() => page.evaluate(() => heard)).toEqual(["success", "success"]);
      await page.reload();
      await page.shows(both);
      expect(page.errors).toEqual([]);
    });

    if (!open)
      test("sends a token, also after a reload", async () => {
        const { page } = await chatOn({ transport, token: await tokenFor("ann") }, withAuth);
        await page.say("hi");
        await page.shows(turns("hi"));
        await page.reload();
        await page.shows(turns("hi"));
      });

    // Not after a reload, where the replay of the last run can clear the hook's error.
    if (!open)
      test("shows a refusal and a failure", async () => {
        const { page } = await chatOn(options);
        await page.say("hi");
        await page.shows({ ...turns("hi"), loading: false });
        await page.evaluate(() => chat.submit({ turns: 9 }));
        await page.shows({ error: expect.stringContaining("graphs.agent.input"), turns: 1 });
        await page.say("fail");
        await page.shows({
          error: expect.stringMatching(/^(?!.*(graphs|secret))./),
          lines: { length: 3 },
          loading: false,
        });
      });

    test("stop cancels the run, and the model remembers what was shown", async () => {
      const { page, statuses, prompts } = await midAnswer(options);
      await page.evaluate(() => chat.stop());
      await expect.poll(statuses).toEqual(["interrupted"]);
      await page.say("hi");
      await page.shows({ lines: [...MIDWAY.lines, ...turns("hi").lines], loading: false });
      expect(prompts.at(-1)).toEqual([...MIDWAY.lines, "human: hi"]);
    });

    test("disconnect leaves the run going, and a reload in the middle of the answer rejoins it", async () => {
      const { page, release } = await midAnswer(options);
      await page.evaluate(() => chat.disconnect());
      await page.reload();
      await page.shows(MIDWAY);
      release();
      await page.shows(FINISHED);
    });

    test("goes on after a network drop", async () => {
      const { page, proxy, release } = await midAnswer(options);
      proxy.cut();
      await page.waitForFunction(() => connections.includes("reconnected"));
      release();
      await page.shows(FINISHED);
    });

    test("catches up with runs that ended while it was offline", async () => {
      const { page, proxy, release, client } = await midAnswer(options);
      proxy.down();
      release();
      await client.runs.wait(page.thread(), "agent", { input: saying("hi") });
      proxy.restore();
      await page.shows({ lines: [...FINISHED.lines, ...turns("hi").lines], loading: false });
    });

    test("a second tab follows a thread that was idle when it opened", async () => {
      const { page, url, release } = await chatOn(options);
      await page.say("hi");
      await page.shows(turns("hi"));
      const other = await site.open(url, options, page.thread());
      await other.shows(turns("hi"));
      await page.say("slow");
      await other.shows({ ...MIDWAY, lines: [...turns("hi").lines, ...MIDWAY.lines] });
      release();
      await other.shows({ ...FINISHED, lines: [...turns("hi").lines, ...FINISHED.lines] });
      await page.say("refund");
      await other.shows({ interrupts: ASKING.interrupts, loading: false });
      await other.evaluate(() => chat.respond(true));
      await page.shows({ lines: { length: 8, 7: "ai: re: refund" }, loading: false });
    });

    test("answers an interrupt, also after a reload", async () => {
      const { page } = await chatOn(options);
      await page.say("refund");
      await page.shows(ASKING);
      await page.evaluate(() => chat.respond(true));
      await page.shows(REFUNDED);

      await page.say("refund");
      await page.shows({ interrupts: ASKING.interrupts });
      await page.reload();
      await page.waitForFunction(() => window.chat?.getThread()?.interrupts.length);
      await page.shows({ interrupts: ASKING.interrupts, loading: false });
      await page.evaluate(() => chat.respond(true));
      await page.shows({ ...REFUNDED, lines: [...REFUNDED.lines, ...REFUNDED.lines] });
    });

    test.each([
      ["interrupt", MIDWAY.lines],
      ["rollback", []],
    ])("the %s strategy waits for the new run", async (multitaskStrategy, kept) => {
      const { page } = await midAnswer(options);
      await page.evaluate((args) => chat.submit(...args), [saying("hi"), { multitaskStrategy }]);
      await page.shows({ lines: [...kept, ...turns("hi").lines], loading: false });
      await expect.poll(() => page.evaluate(() => heard.at(-1))).toBe("success");
    });

    test("its own queue and the server's both run in order", async () => {
      const { page, release } = await midAnswer(options);
      await page.evaluate((input) => chat.client.runs.create(chat.threadId, "agent", { input }), saying("server"));
      release();
      await page.shows({ lines: [...FINISHED.lines, ...turns("server").lines], loading: false });

      await page.evaluate(
        (inputs) => {
          for (const input of inputs) void chat.submit(input, { multitaskStrategy: "enqueue" });
        },
        [saying("a"), saying("b"), saying("c")],
      );
      await page.shows({ lines: [...FINISHED.lines, ...turns("server", "a", "b", "c").lines], queued: 0 });
    });

    test("a queued submission can be cancelled", async () => {
      const { page, release } = await midAnswer(options);
      for (const text of ["a", "b"]) await page.say(text, { multitaskStrategy: "enqueue" });
      await page.shows({ queued: 2 });
      await page.evaluate(() => queue.cancel(queue.entries[0].id));
      release();
      await page.shows({ lines: [...FINISHED.lines, ...turns("b").lines], queued: 0, loading: false });
    });

    test("after an approval the hook has forgotten its run, and the guide's stop finds it", async () => {
      const { page, statuses } = await chatOn(options);
      await page.say("slow refund");
      await page.shows({ interrupts: ASKING.interrupts, loading: false });
      await page.evaluate(() => chat.respond(true));
      await page.shows({ lines: { 3: "ai: so far " }, loading: true });
      await page.evaluate(() => chat.stop());
      expect(await statuses()).toEqual(["running"]);

      await page.evaluate(async () => {
        const [run] = await chat.client.runs.list(chat.threadId, { status: "running" });
        if (run) await chat.client.runs.cancel(chat.threadId, run.run_id);
        await chat.stop();
      });
      await expect.poll(statuses).toEqual(["interrupted"]);
    });

    test("forkFrom regenerates an answer and edits any message, also after a reload", async () => {
      const { page, prompts } = await chatOn(options);
      const fork = async (index, input) => {
        await page.waitForFunction((at) => parents[at], index);
        await page.evaluate(([at, values]) => chat.submit(values, { forkFrom: parents[at] }), [index, input]);
      };
      await page.say("one");
      await page.shows(turns("one"));
      await page.say("roll");
      await page.shows({ lines: { 3: "ai: roll 1" }, loading: false });
      await page.say("three");
      await page.shows({ lines: { length: 6 }, turns: 3, loading: false });

      await fork(3, null);
      await page.shows({ lines: [...turns("one").lines, "human: roll", "ai: roll 2"], turns: 2, loading: false });
      await fork(2, saying("two"));
      await page.shows(turns("one", "two"));
      await page.reload();
      await page.waitForFunction(() => window.parents?.[0] !== window.parents?.[3]);
      await fork(0, saying("uno"));
      await page.shows(turns("uno"));
      expect(prompts.at(-1)).toEqual(["human: uno"]);
    });

    if (!open)
      test.each(["SIGTERM", "SIGKILL"])("an answer goes on after %s", { timeout: 120_000 }, (signal) =>
        survivesRestart(options, signal),
      );
  });

  describe.each([false, true])("the older useStream, with open: %s", (open) => {
    const options = { hook: "older", open };

    test("shows messages, tool calls, custom data and values, also after a reload", async () => {
      const { page } = await chatOn({ ...options, token: await tokenFor("ann") }, withAuth);
      await page.say("weather");
      const tools = ["Oslo", "Rome"].map((city) => ({ name: "weather", args: { city }, state: "completed" }));
      const shown = { lines: WEATHER, tools, turns: 1, interrupts: [], loading: false };
      await page.shows(shown);
      expect(await page.evaluate(() => heard)).toEqual([{ checking: "Oslo" }, { checking: "Rome" }]);
      await page.reload();
      await page.shows(shown);
      await page.say("fail");
      await expect.poll(() => page.evaluate(() => chat.error?.name)).toBe(options.open ? "Error" : "graph_error");
    });

    test("stop cancels the run by dropping its request", async () => {
      const { page, statuses } = await midAnswer(options);
      await page.evaluate(() => chat.stop());
      await expect.poll(statuses).toEqual(["interrupted"]);
      await page.shows({ ...MIDWAY, interrupts: [], loading: false });
      await page.say("hi");
      await page.shows({ lines: [...MIDWAY.lines, ...turns("hi").lines], loading: false });
    });

    test("with reconnectOnMount a run outlives a reload and a network drop", async () => {
      const { page, proxy, release } = await midAnswer({ ...options, reconnectOnMount: true });
      const joined = page.waitForResponse((response) => response.url().includes("/stream?"));
      await page.reload();
      await joined;
      await page.shows(MIDWAY);
      proxy.cut();
      release();
      await page.shows(FINISHED);
    });

    test("with reconnectOnMount stop works after a reload", async () => {
      const { page, statuses } = await midAnswer({ ...options, reconnectOnMount: true });
      await page.reload();
      await page.shows(MIDWAY);
      await page.evaluate(() => chat.stop());
      await expect.poll(statuses).toEqual(["interrupted"]);
    });

    test("answers an interrupt after a reload", async () => {
      const { page } = await chatOn(options);
      await page.say("refund");
      await page.shows(ASKING);
      await page.reload();
      await page.shows(ASKING);
      await page.evaluate(() => chat.submit(null, { command: { resume: true } }));
      await page.shows(REFUNDED);
    });

    test("edits, regenerates and moves between branches", async () => {
      const { page, prompts } = await chatOn({ ...options, fetchStateHistory: true });
      const fork = (index, input) =>
        page.evaluate(
          ([at, values]) => {
            const checkpoint = chat.getMessagesMetadata(chat.messages[at]).firstSeenState.parent_checkpoint;
            return chat.submit(values, { checkpoint });
          },
          [index, input],
        );
      await page.say("roll");
      await page.shows({ lines: ["human: roll", "ai: roll 1"], loading: false });
      await fork(1, null);
      await page.shows({ lines: ["human: roll", "ai: roll 2"], branches: [0, 2], loading: false });
      await fork(0, saying("hi"));
      await page.shows({ ...turns("hi"), branches: [2, 0] });

      await page.evaluate(() => chat.setBranch(chat.getMessagesMetadata(chat.messages[0]).branchOptions[0]));
      await page.shows({ lines: ["human: roll", "ai: roll 2"], branches: [2, 2] });
      await page.say("more");
      const lines = ["human: roll", "ai: roll 2", ...turns("more").lines];
      await page.shows({ lines, loading: false });
      expect(prompts.at(-1)).toEqual(lines.slice(0, -1));
      await page.reload();
      await page.shows({ lines });
    });
  });
});
