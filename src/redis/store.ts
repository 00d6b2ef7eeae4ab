import { hash } from "node:crypto";
import type {
  Append,
  Batch,
  Commit,
  CommitOutcome,
  Documents,
  DueIndex,
  Hint,
  Listing,
  LogName,
} from "../store/store.ts";
import type { Page, Position, Retention, Store, Stored } from "../store/store.ts";
import { entriesFrom, FORMAT_VERSION, refuseNewerFormat, StoreUnavailable } from "../store/store.ts";
import { Appends } from "./appends.ts";
import { Router } from "./router.ts";
import { cannotUse, isRefusalOf } from "./faults.ts";
import { Keys } from "./keys.ts";
import { MEMORY_SCRIPTS } from "./memory-scripts.ts";
import { RedisMemory } from "./memory.ts";
import type { RedisLog } from "./server-link.ts";
import { RecentEntries, type IndexEntry } from "./recent.ts";
import { checkMaster, type Use } from "./requirements.ts";
import { BATCH_MARK, SCRIPTS, VIEW, type ScriptName } from "./scripts.ts";
import { THREAD_SCRIPTS } from "./thread-scripts.ts";
import { entriesOf, RedisThreads } from "./threads.ts";
import { PubSub } from "./pub-sub.ts";
import { Topology } from "./topology.ts";
import { parseUrl, type Deployment, type Mode } from "./url.ts";

/** Enough thread ids to find one in any slot of a cluster. */
const KEY_TRIES = 200_000;

type Argument = string | number;
type AnyScript = ScriptName | keyof typeof MEMORY_SCRIPTS | keyof typeof THREAD_SCRIPTS;
type Scripted = Record<
  `threadwire_${AnyScript}`,
  (count: number, keys: string[], args: Argument[]) => Promise<unknown>
>;
type Written<Refusal> = [seq: string, at: string] | "repeated" | Refusal;

/** The store for many pods. */
export class RedisStore implements Store {
  readonly memory: RedisMemory;
  readonly threads: RedisThreads;
  readonly #topology: Topology;
  readonly #redis: Router;
  readonly #pubSub: PubSub;
  readonly #keys: Keys;
  readonly #appends: Appends;
  readonly #log: RedisLog;
  /** Set where threads are spread over shards, so that no script can reach two threads, or a thread and an index. */
  #recent: RecentEntries | undefined;
  #mayScan = true;
  readonly #signalListeners: ((message: string) => void)[] = [];
  readonly #connectListeners: (() => void)[] = [];
  #prepared = false;
  /** The format is raised by the first commit, so that a pod which fails to start leaves older ones able to. */
  #raised = false;

  static async open(
    { url, prefix = "threadwire:", use = "alone" }: { url: string; prefix?: string | undefined; use?: Use },
    log: RedisLog,
  ): Promise<RedisStore> {
    const deployment = parseUrl(url);
    const store = new RedisStore(await Topology.discover(deployment, log), deployment, new Keys(prefix), log);
    try {
      await store.#prepare(deployment.mode, use, log);
      return store;
    } catch (error) {
      await store.close();
      throw error instanceof StoreUnavailable ? cannotUse("Redis", error) : error;
    }
  }

  private constructor(topology: Topology, { login }: Deployment, keys: Keys, log: RedisLog) {
    this.#topology = topology;
    this.#log = log;
    this.#redis = new Router(topology, login, log, ({ client }) => {
      for (const [name, lua] of Object.entries({ ...SCRIPTS, ...MEMORY_SCRIPTS, ...THREAD_SCRIPTS }))
        client.defineCommand(`threadwire_${name}`, { lua });
      client.on("ready", () => {
        this.#recent?.restore();
        for (const listener of this.#connectListeners) listener();
        // Redis may have restarted empty, so the format's version is written again. The link logs any failure.
        if (this.#prepared) this.#markFormat().catch(() => {});
      });
    });
    this.#pubSub = new PubSub(topology, login, log);
    this.#keys = keys;
    this.memory = new RedisMemory(this.#redis, keys, (...call) => this.#script(...call));
    this.threads = new RedisThreads(this.#redis, keys, {
      script: (...call) => this.#script(...call),
      raiseFormat: () => this.#raiseFormat(),
    });
    this.#appends = new Appends(
      keys,
      { together: (...call) => this.#script("appendEvents", ...call), alone: (...call) => this.#appendAlone(...call) },
      () => this.#recent !== undefined,
    );
  }

