import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { createAgent, humanInTheLoopMiddleware } from "langchain";
import { afterAll, beforeAll, expect, test } from "vitest";
import { agentWith } from "../dialects/ag-ui/agent.ts";
import { cast, obey } from "../support/agents.ts";
import { browserPages } from "../support/browser.ts";
import { gate, never, toolCalls } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { freePort, launch, ROOT } from "../support/programs.ts";
import { recipe, startSite } from "../support/servers/site.ts";
import { redisOptions } from "../support/stores.ts";
import { connectAs, tokenFor, withAuth } from "../support/tokens.ts";

const cwd = import.meta.dirname;
const RUNTIME = recipe("ag-ui.md", "new CopilotRuntime");
/** CopilotKit leaves Regenerate to the page, which cuts the history back and runs the agent. */
const REGENERATE = `import { useAgent, useCopilotKit } from "@copilotkit/react-core/v2";
  function useRegenerate() {
    const [{ agent }, { copilotkit }] = [useAgent(), useCopilotKit()];
    window.regenerate = async () => {
      while (agent.isRunning) await new Promise(requestAnimationFrame);
      agent.setMessages(agent.messages.slice(0, -1));
      await copilotkit.runAgent({ agent });
    };
  }
  function Chat({ threadId }) {
    useRegenerate();`;
const PAGE = recipe("ag-ui.md", "<CopilotKitProvider").replace("function Chat({ threadId }) {", REGENERATE);
const ELEMENT = "<App {...Object.fromEntries(new URLSearchParams(location.search))} />";

const isConnect = (request) => request.url().endsWith("/connect") && request.method() === "POST";

