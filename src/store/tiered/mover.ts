import type { PostgresStore } from "../postgres/store.ts";
import type { RedisStore } from "../../redis/store.ts";
import type { Comparison } from "../../redis/threads.ts";
import { Rounds } from "../rounds.ts";
import { StoreUnavailable, type AppendName, type Commit, type CommitOutcome, type Hint, type Store } from "../store.ts";
import type { Changes, CopyMark, Interpreter, ReadPiece } from "../whole.ts";
import { PIECE_BYTES, withDocuments } from "../whole.ts";

/** Each try that fails does so because another pod's succeeded. */
const TRIES = 20;

export interface Tiers {
  redis: RedisStore;
  postgres: PostgresStore;
  interpreter: Interpreter;
  offloadAfterMs: number;
  log: { info(fields: object, message: string): void; warn(fields: object, message: string): void };
  moved: (how: "offloaded" | "restored" | "replaced") => void;
}

interface Settled {
  /** The revision that Postgres now has. */
  revision: number;
  /** The thread, if Redis still has it. */
  held?: Comparison;
  copied?: boolean;
}

/** The due index of the threads in Redis, by when each may leave. */
export const OFFLOADS = "offloads";

/**
 * Moves one thread between Redis and Postgres. Revisions cannot order the two: after a failover Redis may hold an older
 * or a deleted thread, and reuse its numbers. So a copy names its last commit, and Redis's thread counts only if it
 * has that commit too. Every step is a compare-and-set, and any number of pods may take the same one.
 */
export class Mover {
  readonly #tiers: Tiers;
  readonly #copies = new Rounds<Settled>();

  constructor(tiers: Tiers) {
    this.#tiers = tiers;
  }

  /** Removes the thread from Redis if it does not continue its copy. */
  async check(thread: string): Promise<void> {
    await this.#settle(thread, false);
  }

