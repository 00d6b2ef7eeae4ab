import { writeSync } from "node:fs";
import type { LoadHook } from "node:module";

/** Tells the watcher of a file before it is compiled, and at once, so that it also hears of one that ends the process. */
export function report(url: string): void {
  if (url.startsWith("file:") && !url.includes("/node_modules/")) writeSync(3, `${url}\n`);
}

export const load: LoadHook = (url, context, next) => {
  report(url);
  return next(url, context);
};
