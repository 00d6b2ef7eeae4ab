import type { Append, Batch, Commit, Documents, DueIndex, Entry, Hint, Listing, LogName } from "../store/store.ts";
import type { Page, Position, Retention, Store, Stored } from "../store/store.ts";
import { entriesFrom, FORMAT_VERSION, refuseNewerFormat } from "../store/store.ts";
import { connect, Connection, type RedisLog } from "./connection.ts";
import { Keys } from "./keys.ts";
import { Subscriber } from "./subscriber.ts";

/** The view is kept among the documents under a name that none of them has, so the thread's own hash stays compact. */
const VIEW = "";

type Written<Refusal> = [seq: number, at: number] | "repeated" | Refusal;

/** The store for many pods. */
export class RedisStore implements Store {
  readonly #redis: Connection;
  readonly #subscriber: Subscriber;
  readonly #keys: Keys;
  readonly #signalListeners: ((message: string) => void)[] = [];

  static async open(
    { url, prefix = "threadwire:" }: { url: string; prefix?: string },
    log: RedisLog,
  ): Promise<RedisStore> {
    const commands = new Connection(await connect(url, log));
    let store: RedisStore | undefined;
    try {
      store = new RedisStore(commands, new Subscriber(await connect(url, log)), new Keys(prefix));
      await store.#prepare(log);
      return store;
    } catch (error) {
      await (store ?? commands).close();
      throw error;
    }
  }

  private constructor(redis: Connection, subscriber: Subscriber, keys: Keys) {
    this.#redis = redis;
    this.#subscriber = subscriber;
    this.#keys = keys;
  }