/** The documented runtime and page, with the real CopilotKit, in front of a gateway with auth. */
export function testCopilotKit() {
  const openPage = browserPages();
  let port, runtime, site;

  beforeAll(async () => {
    const runtimePort = await freePort();
    port = await freePort();
    const runner = pathToFileURL(join(ROOT, "dist/copilotkit/index.js")).href;
    const ports = { 8787: port, 4000: runtimePort, "threadwire/copilotkit": runner };
    const local = (code) => code.replace(/8787|4000|threadwire\/copilotkit/g, (given) => ports[given]);
    runtime = launch(process.execPath, ["--input-type=module", "--eval", `${local(RUNTIME)}console.log("ready");`], {
      cwd,
    });
    site = await startSite(local(PAGE), ELEMENT, cwd);
    await runtime.prints(/ready/);
  }, 240_000);

  afterAll(() => {
    site?.close();
    return runtime?.kill();
  });

  /** `start` starts another pod, by default on the port that the runtime calls. */
  async function chatWith(agent) {
    const options = { port, ...withAuth, ...redisOptions() };
    const start = (more?) => startGateway({ agent }, { ...options, ...more });
    const gateway = await start();
    const page = await openPage();
    await page.route(
      ({ hostname }) => hostname !== "127.0.0.1",
      (route) => route.abort(),
    );
    const loaded = () => page.waitForEvent("requestfinished", isConnect);
    const visit = async (user) => {
      const url = `${site.origin}/?threadId=chat&token=${await tokenFor(user)}`;
      return Promise.all([loaded(), page.goto(url)]);
    };
    await visit("ada");
    const messages = page.getByTestId(/^copilot-(user|assistant)-message$/);
    const lines = async () => (await messages.allInnerTexts()).map((text) => text.trim()).filter(Boolean);
    const button = page.getByTestId("copilot-send-button");
    return {
      page,
      gateway,
      start,
      visit,
      stop: () => Promise.all([loaded(), button.click()]),
      shows: (...expected) => expect.poll(lines).toEqual(expected),
      async send(text) {
        await page.getByTestId("copilot-chat-textarea").fill(text);
        await page.keyboard.press("Enter");
      },
    };
  }

  test("a run goes on across a reload and on another pod, Stop ends it, and nobody else sees it", async () => {
    const { open, opened } = gate();
    const { model, prompts } = cast(async function* (messages) {
      if (messages.length > 1) return yield "Fine.";
      yield `Try ${prompts.length}:`;
      await opened;
      yield " more";
      await never;
    });
    const { page, gateway, start, visit, stop, shows, send } = await chatWith(createAgent({ model }));
    await send("Hi");
    await shows("Hi", "Try 1:");
    await page.reload();
    await shows("Hi", "Try 1:");
    open();
    await shows("Hi", "Try 1: more");

    // One pod takes the run over, and a third then serves it.
    const thread = await (await connectAs((await start({ port: 0 })).url, "ada")).follow("chat");
    await gateway.close();
    await thread.event("text.delta", undefined, ({ text }) => text.startsWith("Try 2"));
    await start();
    await shows("Hi", "Try 2: more");

    await stop();
    await thread.event("run.cancelled");
    await send("Well?");
    await shows("Hi", "Try 2: more", "Well?", "Fine.");
    expect([prompts.at(-1), page.errors]).toEqual([["human: Hi", "ai: Try 2: more", "human: Well?"], []]);

    const [request] = await visit("bob");
    expect((await (await request.response()).text()).match(/"type":"\w+"/g)).toEqual([
      '"type":"RUN_STARTED"',
      '"type":"RUN_FINISHED"',
    ]);
  });

  test("a front-end tool runs in the page, and an approval waits across a reload", async () => {
    const { copilotkitMiddleware } = await import("@copilotkit/sdk-js/langgraph");
    const { model, tools, prompts, ran } = cast((messages) =>
      messages.at(-1).text === "Name it"
        ? [toolCalls({ name: "set_title", args: { title: "Orders" } })]
        : obey(messages),
    );
    const middleware = [copilotkitMiddleware, humanInTheLoopMiddleware({ interruptOn: { pay: true } })];
    const { page, shows, send } = await chatWith({
      graph: createAgent({ model, tools, middleware }),
      frontendTools: ["set_title"],
    });
    await send("Name it");
    await shows("Name it", "re: Name it");
    expect([await page.title(), prompts.at(-1).slice(-2)]).toEqual(["Orders", ["ai: [set_title]", "tool: Orders"]]);

    await send("call:pay");
    await page.getByText("Run pay?").waitFor();
    await page.reload();
    await page.getByRole("button", { name: "Approve" }).click();
    await shows("Name it", "re: Name it", "call:pay", "re: call:pay");
    expect([ran, page.errors]).toEqual([["pay"], []]);
  });

  test("Regenerate asks for another answer, right after the first and after a reload", async () => {
    const { model, prompts } = cast(() => [`Answer ${prompts.length}`]);
    const { page, visit, shows, send } = await chatWith(createAgent({ model }));
    await send("Hi");
    await shows("Hi", "Answer 1");
    await page.evaluate(() => window.regenerate());
    await shows("Hi", "Answer 2");
    await visit("ada");
    await shows("Hi", "Answer 2");
    await page.evaluate(() => window.regenerate());
    await shows("Hi", "Answer 3");
  });

  test("its middleware lets a model call a front-end tool and one of the graph's at once", async () => {
    const { copilotkitMiddleware } = await import("@copilotkit/sdk-js/langgraph");
    const { model, tools, prompts, ran } = cast();
    const graph = createAgent({ model, tools, middleware: [copilotkitMiddleware] });
    const agent = await agentWith({ graph, frontendTools: true });
    const offer = {
      tools: [{ name: "paint", description: "Paints.", parameters: { type: "object", properties: {} } }],
    };
    const { outcome } = await agent.say("call:paint+pay", offer);
    agent.addMessage({ id: "result", role: "tool", toolCallId: outcome.pendingToolCallIds[0], content: "painted" });
    expect((await agent.go(offer)).outcome).toEqual({ type: "success" });
    expect([
      ran,
      prompts
        .at(-1)
        .filter((line) => line.startsWith("tool:"))
        .sort(),
    ]).toEqual([["pay"], ["tool: paid", "tool: painted"]]);
    await agent.expectReloadToAgree();
  });
}
