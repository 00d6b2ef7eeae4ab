import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { supportAgent } from "./agent.ts";

/** The agent in a process of its own. Its slow answers go on once the file that RELEASE names exists. */
export const { graph } = supportAgent(async () => {
  while (!existsSync(process.env.RELEASE)) await sleep(20);
});
