import { fileURLToPath } from "node:url";
import type { Command } from "../../pool/engine-process.ts";

const HEAP_FLAG = /--max[-_]old[-_]space[-_]size[= ](\d+)/g;
/** LangGraph and a provider's client need about half of this before any run. */
const LEAST_HEAP_MB = 192;

/**
 * Starts an engine's process with the gateway's own Node and flags. Where those limit the heap, the limit is meant for
 * the pod, so it is divided among the `size` processes.
 */
export function jsCommand(
  size: number,
  { execArgv, env }: Pick<NodeJS.Process, "execArgv" | "env"> = process,
): Command {
  const given = [...`${env.NODE_OPTIONS ?? ""} ${execArgv.join(" ")}`.matchAll(HEAP_FLAG)].at(-1)?.[1];
  const share = given && Math.max(Math.floor(Number(given) / size), Math.min(LEAST_HEAP_MB, Number(given)));
  // A debugger's port is the gateway's.
  const flags = execArgv.filter((flag) => !flag.startsWith("--inspect"));
  const main = fileURLToPath(new URL("main.js", import.meta.url));
  return { file: process.execPath, args: [...flags, ...(share ? [`--max-old-space-size=${share}`] : []), main] };
}
