import { setTimeout as sleep } from "node:timers/promises";
import { copyItem, pagesOf } from "../copy-memory.ts";
import { inParallel } from "../in-parallel.ts";
import { COMMIT_MS, StoreUnavailable, type Hint } from "../store.ts";
import { Backlog } from "./backlog.ts";
import { OFFLOADS, type Mover, type Tiers } from "./mover.ts";

/** Commits that follow each other within this time are copied together. */
const TICK_MS = 400;
/** After this long, another pod may take a copy that was not finished. That keeps every copy within the promised 5 s. */
const HOLD_MS = 3000;
const BATCH = 256;
/** Threads that move at once share their statements, so a distant Postgres costs a round trip for them all. */
const AT_ONCE = 64;
/** A thread that takes longer to move goes on by itself, so that it does not hold up the copies behind it. */
const SLOW_MS = 250;
/** At most so many slow threads move at once, which bounds a pod's memory, and its work when it is Postgres that is slow. */
const SLOW_AT_ONCE = 3;
const CLAIM_MS = 5000;
const SURVEY_HOLD_MS = 30_000;
const SURVEY_MS = 300_000;

const COPIES = "copies";
const SURVEY: Hint = { index: "surveys", name: "all" };

/** Goes with each commit, so that the need to copy it is stored with it. */
export function copyHint(thread: string, revision: number, now: number): Hint & { at: number } {
  return { index: COPIES, name: `${thread} ${revision} ${now}`, at: now };
}

function readCopyHint(name: string): { name: string; thread: string; revision: number; at: number } {
  const [thread = "", revision, at] = name.split(" ");
  return { name, thread, revision: Number(revision), at: Number(at) };
}

function endsWithin(work: Promise<unknown>, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms, false);
    void work.then(() => (clearTimeout(timer), resolve(true)));
  });
}

/** The work between Redis and Postgres that no command waits for. Every pod does it; none leads. */
export class Copier {
  readonly backlog = new Backlog();
  readonly #tiers: Tiers;
  readonly #mover: Mover;
  readonly #closing = new AbortController();
  /** For each slow thread, the last of the moves that wait their turn. */
  readonly #slow = new Map<string, Promise<unknown>>();
  #loops: Promise<void>[] = [];

  constructor(tiers: Tiers, mover: Mover) {
    this.#tiers = tiers;
    this.#mover = mover;
  }

