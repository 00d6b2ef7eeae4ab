import type { MemoryBackend } from "../memory.ts";
import type { Append, AppendName, Batch, Commit, CommitOutcome, DueIndex, Hint, Listing, LogName } from "../store.ts";
import type { Page, Position, Retention, Store, Stored } from "../store.ts";
import { StoreUnavailable } from "../store.ts";
import { Copier, copyHint } from "./copier.ts";
import { mergedListings } from "./directories.ts";
import { Mover, type Tiers } from "./mover.ts";

/** How many threads a pod remembers having checked. Forgetting one costs another check. */
const CHECKED_THREADS = 50_000;
const POSTGRES_SWEEP_MS = 1000;
/** How long a hint in Postgres rests when its thread turns out to be in Redis. */
const POSTGRES_HOLD_MS = 3000;

/**
 * Redis as the working set, and Postgres as the record. Every write goes to Redis, and a commit to a thread that Redis
 * lacks first puts it back. A read of such a thread is answered by Postgres, and moves nothing.
 */
export class TieredStore implements Store {
  readonly memory: MemoryBackend;
  readonly #tiers: Tiers;
  readonly #redis: Tiers["redis"];
  readonly #postgres: Tiers["postgres"];
  readonly #mover: Mover;
  readonly #copier: Copier;
  /** Threads that were found to continue their copies, since the last time that Redis may have gone back. */
  #checked = new Set<string>();
  /** For each due index, when Postgres's is next swept, and the threads of the hints that the last sweep gave out. */
  readonly #sweeps = new Map<DueIndex, { next: number; taken: Map<string, string> }>();
  readonly #superseded: Promise<Error>;
  /** Redis's clock at the last read. */
  #now = 0;

  /** Takes the two stores over, and closes them if it rejects. */
  static async open(tiers: Tiers): Promise<TieredStore> {
    const store = new TieredStore(tiers);
    try {
      if ((await tiers.redis.threads.claim(tiers.postgres.deployment)) !== tiers.postgres.deployment) {
        throw new Error(
          "This Redis is the working set of another Postgres database or schema. Check --postgres and --postgres-schema, or choose another --redis-prefix.",
        );
      }
      await store.#copier.start();
      return store;
    } catch (error) {
      await Promise.all([tiers.redis.close(), tiers.postgres.close()]);
      throw error;
    }
  }

