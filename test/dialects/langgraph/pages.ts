import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { build } from "esbuild";
import { afterAll, beforeAll, expect } from "vitest";
import { browserPages } from "../../support/browser.ts";
import { saying } from "./gateway.ts";

/** Serves page.tsx from an origin of its own, for the suite that calls this. */
export function hookPages() {
  const newPage = browserPages();
  let script;
  const server = createServer((request, response) => {
    const isScript = request.url === "/page.js";
    response.setHeader("Content-Type", isScript ? "text/javascript; charset=utf-8" : "text/html");
    response.end(isScript ? script : '<!doctype html><main></main><script type="module" src="/page.js"></script>');
  });
  const site = {
    origin: "",
    async open(url, options, thread) {
      const query = { options: JSON.stringify({ apiUrl: `${url}/langgraph`, ...options }), ...(thread && { thread }) };
      const page = await newPage(`${site.origin}/?${new URLSearchParams(query)}`);
      await page.waitForFunction(() => window.chat?.isThreadLoading === false);
      const shown = async () => JSON.parse(await page.textContent("pre"));
      return Object.assign(page, {
        shows: (expected) => expect.poll(shown).toMatchObject({ error: null, ...expected }),
        say: (text, how) => page.evaluate((args) => void window.chat.submit(...args), [saying(text), how]),
        thread: () => new URL(page.url()).searchParams.get("thread"),
      });
    },
  };

  beforeAll(async () => {
    const entryPoints = [join(import.meta.dirname, "page.tsx")];
    const bundle = { entryPoints, bundle: true, write: false, format: "esm", jsx: "automatic", minify: true };
    script = (await build(bundle)).outputFiles[0].text;
    await once(server.listen(0, "127.0.0.1"), "listening");
    site.origin = `http://127.0.0.1:${server.address().port}`;
  });
  afterAll(() => void server.close());
  return site;
}
