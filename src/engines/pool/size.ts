import { availableParallelism, totalmem } from "node:os";

const HEAP_FLAG = /--max[-_]old[-_]space[-_]size[= ](\d+)/g;
/** The part of the memory that graphs may fill. The rest is for the gateway, and for what a process needs beside its heap. */
const HEAP_SHARE = 0.7;
/** By default an engine gets at least this much, since one run may have to hold a very large thread. */
const ENGINE_MB = 500;
/** The gateway is one thread, which more processes than this would only wait for. */
const MOST = 4;

export type Surroundings = Pick<NodeJS.Process, "execArgv" | "env" | "constrainedMemory">;

/** The megabytes of heap that a pod's engines have together, if Node's flag or a container's limit bounds them. */
export function heapLimit(surroundings: Surroundings = process): number | undefined {
  const { execArgv, env } = surroundings;
  const given = [...`${env.NODE_OPTIONS ?? ""} ${execArgv.join(" ")}`.matchAll(HEAP_FLAG)].at(-1)?.[1];
  if (given) return Number(given);
  // Outside a container, Node gives nothing, 0 or a huge number.
  const bytes = surroundings.constrainedMemory();
  return bytes && bytes < totalmem() ? heapIn(bytes) : undefined;
}

/** The default of `--engines`: a process for each core, as far as the memory holds them. */
export function defaultSize(cores = availableParallelism(), heapMb = heapLimit() ?? heapIn(totalmem())): number {
  return Math.max(1, Math.min(cores, MOST, Math.floor(heapMb / ENGINE_MB)));
}

function heapIn(bytes: number): number {
  return Math.floor((bytes * HEAP_SHARE) / 2 ** 20);
}
