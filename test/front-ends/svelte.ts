import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { agentGateway, saying } from "../dialects/langgraph/gateway.ts";
import { browserPages } from "../support/browser.ts";
import { startPage } from "../support/servers/site.ts";

const ENTRY = `import { mount } from "svelte";
  import Chat from "./Chat.svelte";
  mount(Chat, { target: document.querySelector("main") });`;

/** The real `@langchain/svelte`, in a browser. */
export function testSvelte() {
  const openPage = browserPages();
  let site;

  beforeAll(async () => {
    const { compile, compileModule } = await import("svelte/compiler");
    function setup(build) {
      build.onLoad({ filter: /\.svelte(\.js)?$/ }, ({ path: filename }) => {
        const source = readFileSync(filename, "utf8");
        return { contents: (filename.endsWith(".js") ? compileModule : compile)(source, { filename }).js.code };
      });
    }
    site = await startPage(ENTRY, import.meta.dirname, [{ name: "svelte", setup }]);
  }, 120_000);
  afterAll(() => site?.close());

  test.each([false, true])(
    "with open: %s, it follows a run across a reload, and answers an interrupt",
    async (open) => {
      const { url, release } = await agentGateway({ origins: [site.origin] }, { open });
      const page = await openPage(`${site.origin}/?api=${url}/langgraph`);
      const shown = async () => JSON.parse(await page.textContent("pre"));
      const shows = (lines, more) => expect.poll(shown).toMatchObject({ lines, error: null, ...more });
      const say = (text) => page.evaluate((input) => void window.chat.submit(input), saying(text));
      await page.waitForFunction(() => window.chat?.isThreadLoading === false);

      await say("slow");
      await shows(["human: slow", "ai: so far "], { loading: true });
      await page.reload();
      await shows(["human: slow", "ai: so far "]);
      release();
      const first = ["human: slow", "ai: so far and the rest"];
      await shows(first, { loading: false });

      await say("refund");
      const asking = [...first, "human: refund", "ai: [refund 5]"];
      await shows(asking, { interrupts: [{ amount: 5 }], loading: false });
      await page.evaluate(() => void window.chat.respond(true));
      await shows([...asking, "tool: refund: true", "ai: re: refund"], { interrupts: [], loading: false });
      expect(page.errors).toEqual([]);
    },
  );
}
