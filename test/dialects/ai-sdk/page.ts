import { expect, onTestFinished, test } from "vitest";
import { browserPages } from "../../support/browser.ts";
import { lasting } from "../../support/controls.ts";
import { asking, chain, gate, never, recordingModel } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { freePort } from "../../support/programs.ts";
import { recipe, startSite } from "../../support/servers/site.ts";
import { bearer, withAuth } from "../../support/tokens.ts";
import { shop } from "./chat.ts";

const documented = recipe("ai-sdk.md", "function Conversation");
const ELEMENT = '<Conversation chat={await openChat("chat", window.credentials)} />';

/** The tests of the documented page, with the real `useChat` that is installed in that folder. */
export function testDocumentedPage(resolveDir) {
  const openPage = browserPages();

  /** Serves the page from an origin of its own. `start` starts the gateway again, on the same port and data. */
  async function site(agent, { source = documented, options, credentials } = {}) {
    const port = await freePort();
    const { origin, close } = await startSite(source.replace("8787", port), ELEMENT, resolveDir);
    onTestFinished(close);
    const all = { port, origins: [origin], ...lasting({}), ...options };
    const start = () => startGateway({ agent }, all);
    const gateway = await start();
    const page = await openPage();
    if (credentials) await page.exposeFunction("credentials", credentials);
    await page.goto(origin);
    return {
      page,
      gateway,
      start,
      shows: (...lines) => expect.poll(() => page.locator("p").allTextContents()).toEqual(lines),
      async send(text) {
        await page.fill("input", text);
        await page.getByText("Send").click();
      },
    };
  }

  test("a run goes on across a reload and a restart, and Stop ends it", async () => {
    const { open, opened } = gate();
    const { model, prompts } = recordingModel(async function* (messages) {
      if (messages.length > 1) return yield "Fine.";
      yield `Try ${prompts.length}:`;
      await opened;
      yield " more";
      await never;
    });
    const { page, gateway, start, shows, send } = await site(chain({ chat: asking(model) }));
    await send("Hi");
    await shows("Hi", "Try 1:");
    await page.reload();
    await shows("Hi", "Try 1:");
    open();
    await shows("Hi", "Try 1: more");

    await gateway.close();
    await page.waitForEvent("requestfailed");
    await start();
    await shows("Hi", "Try 2: more");

    await Promise.all([page.waitForResponse(/\/stop$/), page.getByText("Stop").click()]);
    await send("Well?");
    await shows("Hi", "Try 2: more", "Well?", "Fine.");
    expect([prompts.at(-1), page.errors]).toEqual([["human: Hi", "ai: Try 2: more", "human: Well?"], []]);
  });

  test("useChat with plain options resumes after a reload too", async () => {
    const { open, opened } = gate();
    const { model } = recordingModel(async function* () {
      yield "one";
      await opened;
      yield " two";
    });
    const options =
      "{ id: chat.id, messages: chat.messages, transport: new DefaultChatTransport({ api }), resume: true }";
    const source = documented.replace("{ chat, resume: true }", options);
    expect(source).toContain(options);
    const { page, shows, send } = await site(chain({ chat: asking(model) }), { source });
    await send("Hi");
    await shows("Hi", "one");
    await Promise.all([page.waitForResponse(/\/stream$/), page.reload()]);
    open();
    await shows("Hi", "one two");
  });

  test("an approval waits across a reload", async () => {
    const { graph, ran, ask } = shop();
    const { page, shows, send } = await site(graph);
    const { text } = ask(["refund", 1]);
    await send(text);
    await page.getByText("Approve tool-refund").waitFor();
    await Promise.all([
      page.waitForEvent("requestfinished", (request) => request.url().includes("/stream")),
      page.reload(),
    ]);
    await page.getByText("Approve tool-refund").click();
    await shows(text, "On it.", "tool-refund output-available", '{"refund":1}');
    expect([ran, page.errors]).toEqual([["refund 1"], []]);
  });

  test("an answer goes on when the token expires", async () => {
    const { open, opened } = gate();
    const { model } = recordingModel(async function* (messages) {
      yield "one";
      if (messages.length > 1) await opened;
      yield " two";
    });
    let seconds = 3600;
    const credentials = () => bearer("ada", { exp: Math.ceil(Date.now() / 1000) + seconds });
    const { page, shows, send } = await site(chain({ chat: asking(model) }), { options: withAuth, credentials });
    await send("Hi");
    await shows("Hi", "one two");
    seconds = 3;
    await Promise.all([page.waitForResponse(/\/stream/), send("More")]);
    open();
    await shows("Hi", "one two", "More", "one two");
  });
}