  async #prepare(mode: Mode, use: Use, log: RedisLog): Promise<void> {
    const get = (key: string) => this.#redis.send(key, (redis) => redis.get(key));
    await this.#redis.open((client, master) =>
      checkMaster(client, mode, this.#keys, { key: this.#keyOn(master), use }, log),
    );
    // Redis Enterprise and others put one endpoint, which calls itself standalone, in front of several shards.
    const apart = ["a", "b", "c", "d"].map((thread) => this.#keys.thread(thread));
    if (mode === "cluster" || (await this.#refuses(apart, "CROSSSLOT")))
      this.#recent = new RecentEntries((entry) => this.#index(entry));
    // Without its Postgres, the id of each thread that has left would seem free.
    if (use !== "working set" && (await get(this.#keys.postgres)) !== null) {
      throw new Error(
        "This Redis holds only the threads in use, and Postgres has them all. A pod needs --postgres too, and a copy the Postgres URL.",
      );
    }
    if (use === "source") return refuseNewerFormat((await get(this.#keys.format)) ?? 0, "Redis");
    const format = await this.#markFormat();
    refuseNewerFormat(format, "Redis");
    this.#raised = Number(format) === FORMAT_VERSION;
    this.#prepared = true;
    await this.#pubSub.open();
    await this.#pubSub.listen(this.#keys.signals, (message) => {
      for (const listener of this.#signalListeners) listener(message);
    });
  }

  async read(thread: string): Promise<Stored> {
    type Reply = [number, string, number, number, number];
    const keys = [this.#keys.thread(thread), this.#keys.marker(thread)];
    const [revision, record, leaseUntil, now, formatOne] = await this.#script<Reply>("read", keys, []);
    return { revision, record: record || null, leaseUntil, now, ...(formatOne === 1 && { formatOne: true }) };
  }

  async commit(thread: string, commit: Commit): Promise<CommitOutcome> {
    const { hints, listed, lease } = commit;
    const keys = this.#keys;
    if (!this.#raised) await this.#raiseFormat();
    const entries = hints.map(({ index, name, at }): IndexEntry => ({
      key: keys.due(index),
      member: name,
      at,
      keep: "LT",
    }));
    if (listed) entries.push({ key: keys.directory(listed.directory), member: thread, at: listed.at, keep: "GT" });
    // In a cluster the indexes are on other nodes, out of the script's reach, and must be written before it runs.
    const apart = this.#recent ? entries.splice(0) : [];
    const evenIfFull = commit.evenIfFull || commit.eraseFor !== undefined;
    await Promise.all(apart.map((entry) => this.#index(entry, evenIfFull)));
    for (const entry of apart) this.#recent?.remember(entry);
    const leaseArguments =
      typeof lease === "object" ? [lease.ifExpired ? "expired" : "take", lease.token, lease.ms] : [lease ?? "", "", ""];
    const written = await this.#script<Written<"conflict" | "refused">>(
      evenIfFull ? "commitEvenIfFull" : "commit",
      [...this.#keys.all(thread), keys.commit(thread, commit.id), ...entries.map(({ key }) => key)],
      [
        commit.revision,
        commit.record,
        commit.events.join("\n"),
        ...leaseArguments,
        commit.clearNotes ? "clear" : "",
        commit.eraseFor ?? "",
        commit.keepFormat ? "keep" : "",
        commit.previous ? hash("sha1", commit.previous) : "",
        commit.appended ?? 0,
        ...entries.flatMap(({ keep, at, member }) => [keep, at, member]),
        ...pairs(commit.documents),
      ],
    );
    return position(written);
  }

  append(thread: string, append: Append): Promise<Position | "repeated" | "refused"> {
    return this.#appends.add(thread, append);
  }

  async renew(thread: string, lease: string, ms: number): Promise<boolean> {
    return (await this.#script("renew", [this.#keys.thread(thread)], [lease, ms])) === 1;
  }

  async range(thread: string, log: LogName, seq: number, limit: number): Promise<Page> {
    const keys = [this.#keys.thread(thread), this.#keys.log(thread, log), this.#keys.marker(thread)];
    const [head, text] = await this.#script<[number, string]>("range", keys, [log, seq, limit]);
    return { entries: entriesOf(text), head };
  }

  watch(thread: string, log: LogName, listener: (batch: Batch) => void): Promise<() => void> {
    return this.#pubSub.listen(this.#keys.log(thread, log), (message) => {
      const lines = message.split("\n");
      const [seq, at, previousAt] = lines.shift()!.replace(BATCH_MARK, "").split(" ");
      listener({ entries: entriesFrom(Number(seq), Number(at), lines), previousAt: Number(previousAt) });
    });
  }

  onGap(listener: () => void): void {
    this.#pubSub.onGap(listener);
  }

  getView(thread: string): Promise<string | null> {
    return this.#redis.send(this.#keys.documents(thread), (redis, key) => redis.hget(key, VIEW));
  }

  async putView(thread: string, seq: number, view: string, retention: Retention): Promise<void> {
    await this.#script("putView", this.#keys.all(thread), [seq, view, retention.events, retention.ms]);
  }

  async documents(thread: string, names: readonly string[]): Promise<(string | null)[]> {
    if (names.length === 0) return [];
    return this.#redis.send(
      this.#keys.documents(thread),
      (redis, key) => redis.call("hmget", [key, ...names]) as Promise<(string | null)[]>,
    );
  }

  async documentNames(thread: string, prefix: string): Promise<string[]> {
    const names = await this.#redis.send(this.#keys.documents(thread), (redis, key) => redis.hkeys(key));
    return names.filter((name) => name !== VIEW && name.startsWith(prefix));
  }

  notes(thread: string): Promise<string[]> {
    return this.#redis.send(this.#keys.notes(thread), (redis, key) => redis.lrange(key, 0, -1));
  }

  takeDue(index: DueIndex, limit: number, holdMs: number): Promise<string[]> {
    return this.#script("takeDue", [this.#keys.due(index)], [limit, holdMs]);
  }

  async moveHint({ index, name }: Hint, at: number): Promise<void> {
    await this.#script("moveHint", [this.#keys.due(index)], [at, name]);
  }

  async dropHint({ index, name }: Hint): Promise<void> {
    this.#recent?.remember({ key: this.#keys.due(index), member: name, at: Date.now(), keep: "LT" });
    await this.#redis.send(this.#keys.due(index), (redis, key) => redis.zrem(key, name));
  }

  countDue(index: DueIndex): Promise<number> {
    return this.#script("countDue", [this.#keys.due(index)], []);
  }

  list(directory: string, thread: string, at: number): Promise<number> {
    return this.#script("list", [this.#keys.directory(directory)], [at, thread]);
  }

  async listings(directory: string, after: Listing | undefined, limit: number): Promise<Listing[]> {
    const flat = await this.#script<string[]>(
      "listings",
      [this.#keys.directory(directory)],
      [after?.at ?? "+inf", limit],
    );
    return Array.from({ length: flat.length / 2 }, (_, index) => ({
      thread: flat[2 * index]!,
      at: Number(flat[2 * index + 1]),
    }))
      .filter(({ thread, at }) => !after || at < after.at || thread < after.thread)
      .slice(0, limit);
  }

  async unlist(directory: string, thread: string, before: number): Promise<void> {
    await this.#script("unlist", [this.#keys.directory(directory)], [thread, before]);
  }

  async *directories(): AsyncIterable<string[]> {
    const start = this.#keys.directory("");
    try {
      if (this.#mayScan) for await (const names of this.#redis.scan(start, "")) yield names.map(decodeURIComponent);
    } catch (error) {
      if (!isRefusalOf("NOPERM", error)) throw error;
      this.#mayScan = false;
      this.#log.warn(
        {},
        "the Redis user lacks +scan, so a thread that was idle before --thread-ttl was set is only erased when it is asked for",
      );
    }
  }

  async signal(message: string): Promise<void> {
    await this.#redis.send(this.#keys.signals, (redis, key) => redis.spublish(key, message));
  }

  onSignal(listener: (message: string) => void): void {
    this.#signalListeners.push(listener);
  }

  async announce(topic: string, message: string): Promise<void> {
    await this.#redis.send(this.#keys.topic(topic), (redis, key) => redis.spublish(key, message));
  }

  listen(topic: string, listener: (message: string) => void): Promise<() => void> {
    return this.#pubSub.listen(this.#keys.topic(topic), listener);
  }

  /** Called for each new connection to a master. */
  onConnect(listener: () => void): void {
    this.#connectListeners.push(listener);
  }

  async isFull(): Promise<boolean> {
    const masters = this.#redis.masters;
    return (await Promise.all(masters.map((master) => this.#refuses([this.#keyOn(master)], "OOM")))).includes(true);
  }

  async ping(): Promise<void> {
    const { format } = this.#keys;
    await Promise.all([this.#redis.send(format, (redis) => redis.ping()), this.#pubSub.ping(format)]);
  }

  async close(): Promise<void> {
    this.#recent?.close();
    this.#pubSub.close();
    this.#redis.close();
    this.#topology.close();
  }

  #script<Reply>(name: AnyScript, keys: string[], args: Argument[]): Promise<Reply> {
    return this.#redis.send(
      keys[0]!,
      (redis) => (redis as unknown as Scripted)[`threadwire_${name}`](keys.length, keys, args) as Promise<Reply>,
    );
  }

  #appendAlone(thread: string, { lease, number, events, debug, notes, documents, evenIfFull }: Append) {
    const lists = [events, debug, notes].map((lines) => lines.join("\n"));
    const args = [lease, number, ...lists, ...pairs(documents)];
    return this.#script<Written<"refused">>(
      evenIfFull ? "appendEvenIfFull" : "append",
      this.#keys.all(thread),
      args,
    ).then(position);
  }

  async #raiseFormat(): Promise<void> {
    if (!this.#raised) await this.#markFormat(true);
    this.#raised = true;
  }

  /** Returns the format that Redis holds, which is this one if it held none. */
  #markFormat(raise = this.#raised): Promise<string> {
    return this.#script("format", [this.#keys.format], [FORMAT_VERSION, raise ? "raise" : ""]);
  }

  /** A key that the master has, for a script that needs none: some services refuse a script without keys. */
  #keyOn(master: string): string {
    for (let number = 0; number < KEY_TRIES; number++) {
      const key = this.#keys.thread(String(number));
      if (this.#topology.locate(key) === master) return key;
    }
    return this.#keys.format;
  }

  /** Whether a script that would write these keys meets that kind of refusal. */
  async #refuses(keys: string[], kind: "OOM" | "CROSSSLOT"): Promise<boolean> {
    const ask = async (redis: unknown) => {
      try {
        await (redis as Scripted).threadwire_probe(keys.length, keys, []);
        return false;
      } catch (error) {
        const found = /\b(OOM|CROSSSLOT|NOREPLICAS|MISCONF)\b/.exec((error as Error).message);
        if (!found) throw error;
        return found[1] === kind;
      }
    };
    return this.#redis.send(keys[0]!, ask);
  }

  #index({ key, member, at, keep }: IndexEntry, evenIfFull = false): Promise<unknown> {
    if (evenIfFull) return this.#script("indexEvenIfFull", [key], [keep, at, member]);
    return this.#redis.send(key, (redis) => redis.call("zadd", key, keep, at, member));
  }
}

function pairs(documents: Documents): string[] {
  return [...documents].flatMap(([name, body]) => [name, body ?? ""]);
}

function position<Refusal extends string>(reply: Written<Refusal>): Position | "repeated" | Refusal {
  return typeof reply === "string" ? reply : { seq: Number(reply[0]), at: Number(reply[1]) };
}
