import { readFile } from "node:fs/promises";
import type { Context } from "hono";
import { getMimeType } from "hono/utils/mime";

/** The same folder, seen from `src` and from `dist`. */
const FOLDER = new URL("../../../dist/console/", import.meta.url);

/** Even if a model's text became markup, it could run nothing and load nothing from elsewhere. */
const POLICY =
  "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

export const CONSOLE_PATH = /^\/(assets\/\w[\w.-]*)?$/;

export async function serveConsole(c: Context, path: string): Promise<Response> {
  const name = path.slice(1) || "index.html";
  const body = await readFile(new URL(name, FOLDER)).catch(() => undefined);
  if (!body) return c.notFound();
  return c.body(body, 200, {
    "Content-Type": getMimeType(name) ?? "application/octet-stream",
    // Assets have their hash in their name.
    "Cache-Control": path === "/" ? "no-cache" : "public, max-age=31536000, immutable",
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
  });
}