  async #prepare(log: RedisLog): Promise<void> {
    const { format, signals } = this.#keys;
    const found = await this.#redis.send((redis) => redis.get(format));
    if (found === null) await this.#redis.send((redis) => redis.setnx(format, FORMAT_VERSION));
    refuseNewerFormat(Number(found), "Redis");
    const policy = /maxmemory_policy:(\S+)/.exec(await this.#redis.send((redis) => redis.info("memory")))?.[1];
    if (policy && policy !== "noeviction") {
      log.warn({ policy }, "Redis may evict threads when it is full; set maxmemory-policy to noeviction");
    }
    await this.#subscriber.listen(signals, (message) => {
      for (const listener of this.#signalListeners) listener(message);
    });
  }

  async read(thread: string): Promise<Stored> {
    type Reply = [number, string, number, number];
    const [revision, record, leaseUntil, now] = await this.#redis.script<Reply>(
      "read",
      [this.#keys.thread(thread)],
      [],
    );
    return { revision, record: record || null, leaseUntil, now };
  }

  async commit(thread: string, commit: Commit): Promise<Position | "repeated" | "conflict"> {
    const { hints, listed, lease } = commit;
    const keys = this.#keys;
    // One connection keeps its order, so the hints land first without a round trip of their own.
    const indexed = Promise.all([
      ...hints.map(({ index, name, at }) => this.#redis.send((redis) => redis.zadd(keys.due(index), "LT", at, name))),
      listed && this.#redis.send((redis) => redis.zadd(keys.directory(listed.directory), "GT", listed.at, thread)),
    ]);
    const leaseArguments =
      typeof lease === "object" ? [lease.ifExpired ? "expired" : "take", lease.token, lease.ms] : [lease ?? "", "", ""];
    const written = this.#redis.script<Written<"conflict">>(
      "commit",
      [...this.#threadKeys(thread), keys.commit(thread, commit.id)],
      [
        commit.revision,
        commit.record,
        commit.events.join("\n"),
        ...leaseArguments,
        commit.clearNotes ? "clear" : "",
        commit.eraseFor ?? "",
        ...pairs(commit.documents),
      ],
    );
    return position((await Promise.all([indexed, written]))[1]);
  }

  append(thread: string, append: Append): Promise<Position | "repeated" | "refused"> {
    const { debug, notes, documents } = append;
    const args = [append.lease, append.number, append.events.join("\n")];
    const onlyEvents = debug.length + notes.length + documents.size === 0;
    const keys = onlyEvents ? [this.#keys.thread(thread), this.#keys.log(thread, "user")] : this.#threadKeys(thread);
    const all = onlyEvents ? args : [...args, debug.join("\n"), notes.join("\n"), ...pairs(documents)];
    return this.#redis.script<Written<"refused">>("append", keys, all).then(position);
  }

  async renew(thread: string, lease: string, ms: number): Promise<boolean> {
    return (await this.#redis.script("renew", [this.#keys.thread(thread)], [lease, ms])) === 1;
  }

  async range(thread: string, log: LogName, seq: number, limit: number): Promise<Page> {
    const keys = [this.#keys.thread(thread), this.#keys.log(thread, log)];
    const [head, text] = await this.#redis.script<[number, string]>("range", keys, [log, seq, limit]);
    const lines = text.split("\n");
    const entries: Entry[] = [];
    for (let line = 1; line < lines.length; line += 2) {
      const id = lines[line - 1]!;
      const dash = id.indexOf("-");
      entries.push({ seq: Number(id.slice(0, dash)), at: Number(id.slice(dash + 1)), event: lines[line]! });
    }
    return { entries, head };
  }

  watch(thread: string, log: LogName, listener: (batch: Batch) => void): Promise<() => void> {
    return this.#subscriber.listen(this.#keys.log(thread, log), (message) => {
      const lines = message.split("\n");
      const [seq, at, previousAt] = lines.shift()!.split(" ");
      listener({ entries: entriesFrom(Number(seq), Number(at), lines), previousAt: Number(previousAt) });
    });
  }

  onGap(listener: () => void): void {
    this.#subscriber.onGap(listener);
  }

  getView(thread: string): Promise<string | null> {
    return this.#redis.send((redis) => redis.hget(this.#keys.documents(thread), VIEW));
  }

  async putView(thread: string, seq: number, view: string, retention: Retention): Promise<void> {
    await this.#redis.script("putView", this.#threadKeys(thread), [seq, view, retention.events, retention.ms]);
  }

  async documents(thread: string, names: readonly string[]): Promise<(string | null)[]> {
    if (names.length === 0) return [];
    const args = [this.#keys.documents(thread), ...names];
    return this.#redis.send((redis) => redis.call("hmget", args) as Promise<(string | null)[]>);
  }

  async documentNames(thread: string, prefix: string): Promise<string[]> {
    const names = await this.#redis.send((redis) => redis.hkeys(this.#keys.documents(thread)));
    return names.filter((name) => name !== VIEW && name.startsWith(prefix));
  }

  notes(thread: string): Promise<string[]> {
    return this.#redis.send((redis) => redis.lrange(this.#keys.notes(thread), 0, -1));
  }

  takeDue(index: DueIndex, limit: number, holdMs: number): Promise<string[]> {
    return this.#redis.script("takeDue", [this.#keys.due(index)], [limit, holdMs]);
  }

  async moveHint({ index, name }: Hint, at: number): Promise<void> {
    await this.#redis.send((redis) => redis.zadd(this.#keys.due(index), "XX", at, name));
  }

  async dropHint({ index, name }: Hint): Promise<void> {
    await this.#redis.send((redis) => redis.zrem(this.#keys.due(index), name));
  }

  async listings(directory: string, after: Listing | undefined, limit: number): Promise<Listing[]> {
    const flat = await this.#redis.script<string[]>(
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
    await this.#redis.script("unlist", [this.#keys.directory(directory)], [thread, before]);
  }

  async signal(message: string): Promise<void> {
    await this.#redis.send((redis) => redis.publish(this.#keys.signals, message));
  }

  onSignal(listener: (message: string) => void): void {
    this.#signalListeners.push(listener);
  }

  async ping(): Promise<void> {
    await this.#redis.send((redis) => redis.ping());
  }

  async close(): Promise<void> {
    this.#subscriber.close();
    this.#redis.close();
  }

  #threadKeys(thread: string): string[] {
    const keys = this.#keys;
    return [
      keys.thread(thread),
      keys.log(thread, "user"),
      keys.log(thread, "debug"),
      keys.documents(thread),
      keys.notes(thread),
    ];
  }
}

function pairs(documents: Documents): string[] {
  return [...documents].flatMap(([name, body]) => [name, body ?? ""]);
}

function position<Refusal extends string>(reply: Written<Refusal>): Position | "repeated" | Refusal {
  return typeof reply === "string" ? reply : { seq: reply[0], at: reply[1] };
}
