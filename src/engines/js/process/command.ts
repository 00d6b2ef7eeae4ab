import { fileURLToPath } from "node:url";
import type { Command } from "../../pool/engine-process.ts";
import { heapLimit, type Surroundings } from "../../pool/size.ts";

/** LangGraph and a provider's client need about half of this before any run. */
const LEAST_HEAP_MB = 192;

/**
 * Starts an engine's process with the gateway's own Node and flags. A limit on the heap is meant for the pod, so it is divided
 * among the `size` processes. A graph that fills its share then ends its own process, and not the whole container.
 */
export function jsCommand(size: number, surroundings: Surroundings = process): Command {
  const limit = heapLimit(surroundings);
  const share = limit && Math.max(Math.floor(limit / size), Math.min(LEAST_HEAP_MB, limit));
  // A debugger's port is the gateway's.
  const flags = surroundings.execArgv.filter((flag) => !flag.startsWith("--inspect"));
  const main = fileURLToPath(new URL("main.js", import.meta.url));
  return { file: process.execPath, args: [...flags, ...(share ? [`--max-old-space-size=${share}`] : []), main] };
}
