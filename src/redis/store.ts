import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type {
  Append,
  AppendName,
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
import {
  entriesFrom,
  FORMAT_VERSION,
  newerFormat,
  olderPodsRun,
  refuseNewerFormat,
  StoreUnavailable,
} from "../store/store.ts";
import { Appends } from "./appends.ts";
import { Router } from "./router.ts";
import { cannotUse, isRefusalOf } from "./faults.ts";
import { checkKeeping, type Keeping } from "./keeping.ts";
import { Keys } from "./keys.ts";
import { MEMORY_SCRIPTS } from "./memory-scripts.ts";
import { RedisMemory } from "./memory.ts";
import type { RedisLog } from "./server-link.ts";
import { RecentEntries, type IndexEntry } from "./recent.ts";
import { Replicas } from "./replicas.ts";
import { checkMaster, type Info, type Use } from "./requirements.ts";
import { SCRIPTS, VIEW, type ScriptName } from "./scripts.ts";
import { THREAD_SCRIPTS } from "./thread-scripts.ts";
import { entriesOf, RedisThreads, TOMBSTONES } from "./threads.ts";
import { PubSub } from "./pub-sub.ts";
import { Topology } from "./topology.ts";
import { parseUrl, type Deployment, type Mode } from "./url.ts";

/** Enough thread ids to find one in any slot of a cluster. */
const KEY_TRIES = 200_000;
/** How often a pod looks at the format, and for tombstones whose time has come. */
const UPKEEP_MS = 1000;
const TOMBSTONES_AT_ONCE = 200;
/** A pod that has just stopped may need a moment until Redis sees its connections close. */
const LEAVING_MS = 500;

export interface RedisOptions {
  url: string;
  prefix?: string | undefined;
  use?: Use;
  keeping?: Keeping;
}

/** A thread that only Postgres has, with the end of its user log. Redis lacked it at `missingAt`, by its own clock. */
export interface Absent extends Position {
  missingAt: number;
}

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
  readonly #replicas: Replicas;
  readonly #use: Use;
  readonly #log: RedisLog;
  /** Set where threads are spread over shards, so that no script can reach two threads, or a thread and an index. */
  #recent: RecentEntries | undefined;
  #mayScan = true;
  readonly #signalListeners: ((message: string) => void)[] = [];
  readonly #connectListeners: (() => void)[] = [];
  readonly #supersededListeners: ((reason: Error) => void)[] = [];
  /** Set from the end of the checks at start until the store closes. */
  #upkeep: NodeJS.Timeout | undefined;

  static async open(options: RedisOptions, log: RedisLog): Promise<RedisStore> {
    const { url, prefix = "threadwire:", use = "alone", keeping = "trial" } = options;
    const deployment = parseUrl(url);
    const store = new RedisStore(await Topology.discover(deployment, log), deployment, new Keys(prefix), use, log);
    try {
      await store.#prepare(deployment.mode, keeping);
      return store;
    } catch (error) {
      await store.close();
      throw error instanceof StoreUnavailable ? cannotUse("Redis", error) : error;
    }
  }

  private constructor(topology: Topology, { login }: Deployment, keys: Keys, use: Use, log: RedisLog) {
    this.#use = use;
    this.#topology = topology;
    this.#log = log;
    this.#redis = new Router(topology, login, log, ({ client }) => {
      for (const [name, lua] of Object.entries({ ...SCRIPTS, ...MEMORY_SCRIPTS, ...THREAD_SCRIPTS }))
        client.defineCommand(`threadwire_${name}`, { lua });
      client.on("ready", () => {
        this.#recent?.restore();
        this.#replicas.reconnected();
        for (const listener of this.#connectListeners) listener();
        // Redis may have restarted empty, so the format's version is written again. The link logs any failure.
        if (this.#upkeep)
          this.#markFormat().then(
            (format) => this.#heedFormat(format),
            () => {},
          );
      });
    });
    this.#pubSub = new PubSub(topology, login, log);
    this.#keys = keys;
    this.#replicas = new Replicas(topology, this.#redis, login, log);
    this.memory = new RedisMemory(this.#redis, keys, (...call) => this.#script(...call), this.#replicas);
    this.threads = new RedisThreads(this.#redis, keys, (...call) => this.#script(...call));
    this.#appends = new Appends(
      keys,
      { together: (...call) => this.#script("appendEvents", ...call), alone: (...call) => this.#appendAlone(...call) },
      () => this.#recent !== undefined,
    );
  }

  async #prepare(mode: Mode, keeping: Keeping): Promise<void> {
    const use = this.#use;
    const masters = new Map<string, Info>();
    await this.#redis.open(async (client, master) => {
      masters.set(master, await checkMaster(client, mode, this.#keys, { key: this.#keyOn(master), use }));
    });
    // Redis Enterprise and others put one endpoint, which calls itself standalone, in front of several shards.
    const apart = ["a", "b", "c", "d"].map((thread) => this.#keys.thread(thread));
    if (mode === "cluster" || (await this.#refuses(apart, "CROSSSLOT")))
      this.#recent = new RecentEntries((entry) => this.#index(entry));
    // Without its Postgres, the id of each thread that has left would seem free.
    if (use !== "working set" && (await this.#get(this.#keys.postgres)) !== null) {
      throw new Error(
        "This Redis holds only the threads in use, and Postgres has them all. A pod needs --postgres too, and a copy the Postgres URL.",
      );
    }
    const format = await this.#get(this.#keys.format);
    refuseNewerFormat(format ?? 0, "Redis");
    if (use === "source") return;
    for (const [address, info] of masters)
      checkKeeping(address, info, { keeping, alone: use === "alone", inUse: format !== null }, this.#log);
    if (format !== null && Number(format) < FORMAT_VERSION && (await this.#olderPodsRun()))
      throw new Error(`Cannot use Redis: ${olderPodsRun(format)}.`);
    refuseNewerFormat(await this.#markFormat(), "Redis");
    this.#upkeep = setTimeout(() => void this.#keepUp(), UPKEEP_MS);
    await this.#pubSub.open();
    await this.#pubSub.listen(this.#keys.signals, (message) => {
      for (const listener of this.#signalListeners) listener(message);
    });
  }

  /**
   * Every pod of every release listens for signals, and Redis says how many heard one. A pod of this release listens only
   * after it has raised the format, so the format is read after the signal.
   */
  async #olderPodsRun(): Promise<boolean> {
    const heard = async () =>
      Number(await this.#redis.send(this.#keys.signals, (redis, key) => redis.spublish(key, "due"))) > 0 &&
      Number(await this.#get(this.#keys.format)) < FORMAT_VERSION;
    return (await heard()) && sleep(LEAVING_MS).then(heard);
  }

  async #keepUp(): Promise<void> {
    try {
      this.#heedFormat((await this.#get(this.#keys.format)) ?? 0);
      while (this.#use === "alone" && (await this.#forgetSome()));
    } catch {
      // The link has logged the failure, and the next round tries again.
    }
    this.#upkeep?.refresh();
  }

  #heedFormat(format: string | number): void {
    const reason = newerFormat(format, "Redis");
    if (!reason) return;
    void this.close();
    for (const listener of this.#supersededListeners.splice(0)) listener(reason);
  }

  /** Removes tombstones whose time has come, and says whether there may be more. */
  async #forgetSome(): Promise<boolean> {
    const threads = await this.takeDue(TOMBSTONES, TOMBSTONES_AT_ONCE, 10 * UPKEEP_MS);
    await Promise.all(
      threads.map(async (name) => {
        const later = await this.#script<number>("forget", this.#keys.all(name), []);
        const hint = { index: TOMBSTONES, name };
        await (later ? this.moveHint(hint, later) : this.dropHint(hint));
      }),
    );
    return threads.length === TOMBSTONES_AT_ONCE;
  }

  async read(thread: string): Promise<Stored> {
    type Reply = [number, string, number, number];
    const keys = [this.#keys.thread(thread), this.#keys.marker(thread)];
    const [revision, record, leaseUntil, now] = await this.#script<Reply>("read", keys, []);
    return { revision, record: record || null, leaseUntil, now };
  }

  /** With `absent`, a commit that erases a thread needs nothing of it in Redis. */
  async commit(thread: string, commit: Commit, absent?: Absent): Promise<CommitOutcome> {
    const outcome = await this.#commit(thread, commit, absent);
    if (outcome === "conflict" || outcome === "refused") return outcome;
    if (await this.#replicas.confirm(this.#keys.waited(thread))) return outcome;
    // A failover may have lost the commit, which is safe to send again.
    const again = await this.#commit(thread, commit, absent);
    return again === "repeated" ? outcome : again;
  }

  async #commit(thread: string, commit: Commit, absent: Absent | undefined): Promise<CommitOutcome> {
    const { listed, lease, eraseFor } = commit;
    const keys = this.#keys;
    // Beside Postgres, a tombstone leaves Redis as soon as it is copied.
    const expires = eraseFor !== undefined && this.#use === "alone";
    const hints = expires
      ? [...commit.hints, { index: TOMBSTONES, name: thread, at: Date.now() + eraseFor }]
      : commit.hints;
    const entries = hints.map(({ index, name, at }): IndexEntry => ({
      key: keys.due(index),
      member: name,
      at,
      keep: "LT",
    }));
    if (listed) entries.push({ key: keys.directory(listed.directory), member: thread, at: listed.at, keep: "GT" });
    // In a cluster the indexes are on other nodes, out of the script's reach, and must be written before it runs.
    const apart = this.#recent ? entries.splice(0) : [];
    const evenIfFull = commit.evenIfFull || eraseFor !== undefined;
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
        eraseFor ?? "",
        absent ? `${absent.missingAt} ${absent.seq} ${absent.at}` : "",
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

  async makeDurable(thread: string, appended?: AppendName): Promise<boolean> {
    await this.#replicas.confirm(this.#keys.waited(thread));
    if (!appended) return true;
    const [lease, number] = await this.#redis.send(this.#keys.thread(thread), (redis, key) =>
      redis.hmget(key, "lease", "number"),
    );
    return lease === appended.lease && Number(number) >= appended.number;
  }

  async range(thread: string, log: LogName, seq: number, limit: number): Promise<Page> {
    const keys = [this.#keys.thread(thread), this.#keys.log(thread, log), this.#keys.marker(thread)];
    const [head, text] = await this.#script<[number, string]>("range", keys, [log, seq, limit]);
    return { entries: entriesOf(text), head };
  }

  watch(thread: string, log: LogName, listener: (batch: Batch) => void): Promise<() => void> {
    return this.#pubSub.listen(this.#keys.log(thread, log), (message) => {
      const lines = message.split("\n");
      const [seq, at, previousAt] = lines.shift()!.split(" ");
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

  countDue(index: DueIndex, all = false): Promise<number> {
    return this.#script("countDue", [this.#keys.due(index)], all ? ["+inf"] : []);
  }

  enlist(directory: string, thread: string, at: number): Promise<number> {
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

  onSuperseded(listener: (reason: Error) => void): void {
    this.#supersededListeners.push(listener);
  }

  async close(): Promise<void> {
    clearTimeout(this.#upkeep);
    this.#upkeep = undefined;
    this.#replicas.close();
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

  #get(key: string): Promise<string | null> {
    return this.#redis.send(key, (redis) => redis.get(key));
  }

  /** Resolves with the format that Redis then holds, which is this release's unless it held a later one. */
  #markFormat(): Promise<string> {
    return this.#script("format", [this.#keys.format], []);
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