  /** Gives Postgres what it lacks of the thread, and resolves with the revision that it then has. */
  async copy(thread: string): Promise<number> {
    return (await this.#copy(thread)).revision;
  }

  /** Copies the thread, and says whether what Postgres then has includes the append, if one is named. */
  async makeDurable(thread: string, appended?: AppendName): Promise<boolean> {
    const { held } = await this.#copies.join(thread, () => this.#copy(thread));
    return !appended || (held?.appended.lease === appended.lease && held.appended.number >= appended.number);
  }

  /** Makes a commit that erases a thread which only Postgres has, so that only its tombstone is written to Redis. */
  async eraseAbsent(thread: string, commit: Commit): Promise<CommitOutcome> {
    const { redis, postgres, offloadAfterMs } = this.#tiers;
    const { revision, now } = await redis.read(thread);
    if (revision > 0) return "conflict";
    const [mark, { record }] = await Promise.all([postgres.threads.mark(thread), postgres.read(thread)]);
    // Only a tombstone's first version wins over a copy that it does not continue.
    if (mark?.revision !== commit.revision || mark.deleted || (commit.previous ?? record) !== record) return "conflict";
    await redis.threads.schedule(offloadOf(thread), offloadAfterMs, "later");
    return redis.commit(thread, commit, { ...mark.heads.user, missingAt: now });
  }

  /** Removes the thread from Redis, if it is at rest and nothing has happened since it was last copied. */
  async offload(thread: string): Promise<void> {
    const { redis, interpreter, moved } = this.#tiers;
    const { held, copied } = await this.#settle(thread, true);
    if (held && copied) return this.#leaveLater(thread, held, copied);
    if (held && interpreter.implied(thread, held).atRest) {
      if (!(await this.#drop(thread, held))) return;
      moved("offloaded");
    }
    // The copy of a busy thread's next commit puts it in the index again.
    await redis.dropHint(offloadOf(thread));
  }

  /** Puts the thread back if Redis lacks it, and says whether it did. */
  async restore(thread: string, evenIfFull: boolean): Promise<boolean> {
    const { redis, postgres, interpreter, offloadAfterMs, moved } = this.#tiers;
    const { revision, now } = await redis.read(thread);
    const copy = revision === 0 && (await postgres.threads.read(thread, PIECE_BYTES));
    if (!copy) return false;
    await redis.threads.schedule(offloadOf(thread), offloadAfterMs, "later");
    const how = { missingAt: now, evenIfFull, read: pieceReader(postgres, thread) };
    if (!(await redis.threads.restore(thread, copy, interpreter.implied(thread, copy), how))) return false;
    moved("restored");
    // A Redis that was emptied meanwhile has forgotten that the thread came and went.
    await this.check(thread);
    return true;
  }

  async #copy(thread: string): Promise<Settled> {
    const settled = await this.#settle(thread, true);
    if (settled.held) await this.#leaveLater(thread, settled.held, settled.copied);
    return settled;
  }

  async #settle(thread: string, copying: boolean): Promise<Settled> {
    const { redis, postgres, interpreter } = this.#tiers;
    for (let tries = 0; tries < TRIES; tries++) {
      const mark = await postgres.threads.mark(thread);
      const revision = mark?.revision ?? 0;
      const held = await redis.threads.compare(thread, mark, copying ? interpreter.unchanging : undefined);
      if (!held) return { revision };
      if (!held.wins) {
        if (await this.#giveWay(thread, held, mark!)) return { revision };
        continue;
      }
      const { changes } = held;
      if (!changes || !hasNews(changes)) return { revision, held };
      const implied = interpreter.implied(thread, held);
      if (
        await postgres.threads.continue(
          thread,
          mark,
          withDocuments(changes, implied),
          implied,
          pieceReader(redis, thread),
        )
      )
        return { revision: held.revision, held, copied: true };
    }
    throw new StoreUnavailable(`Thread ${thread} is changing too fast.`);
  }

  async #giveWay(thread: string, held: Comparison, mark: CopyMark): Promise<boolean> {
    const { postgres, log, moved } = this.#tiers;
    // If another pod has copied since the mark was read, Redis may only have forgotten the mark's commit.
    if ((await postgres.threads.mark(thread))?.copies !== mark.copies || !(await this.#drop(thread, held)))
      return false;
    const fields = { thread_id: thread, revision_in_redis: held.revision, revision_in_postgres: mark.revision };
    log.warn(fields, "Redis held a version of the thread that Postgres does not have; Postgres's stays");
    moved("replaced");
    return true;
  }

  /** The indexes go first, as nothing would find their entries afterwards. Postgres has its own. */
  async #drop(thread: string, held: Comparison): Promise<boolean> {
    const { redis, interpreter } = this.#tiers;
    const { hints, listings, counted } = interpreter.implied(thread, held);
    await Promise.all([
      ...hints.map((hint) => redis.dropHint(hint)),
      ...[...listings, ...counted].map(({ directory, at }) => redis.unlist(directory, thread, at + 1)),
    ]);
    return redis.threads.drop(thread, held.commit);
  }

  #leaveLater(thread: string, { record }: Comparison, copied = false): Promise<void> {
    const { redis, interpreter, offloadAfterMs } = this.#tiers;
    // A tombstone need not wait, and while it is in Redis, reading it asks Postgres too.
    if (interpreter.isDeleted(record)) return redis.threads.schedule(offloadOf(thread), 0, "earlier");
    return redis.threads.schedule(offloadOf(thread), offloadAfterMs, copied ? "later" : "own");
  }
}

function pieceReader(store: Pick<Store, "documents">, thread: string): ReadPiece {
  return async (names) => {
    const bodies = await store.documents(thread, names);
    return bodies.includes(null) ? undefined : new Map(names.map((name, index) => [name, bodies[index]!]));
  };
}

function offloadOf(thread: string): Hint {
  return { index: OFFLOADS, name: thread };
}

function hasNews({ onlyAppended, logs, documents, deferred, notes }: Changes): boolean {
  return !onlyAppended || logs.user.length + logs.debug.length + documents.size + deferred.length + notes.length > 0;
}
