import type { Redis } from "ioredis";
import type { Keys } from "./keys.ts";
import type { Mode } from "./url.ts";

/** The fields of INFO. A managed service may leave any of them out. */
export type Info = Record<string, string | undefined>;

const OLDEST_MAJOR = 7;

const ADVICE: Record<Mode, string> = {
  standalone: "it is a standalone server; start the URL with redis:// or rediss://",
  sentinel: "it is a sentinel; start the URL with redis+sentinel:// or rediss+sentinel://",
  cluster: "it is a cluster node; start the URL with redis+cluster:// or rediss+cluster://",
};

/** A call of each command that the store makes, in scripts or outside. `KEY` stands for a key or a channel. */
const CALLS = `evalsha 0 0, ping, time, get KEY, set KEY 0, exists KEY, unlink KEY, pexpire KEY 0, pttl KEY,
  hget KEY 0, hmget KEY 0, hkeys KEY, hset KEY 0 0, hdel KEY 0, rpush KEY 0, lrange KEY 0 0,
  xadd KEY 0 0 0, xrange KEY 0 0, xtrim KEY MINID 0, zadd KEY 0 0, zrem KEY 0, zrange KEY 0 0, zcount KEY 0 0,
  zscore KEY 0, spublish KEY 0, ssubscribe KEY, sunsubscribe KEY`.split(/,\s+/);

/** Redis holds everything, or only the threads in use beside a Postgres, or is only read, by `threadwire copy`. */
export type Use = "alone" | "working set" | "source";

const MORE_CALLS: Record<Use, string[]> = {
  alone: [],
  source: ["scan 0"],
  "working set": ["scan 0", "hlen KEY", "hstrlen KEY 0", "rename KEY KEY", "persist KEY"],
};

/** KEYS any. ARGV calls. Returns the commands that the user may not call so. */
const DENIED = `#!lua flags=no-writes
local denied = {}
for i = 1, #ARGV do
  local call = {}
  for word in string.gmatch(ARGV[i], '%S+') do call[#call + 1] = word == 'KEY' and KEYS[1] or word end
  if not redis.acl_check_cmd(unpack(call)) then denied[#denied + 1] = call[1] end
end
return denied`;

/** Rejects, with a clause that names the cause, unless the store can work on this server. Resolves with its INFO. */
export async function checkMaster(
  client: Redis,
  mode: Mode,
  keys: Keys,
  { key, use }: { key: string; use: Use },
): Promise<Info> {
  const info = await refuseOtherMode(client, mode === "cluster" ? mode : "standalone");
  const { redis_version: version = "", role } = info;
  if (Number.parseInt(version) < OLDEST_MAJOR)
    throw new Error(`it is version ${version}, and Threadwire needs ${OLDEST_MAJOR}.0 or later`);
  if (role === "slave") throw new Error("it is a replica, and Threadwire needs the master");

  const calls = [...CALLS, ...(mode === "cluster" ? ["asking"] : []), ...MORE_CALLS[use]];
  const denied = (await client.eval(DENIED, 1, key, ...calls).catch((error: Error) => {
    throw /^NOPERM .*\bkeys?\b/.test(error.message) ? new Error(`its user lacks the keys ~${keys.pattern}`) : error;
  })) as string[];
  if (denied.includes("spublish") && denied.includes("ssubscribe"))
    throw new Error(`its user lacks the channels &${keys.pattern}, or the commands ${rules(denied)}`);
  if (denied.length > 0) throw new Error(`its user lacks ${rules(denied)}`);

  // A service may lack WAIT altogether, so it is called and not looked up.
  if (use !== "source" && Number(info.connected_slaves) > 0)
    await client.wait(0, 1).catch((error: Error) => error.message.startsWith("NOPERM") && Promise.reject(error));
  return info;
}

export async function readInfo(client: Redis, ...sections: string[]): Promise<Info> {
  const lines = (await client.info(...sections)).split("\r\n");
  return Object.fromEntries(lines.map((line) => /^([^:]*):?(.*)$/s.exec(line)!.slice(1))) as Info;
}

export async function refuseOtherMode(client: Redis, expected: Mode): Promise<Info> {
  const info = await readInfo(client);
  const mode = (info.redis_mode ?? info.server_mode ?? expected) as Mode;
  if (mode !== expected) throw new Error(ADVICE[mode]);
  return info;
}

function rules(commands: string[]): string {
  return commands.map((command) => `+${command}`).join(" ");
}
