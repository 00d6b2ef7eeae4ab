// The process that `serve --watch` starts, and stops by closing the channel between them.
import { Module, register } from "node:module";
import { pathToFileURL } from "node:url";
import type { Flags } from "./flags.ts";
import { report } from "./import-hook.ts";

/** How long a restart waits for running steps. A step that takes longer runs again, on the new code. */
const DRAIN_MS = 1000;

process.on("disconnect", () => process.emit("SIGTERM", "SIGTERM") || process.exit(0));

register("./import-hook.js", import.meta.url);
// That hook does not see CommonJS, which is what TypeScript becomes in a project that is not "type": "module".
const commonJs = Module.prototype as unknown as { load: (file: string) => void };
const { load } = commonJs;
commonJs.load = function (file) {
  report(pathToFileURL(file).href);
  load.call(this, file);
};

try {
  const { serve } = await import("./serve.ts");
  const url = await serve(JSON.parse(process.argv[2]!) as Flags, {
    defaults: { drainMs: DRAIN_MS },
    inProcess: true,
    files: (files) => files.forEach((file) => report(pathToFileURL(file).href)),
  });
  if (process.connected) process.send!(url);
} catch (error) {
  process.stderr.write(`threadwire: ${(error as Error).message}\n`);
  process.exit(1);
}
