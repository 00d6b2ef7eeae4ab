import type { Info } from "./requirements.ts";
import type { RedisLog } from "./server-link.ts";

/**
 * How much it matters that Redis keeps threads. It is "required" of a pod that has auth or listens beyond loopback, and
 * "optional" with `--allow-data-loss`. A "trial" may use a Redis that forgets on a restart, but not one that evicts.
 */
export type Keeping = "required" | "trial" | "optional";

interface Situation {
  keeping: Keeping;
  /** There is no Postgres beside it. */
  alone: boolean;
  /** Pods have used this prefix before. */
  inUse: boolean;
}

/** Throws, with the cause and the ways out, if the master's INFO shows that it would lose threads. */
export function checkKeeping(address: string, info: Info, { keeping, alone, inUse }: Situation, log: RedisLog): void {
  if (keeping === "optional") return;
  const { maxmemory_policy: policy, maxmemory, aof_enabled: appendOnly, connected_slaves: replicas } = info;
  const refuse = (cause: string) => {
    throw new Error(`Cannot use Redis at ${address}: ${cause}, or pass --allow-data-loss.`);
  };
  if (policy?.startsWith("allkeys")) {
    if (Number(maxmemory) > 0)
      refuse(`its policy ${policy} evicts threads when it is full; set maxmemory-policy to noeviction`);
    log.warn({ address, policy }, "Redis would evict threads once it has a limit; set maxmemory-policy to noeviction");
  }

  if (keeping === "trial" || !alone || appendOnly === "1" || Number(replicas) > 0) return;
  const waysOut = "set appendonly to yes, give it a replica, add --postgres";
  if (appendOnly === undefined || replicas === undefined)
    log.warn({ address }, "Redis does not say whether it keeps threads through a restart; see that it does");
  // A master that has just been promoted has no replica yet, and pods must be able to restart then.
  else if (inUse) log.warn({ address }, `Redis would lose threads in a restart; ${waysOut}, or pass --allow-data-loss`);
  else refuse(`it has no append-only file and no replica, so a restart would lose threads; ${waysOut}`);
}