  private constructor(tiers: Tiers) {
    this.#tiers = tiers;
    this.#redis = tiers.redis;
    this.#postgres = tiers.postgres;
    this.memory = tiers.postgres.memory;
    this.#mover = new Mover(tiers);
    this.#copier = new Copier(tiers, this.#mover);
    // A restart or a failover always comes with a new connection.
    tiers.redis.onConnect(() => (this.#checked = new Set()));
    const stores: Store[] = [tiers.redis, tiers.postgres];
    this.#superseded = new Promise((resolve) => stores.forEach((store) => store.onSuperseded(resolve)));
    void this.#superseded.then(() => Promise.all(stores.map((store) => store.close())));
  }

  async read(thread: string): Promise<Stored> {
    const stored = await this.#inRedis(thread, () => this.#redis.read(thread), isThere);
    const now = (this.#now = stored.now);
    if (stored.record === null) return { ...(await this.#postgres.read(thread)), now };
    // The reader may be about to tell a client that its `delete`, which it has sent again, is done.
    if (this.#tiers.interpreter.isDeleted(stored.record)) await this.#mover.copy(thread);
    return stored;
  }

  async commit(thread: string, given: Commit): Promise<CommitOutcome> {
    const erases = given.eraseFor !== undefined;
    // A `delete` that is refused because Postgres is away should leave the thread as it is.
    if (erases) await this.#postgres.ping();
    // What a run has done is stored without delay, and so is a stop or a deletion.
    const readAt = this.#now;
    const waited = erases || given.evenIfFull || given.appended !== undefined ? 0 : await this.#copier.backlog.admit();
    const commit = { ...given, hints: [...given.hints, copyHint(thread, given.revision + 1, readAt + waited)] };
    let outcome = await this.#redis.commit(thread, commit);
    if (outcome === "conflict" && commit.revision > 0) {
      if (erases) outcome = await this.#mover.eraseAbsent(thread, commit);
      if (outcome === "conflict" && (await this.#mover.restore(thread, erases || given.evenIfFull === true)))
        outcome = await this.#redis.commit(thread, commit);
    }
    if (outcome === "conflict" || outcome === "refused") return outcome;
    if (commit.revision === 0) this.#remember(this.#checked, thread);
    if (erases) await this.#copyErased(thread, commit.revision + 1);
    return outcome;
  }

  append(thread: string, append: Append): Promise<Position | "repeated" | "refused"> {
    return this.#redis.append(thread, append);
  }

  renew(thread: string, lease: string, ms: number): Promise<boolean> {
    return this.#redis.renew(thread, lease, ms);
  }

  makeDurable(thread: string, appended?: AppendName): Promise<boolean> {
    return this.#mover.makeDurable(thread, appended);
  }

  range(thread: string, log: LogName, seq: number, limit: number): Promise<Page> {
    return this.#wherever(
      thread,
      (store) => store.range(thread, log, seq, limit),
      ({ head }) => head > 0,
    );
  }

  watch(thread: string, log: LogName, listener: (batch: Batch) => void): Promise<() => void> {
    return this.#redis.watch(thread, log, listener);
  }

  onGap(listener: () => void): void {
    this.#redis.onGap(listener);
  }

  getView(thread: string): Promise<string | null> {
    return this.#wherever(thread, (store) => store.getView(thread), Boolean);
  }

  async putView(thread: string, seq: number, view: string, retention: Retention): Promise<void> {
    const store = isThere(await this.#redis.read(thread)) ? this.#redis : this.#postgres;
    await store.putView(thread, seq, view, retention);
  }

  async documents(thread: string, names: readonly string[]): Promise<(string | null)[]> {
    if (names.length === 0) return [];
    return this.#wherever(
      thread,
      (store) => store.documents(thread, names),
      (bodies) => bodies.some(Boolean),
    );
  }

  documentNames(thread: string, prefix: string): Promise<string[]> {
    return this.#wherever(thread, (store) => store.documentNames(thread, prefix), hasAny);
  }

  notes(thread: string): Promise<string[]> {
    return this.#wherever(thread, (store) => store.notes(thread), hasAny);
  }

  async takeDue(index: DueIndex, limit: number, holdMs: number): Promise<string[]> {
    const names = await this.#redis.takeDue(index, limit, holdMs);
    if (names.length === limit) return names;
    return [...names, ...((await this.#takeFromPostgres(index, limit - names.length).catch(unlessAway)) ?? [])];
  }

  countDue(index: DueIndex, all = false): Promise<number> {
    return this.#redis.countDue(index, all);
  }

  async moveHint(hint: Hint, at: number): Promise<void> {
    await (await this.#holderOf(hint)).moveHint(hint, at);
  }

  async dropHint(hint: Hint): Promise<void> {
    await (await this.#holderOf(hint)).dropHint(hint);
  }

  enlist(directory: string, thread: string, at: number): Promise<number> {
    return this.#redis.enlist(directory, thread, at);
  }

  async listings(directory: string, after: Listing | undefined, limit: number): Promise<Listing[]> {
    const merged = () => mergedListings(this.#tiers, directory, after, limit);
    const purpose = this.#tiers.interpreter.purposeOf(directory);
    if (purpose === "list") return merged();
    const all = purpose === "sizes" && !this.#postgres.away ? await merged().catch(unlessAway) : undefined;
    return all ?? this.#redis.listings(directory, after, limit);
  }

  /** Each copy of a thread replaces its listing in Postgres. */
  unlist(directory: string, thread: string, before: number): Promise<void> {
    return this.#redis.unlist(directory, thread, before);
  }

  async *directories(): AsyncIterable<string[]> {
    yield* this.#redis.directories();
    yield* this.#postgres.directories();
  }

  signal(message: string): Promise<void> {
    return this.#redis.signal(message);
  }

  onSignal(listener: (message: string) => void): void {
    this.#redis.onSignal(listener);
  }

  announce(topic: string, message: string): Promise<void> {
    return this.#redis.announce(topic, message);
  }

  listen(topic: string, listener: (message: string) => void): Promise<() => void> {
    return this.#redis.listen(topic, listener);
  }

  async isFull(): Promise<boolean> {
    return (await this.#postgres.isFull()) || this.#redis.isFull();
  }

  /** Threads in use go on without Postgres, so a pod is ready without it. */
  ping(): Promise<void> {
    return this.#redis.ping();
  }

  onSuperseded(listener: (reason: Error) => void): void {
    void this.#superseded.then(listener);
  }

  copyLagMs(): Promise<number> {
    return this.#copier.lagMs();
  }

  async close(): Promise<void> {
    await this.#copier.close();
    await Promise.all([this.#redis.close(), this.#postgres.close()]);
  }

  /** Redis can be lost between a `delete` and its copy, and then the thread is still there. */
  async #copyErased(thread: string, revision: number): Promise<void> {
    const copied = await this.#mover.copy(thread);
    if (copied > 0 && copied < revision) throw new StoreUnavailable("Redis lost the change before Postgres had it.");
  }

  /** Asks Redis. If the reply `found` the thread, this first checks that Redis's version is not stale or deleted. */
  async #inRedis<Reply>(thread: string, ask: () => Promise<Reply>, found: (reply: Reply) => boolean): Promise<Reply> {
    const reply = await ask();
    const checked = this.#checked;
    if (!found(reply) || checked.has(thread) || this.#postgres.away) return reply;
    await this.#mover.check(thread).then(() => this.#remember(checked, thread), unlessAway);
    return ask();
  }

  /** Asks Redis first. If that `found` nothing and Redis lacks the thread, this asks Postgres. */
  async #wherever<Reply>(
    thread: string,
    ask: (store: Store) => Promise<Reply>,
    found: (reply: Reply) => boolean,
  ): Promise<Reply> {
    const redis = this.#redis;
    const reply = await this.#inRedis(thread, () => ask(redis), found);
    if (found(reply)) return reply;
    // The thread may be leaving or coming back just now. These three reach Redis together, in this order.
    const [before, again, after] = await Promise.all([redis.read(thread), ask(redis), redis.read(thread)]);
    return isThere(before) && isThere(after) ? again : ask(this.#postgres);
  }

  #remember(checked: Set<string>, thread: string): void {
    if (checked.size >= CHECKED_THREADS) checked.clear();
    checked.add(thread);
  }

  /** Postgres's hints count only for threads that Redis lacks, whether they left it or were lost with it. */
  async #takeFromPostgres(index: DueIndex, limit: number): Promise<string[]> {
    if (this.#postgres.away || performance.now() < (this.#sweeps.get(index)?.next ?? 0)) return [];
    const sweep = { next: performance.now() + POSTGRES_SWEEP_MS, taken: new Map<string, string>() };
    this.#sweeps.set(index, sweep);
    const due = await this.#postgres.threads.takeDue(index, limit, POSTGRES_HOLD_MS);
    if (due.length === limit) sweep.next = 0;
    await Promise.all(
      due.map(async ([name, thread]) => {
        if (!isThere(await this.#inRedis(thread, () => this.#redis.read(thread), isThere)))
          sweep.taken.set(name, thread);
      }),
    );
    return [...sweep.taken.keys()];
  }

  /** Once a thread is back in Redis, its hints in Postgres stay until a copy replaces them, in case Redis is lost again. */
  async #holderOf({ index, name }: Hint): Promise<Store> {
    const thread = this.#sweeps.get(index)?.taken.get(name);
    return thread === undefined || isThere(await this.#redis.read(thread)) ? this.#redis : this.#postgres;
  }
}

function isThere({ revision }: Stored): boolean {
  return revision > 0;
}

function hasAny(list: unknown[]): boolean {
  return list.length > 0;
}

function unlessAway(error: unknown): undefined {
  if (!(error instanceof StoreUnavailable)) throw error;
  return undefined;
}