  async start(): Promise<void> {
    await this.#takeMemory();
    await this.#tiers.redis.threads.schedule(SURVEY, 0, "earlier");
    this.#loops = [
      this.#repeat(TICK_MS, () => this.#copySome()),
      this.#repeat(TICK_MS, () => this.#measureBacklog()),
      this.#repeat(TICK_MS, () => this.#offloadSome()),
      this.#repeat(TICK_MS, () => this.#survey()),
      this.#repeat(CLAIM_MS, () => this.#claimAgain()),
    ];
  }

  /** How long the oldest commit that Postgres lacks has waited. */
  async lagMs(): Promise<number> {
    const { redis } = this.#tiers;
    const [names, now] = await Promise.all([redis.threads.firstHints(COPIES, BATCH), this.#now()]);
    return Math.max(0, ...names.map((name) => now - readCopyHint(name).at));
  }

  /** The last pod to go leaves Postgres with everything. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all(this.#loops);
    this.backlog.measured(0);
    const deadline = performance.now() + HOLD_MS;
    while (performance.now() < deadline && (await this.#try(() => this.#copySome())));
    await Promise.all(this.#slow.values());
  }

  /** `work` says whether there is more to do at once. */
  async #repeat(ms: number, work: () => Promise<boolean | void>): Promise<void> {
    const { signal } = this.#closing;
    while (!signal.aborted) if (!(await this.#try(work))) await sleep(ms, undefined, { signal }).catch(() => {});
  }

  /** Both stores log their own outages, and what was left undone comes due again. */
  async #try<Result>(work: () => Promise<Result>, thread_id?: string): Promise<Result | undefined> {
    try {
      return await work();
    } catch (err) {
      if (!(err instanceof StoreUnavailable)) this.#tiers.log.warn({ err, thread_id }, "could not copy to Postgres");
      return undefined;
    }
  }

  /** Neither one thread's failure nor its size holds up the others. */
  #forEach(threads: Iterable<string>, work: (thread: string) => Promise<unknown>): Promise<void> {
    const slow = this.#slow;
    return inParallel(threads, AT_ONCE, async (thread) => {
      const move = async () => this.#tiers.postgres.away || this.#try(() => work(thread), thread);
      const moving = slow.get(thread)?.then(move) ?? move();
      if (!slow.has(thread)) {
        if (await endsWithin(moving, SLOW_MS)) return undefined;
        if (slow.size >= SLOW_AT_ONCE || slow.has(thread)) return moving;
      }
      slow.set(thread, moving);
      void moving.then(() => slow.get(thread) === moving && slow.delete(thread));
      return undefined;
    });
  }

  async #take(index: string, limit: number, holdMs: number): Promise<string[]> {
    return this.#tiers.postgres.away ? [] : this.#tiers.redis.takeDue(index, limit, holdMs);
  }

  async #copySome(): Promise<boolean> {
    const hints = (await this.#take(COPIES, BATCH, HOLD_MS)).map(readCopyHint);
    if (hints.length === 0) return false;
    const now = await this.#now();
    await this.#forEach(new Set(hints.map(({ thread }) => thread)), async (thread) => {
      const copied = await this.#mover.copy(thread);
      const done = hints.filter(
        // In a cluster a hint is written before its commit, which may never land.
        (hint) => hint.thread === thread && (hint.revision <= copied || now - hint.at > COMMIT_MS),
      );
      await Promise.all(done.map(({ name }) => this.#tiers.redis.dropHint({ index: COPIES, name })));
    });
    return hints.length === BATCH;
  }

  /** Nothing can be copied while Postgres is away, and threads in use go on without it. */
  async #measureBacklog(): Promise<void> {
    const { redis, postgres } = this.#tiers;
    this.backlog.measured(postgres.away ? 0 : await redis.threads.overdueMs(COPIES));
  }

  async #offloadSome(): Promise<boolean> {
    const threads = await this.#take(OFFLOADS, BATCH, HOLD_MS);
    await this.#forEach(threads, (thread) => this.#mover.offload(thread));
    return threads.length === BATCH;
  }

  /**
   * Copies what no hint names: all that Redis held before it had a Postgres, what pods without one wrote during that
   * deploy, and threads whose hints a cluster lost. One pod does it when any pod starts, and every few minutes.
   */
  async #survey(): Promise<void> {
    const { redis, postgres } = this.#tiers;
    if ((await this.#take(SURVEY.index, 1, SURVEY_HOLD_MS)).length === 0) return;
    await this.#takeMemory();
    for await (const threads of redis.threads.ids()) {
      await this.#forEach(threads, async (thread) => this.#closing.signal.aborted || this.#mover.copy(thread));
      if (this.#closing.signal.aborted || postgres.away) return redis.threads.schedule(SURVEY, 0, "earlier");
      await redis.threads.schedule(SURVEY, SURVEY_HOLD_MS, "later");
    }
    await redis.threads.schedule(SURVEY, SURVEY_MS, "later");
  }

  async #takeMemory(): Promise<void> {
    const { redis, postgres } = this.#tiers;
    for await (const items of pagesOf(redis.memory))
      await inParallel(items, AT_ONCE, (item) => copyItem(item, postgres.memory).then(() => redis.memory.remove(item)));
  }

  /** Redis may have been emptied. */
  async #claimAgain(): Promise<void> {
    const { redis, postgres } = this.#tiers;
    await redis.threads.claim(postgres.deployment);
    await redis.threads.schedule(SURVEY, 0, "own");
  }

  /** Redis's clock, which comes with any read. */
  async #now(): Promise<number> {
    return (await this.#tiers.redis.read("-")).now;
  }
}
