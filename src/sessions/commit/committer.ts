import { setTimeout as sleep } from "node:timers/promises";
import { KeyedMutex } from "../../async/mutex.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { StoreUnavailable, type Commit, type DueIndex, type Retention } from "../../store/store.ts";
import type { Background } from "../background.ts";
import type { Pod } from "../pod.ts";
import { announceRow } from "../live-list/announcements.ts";
import { countLargeEvents } from "../quotas/log-bytes.ts";
import { Quotas } from "../quotas/quotas.ts";
import { Consultations } from "../state/consultations.ts";
import { Draft, type Threads } from "../state/draft.ts";
import { recordWebhookCalls } from "../webhooks/calls.ts";
import { advance, expire, type Claiming } from "./advance.ts";
import { dropStaleHints, signalsOf, trimLog } from "./aftermath.ts";
import { Place, type Capacity } from "./capacity.ts";
import { commitOf } from "./commit.ts";
import { enlist, unlist } from "./listings.ts";

const ATTEMPTS = 100;
/** Announcements and the removal of hints wait for up to this long. They then share a call to the store, and delay no first token. */
const GATHER_MS = 50;

/** A failover has lost what a run last appended, so the run's commit, which builds on that, was refused. */
export class AppendLost extends Error {
  override readonly name = "AppendLost";
}

/** What this pod itself must do after one of its commits. */
export interface Committed {
  /** The draft took the lease for this run, and a place in the pod's capacity with it. */
  claimed(draft: Draft): void;
  /** Hears of each commit that begins no run on this pod. */
  changed(draft: Draft): void;
  signalled(signal: string): void;
  /** The commit has put a hint that is due now into this index. */
  due(index: DueIndex): void;
}

/** Applies handlers to threads: read, decide on a draft, commit if nobody else did, or else decide again. */
export class Committer implements Threads {
  readonly quotas: Quotas;
  readonly #pod: Pod;
  readonly #capacity: Capacity;
  readonly #background: Background;
  readonly #on: Committed;
  readonly #mutex = new KeyedMutex();
  #gathering: Promise<unknown> | undefined;

  constructor(pod: Pod, capacity: Capacity, background: Background, on: Committed) {
    this.#pod = pod;
    this.#capacity = capacity;
    this.#background = background;
    this.#on = on;
    this.quotas = new Quotas(pod);
  }

  async read(thread: string): Promise<Draft> {
    const draft = await this.#draft(thread);
    this.#eraseIfExpired(draft);
    return draft;
  }

  async change<Result>(
    thread: string,
    handler: (draft: Draft) => Result | Promise<Result>,
    claiming: Claiming = {},
  ): Promise<Result> {
    const consult = new Consultations();
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      // The mutex only spares retries; the revision is what keeps pods apart.
      const done = await this.#mutex.take(thread, async (release) => {
        consult.release = release;
        return this.#attempt(await this.#draft(thread, consult), handler, claiming);
      });
      if (done) return done.result;
    }
    throw new ProtocolError("unavailable", `Thread ${thread} is changing too fast. Send the command again.`);
  }

  /** Resolves with nothing if the thread has changed since the draft was read. */
  async #attempt<Result>(
    draft: Draft,
    handler: (draft: Draft) => Result | Promise<Result>,
    { due, verdict }: Claiming,
  ): Promise<{ result: Result } | undefined> {
    const place = new Place(this.#capacity, due ? "due" : "new");
    try {
      const result = await handler(draft);
      await advance(draft, place, verdict);
      return !draft.changed || (await this.#commit(draft, place)) ? { result } : undefined;
    } catch (error) {
      if (error instanceof ProtocolError) this.#eraseIfExpired(draft);
      if (error instanceof StoreUnavailable || !(await this.#wasStale(draft))) throw error;
      return undefined;
    } finally {
      place.release();
    }
  }

  async #commit(draft: Draft, place: Place): Promise<boolean> {
    const cutBack = draft.live && countLargeEvents(draft);
    if (draft.live) await this.quotas.admit(draft);
    // Webhooks come after the quotas, as no limit may refuse a command for the webhooks that it causes.
    await recordWebhookCalls(draft);
    if (draft.live) await enlist(this.#pod.store, draft);
    const commit = commitOf(draft);
    const outcome = await this.#pod.store.commit(draft.thread, commit);
    if (outcome === "conflict") return false;
    if (outcome === "refused") throw new AppendLost("the store has lost what the run last wrote");
    if (outcome !== "repeated") draft.committed = { ...outcome, record: commit.record };

    if (draft.live && typeof draft.lease === "object") {
      place.giveToRun();
      this.#on.claimed(draft);
    } else this.#on.changed(draft);
    this.#followUp(draft, commit, cutBack);
    return true;
  }

  #followUp(draft: Draft, commit: Commit, cutBack: Retention | undefined): void {
    const [pod, { thread, now }] = [this.#pod, draft];
    for (const signal of signalsOf(draft, commit)) {
      this.#on.signalled(signal);
      this.#background.add("signal other pods", thread, pod.store.signal(signal));
    }
    for (const { index, at } of commit.hints) if (at <= now) this.#on.due(index);
    const gathered = (this.#gathering ??= sleep(GATHER_MS).then(() => (this.#gathering = undefined)));
    this.#background.add(
      "announce a change",
      thread,
      gathered.then(() => announceRow(pod.store, draft)),
    );
    const tidying = [
      gathered.then(() => dropStaleHints(pod, draft)),
      unlist(pod.store, draft),
      trimLog(pod, draft, cutBack),
      this.quotas.release(draft),
    ];
    this.#background.add("tidy up after a commit", thread, Promise.all(tidying));
  }

  async #draft(thread: string, consult?: Consultations): Promise<Draft> {
    const draft = new Draft(this.#pod, thread, await this.#pod.store.read(thread), consult);
    expire(draft);
    return draft;
  }

  /** A caller has been told that an expired thread is gone, so erase the thread even if no hint asks for that. */
  #eraseIfExpired({ thread, erases }: Draft): void {
    if (!erases) return;
    const erased = this.change(thread, () => {});
    this.#background.add("erase an expired thread", thread, erased);
  }

  /** Documents are read after the record, so a handler may have failed on a mix of two revisions. */
  async #wasStale(draft: Draft): Promise<boolean> {
    return draft.hasRead && (await this.#pod.store.read(draft.thread)).revision !== draft.stored.revision;
  }
}
