import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { build } from "esbuild";
import { ROOT } from "../programs.ts";

const HTML = `<!doctype html><link rel="stylesheet" href="/stdin.css">
  <main style="height: 95vh"></main><script type="module" src="/stdin.js"></script>`;

/** The first block of code in that page of the docs which has these words. */
export function recipe(page, words) {
  const blocks = readFileSync(join(ROOT, "docs", page), "utf8").matchAll(/^```\w+\n(.*?)^```/gms);
  const code = [...blocks].find(([block]) => block.includes(words))?.[1];
  if (!code) throw new Error(`No code in docs/${page} has "${words}".`);
  return code;
}

/** Serves a page that renders `element` after `source`, with the packages of `resolveDir`. The caller must `close` it. */
export function startSite(source, element, resolveDir = ROOT) {
  const contents = `${source}
    import { createRoot } from "react-dom/client";
    createRoot(document.querySelector("main")).render(${element});`;
  return startPage(contents, resolveDir);
}

/** The same for a script that renders by itself, and that may need plugins of esbuild. */
export async function startPage(contents, resolveDir, plugins = []) {
  const { outputFiles } = await build({
    plugins,
    stdin: { contents, loader: "jsx", resolveDir },
    bundle: true,
    splitting: true,
    format: "esm",
    jsx: "automatic",
    define: { "process.env.NODE_ENV": '"production"' },
    external: ["*.woff", "*.woff2", "*.ttf"],
    outdir: "/",
    write: false,
  });
  const server = createServer(({ url: target }, response) => {
    const [url] = target.split("?");
    const type = url.endsWith(".css") ? "css" : url.endsWith(".js") ? "javascript" : "html";
    response.setHeader("content-type", `text/${type}; charset=utf-8`);
    response.end(type === "html" ? HTML : outputFiles.find(({ path }) => path === url)?.contents);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { origin: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() };
}
