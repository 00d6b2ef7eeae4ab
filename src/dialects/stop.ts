import { setTimeout as sleep } from "node:timers/promises";
import type { DialectChannel } from "./dialect.ts";

const POLL_MS = 50;
const PATIENCE_MS = 15_000;

/**
 * Waits for a run that was told to stop, and returns false if that takes too long.
 * It polls, as a subscription would replace the one that the caller's socket has to this thread.
 */
export async function stopped(channel: DialectChannel, thread_id: string): Promise<boolean> {
  const deadline = performance.now() + PATIENCE_MS;
  for (let wait = POLL_MS; performance.now() < deadline; wait *= 1.25) {
    if ((await channel.view(thread_id)).status !== "stopping") return true;
    await sleep(wait);
  }
  return false;
}
