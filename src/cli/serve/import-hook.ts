import { writeSync } from "node:fs";
import type { LoadHook } from "node:module";

/**
 * Reports a file to the watcher synchronously and before it is compiled, so that a file that crashes the pod is watched
 * too.
 */
export function report(url: string): void {
  if (url.startsWith("file:") && !url.includes("/node_modules/")) writeSync(3, `${url}\n`);
}

export const load: LoadHook = (url, context, next) => {
  report(url);
  return next(url, context);
};
