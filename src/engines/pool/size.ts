import { availableParallelism, totalmem } from "node:os";

const MEGABYTE = 2 ** 20;
/** What is left to the gateway's own process. */
const GATEWAY_BYTES = 256 * MEGABYTE;
/** A process with LangGraph loaded takes about half of this, and its runs get the rest. */
const ENGINE_BYTES = 384 * MEGABYTE;
/** The gateway is one thread, which more processes than this would only wait for. */
const MOST = 4;

export interface Machine {
  cores: number;
  bytes: number;
}

/** The default of `--engines`: a process for each core, as far as the memory holds them. */
export function defaultSize({ cores, bytes }: Machine = thisMachine()): number {
  return Math.max(1, Math.min(cores, MOST, Math.floor((bytes - GATEWAY_BYTES) / ENGINE_BYTES)));
}

function thisMachine(): Machine {
  // Outside a container, Node gives nothing, 0 or a huge number as the limit.
  return { cores: availableParallelism(), bytes: Math.min(totalmem(), process.constrainedMemory() || Infinity) };
}
