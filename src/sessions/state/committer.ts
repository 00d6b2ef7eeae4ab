import { nanoid } from "nanoid";
import { ProtocolError } from "../../protocol/errors.ts";
import { StoreUnavailable, type Commit, type DueIndex, type Retention } from "../../store/store.ts";
import { ActiveRuns, busyDirectory } from "../access/active-runs.ts";
import { StoredBytes } from "../access/stored-bytes.ts";
import type { Background } from "../background.ts";
import { LeaseLost } from "../execution/lease.ts";
import { Draft } from "./draft.ts";
import { webhookHints, DUE_INDEXES, dueTimes, hintFor, hintsOf } from "../scheduling/due.ts";
import type { Pod } from "../pod.ts";
import { listTopic, rowChanged } from "../queries/rows.ts";
import { advance, expire } from "../scheduling/claim.ts";
import { directoryOf, isBusy, liveRecord, type ThreadRecord, type Tombstone } from "./record.ts";
import type { Capacity } from "../scheduling/capacity.ts";
import { countGrowth, isStop } from "./growth.ts";
import { KeyedMutex } from "./keyed-mutex.ts";
import type { Verdict } from "../scheduling/still-valid.ts";
import { Fold } from "../delivery/fold.ts";
import { largeBytesIn, repeatedBytesIn, shortRetention } from "../delivery/large-events.ts";
import { keepWebhookCalls, recordWebhookCalls } from "../webhooks/calls.ts";

const TOMBSTONE_MS = 86_400_000;
const ATTEMPTS = 100;
/** Commands alone can grow a log, so its view is also stored after this many commits. */
const COMMITS_PER_VIEW = 100;

export interface Committed {
  /** The draft took the lease for this run, and a place in the pod's capacity with it. */
  claimed(draft: Draft): void;
  signalled(signal: string): void;
  webhookDue(index: DueIndex): void;
}

/** Applies handlers to threads: read, decide on a draft, commit if nobody else did, or else decide again. */
export class Committer {
  readonly #pod: Pod;
  readonly #capacity: Capacity;
  readonly #background: Background;
  readonly #on: Committed;
  readonly #activeRuns: ActiveRuns;
  readonly #storedBytes: StoredBytes | undefined;
  readonly #mutex = new KeyedMutex();

  constructor(pod: Pod, capacity: Capacity, background: Background, on: Committed) {
    this.#pod = pod;
    this.#capacity = capacity;
    this.#background = background;
    this.#on = on;
    this.#activeRuns = new ActiveRuns(pod.store, pod.settings.limits.active_runs);
    const { stored_bytes } = pod.settings.limits;
    if (stored_bytes !== undefined) this.#storedBytes = new StoredBytes(pod.store, stored_bytes);
  }

  /** The thread as it is now, on a draft that will not be committed. */
  async read(thread: string): Promise<Draft> {
    const draft = await this.#draft(thread);
    this.#eraseIfExpired(draft);
    return draft;
  }

  /** Whoever is told that an expired thread is gone must be able to rely on that, even if no hint announces it. */
  #eraseIfExpired({ thread, erase }: Draft): void {
    if (erase)
      this.#background.add(
        "erase an expired thread",
        thread,
        this.change(thread, () => {}),
      );
  }

  async #draft(thread: string): Promise<Draft> {
    const draft = new Draft(this.#pod, this.#capacity, thread, await this.#pod.store.read(thread));
    expire(draft);
    return draft;
  }

  change<Result>(
    thread: string,
    handler: (draft: Draft) => Result | Promise<Result>,
    verdict?: Verdict,
  ): Promise<Result> {
    // The mutex only spares retries; the revision is what keeps pods apart.
    return this.#mutex.take(thread, async () => {
      for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
        const draft = await this.#draft(thread);
        try {
          const result = await handler(draft);
          await advance(draft, verdict);
          if (!draft.changed || (await this.#commit(draft))) return result;
        } catch (error) {
          if (error instanceof ProtocolError) this.#eraseIfExpired(draft);
          if (error instanceof StoreUnavailable || !(await this.#wasStale(draft))) throw error;
        } finally {
          if (draft.reserved) this.#capacity.release();
        }
      }
      throw new ProtocolError("unavailable", `Thread ${thread} is changing too fast. Send the command again.`);
    });
  }

  /** Documents are read after the record, so a handler may have failed on a mix of two revisions. */
  async #wasStale(draft: Draft): Promise<boolean> {
    return draft.hasRead && (await this.#pod.store.read(draft.thread)).revision !== draft.stored.revision;
  }

  async #commit(draft: Draft): Promise<boolean> {
    const { store, settings } = this.#pod;
    const { thread, stored, live, lease, now } = draft;
    const before = liveRecord(stored.record);
    if (live) {
      live.writtenAt = now;
      if (!isBusy(live)) live.guest = undefined;
      else if (draft.busyFor !== live.owner) live.guest ??= draft.busyFor;
    }
    const limited = live && countGrowth(draft, before);
    const cutBack = live && countLargeEvents(draft);
    const leaseUntil = typeof lease === "object" ? now + lease.ms : stored.leaseUntil;
    // These come after the count of bytes, as no limit may refuse a command for the webhooks that it causes.
    if (before && settings.webhooks.length > 0) await recordWebhookCalls(draft, before);
    const calls = draft.webhookCalls.length > 0 ? draft.webhookCalls : undefined;
    if (calls && draft.erase) await keepWebhookCalls(draft);
    if (live) live.calls = calls;
    const record: ThreadRecord | Tombstone = live ?? { deleted: true, ...(calls && { calls, writtenAt: now }) };
    const webhooks = calls ? webhookHints(thread, stored.revision + 1, record) : [];
    const hints = live ? hintsOf(thread, stored.revision + 1, live, leaseUntil, settings) : [];
    const commit: Commit = {
      id: nanoid(12),
      revision: stored.revision,
      previous: stored.record,
      appended: draft.appended,
      record: JSON.stringify(record),
      events: draft.events,
      documents: draft.documents,
      lease,
      clearNotes: draft.clearNotes,
      eraseFor: draft.erase ? TOMBSTONE_MS : undefined,
      hints: [...hints, ...webhooks],
      evenIfFull: onlyStopsOrRemoves(draft, before),
      listed:
        live && live.activeAt !== before?.activeAt ? { directory: directoryOf(live), at: live.activeAt } : undefined,
    };
    if (limited) await this.#storedBytes?.admit(thread, live, limited.spare);
    if (draft.busyFor !== undefined) await this.#activeRuns.admit(draft.busyFor, thread, now);
    const outcome = await store.commit(thread, commit);
    if (outcome === "conflict") return false;
    if (outcome === "refused") throw new LeaseLost("the store has lost what the run last wrote");
    if (outcome !== "repeated") draft.committed = { ...outcome, record: commit.record };

    if (live && typeof lease === "object") {
      draft.reserved = false;
      this.#on.claimed(draft);
    }
    if (hints.some(({ at }) => at <= now)) draft.signals.push("due");
    this.#announce(draft, before);
    for (const { index, at } of webhooks) if (at <= now) this.#on.webhookDue(index);
    if (draft.outbox.calls.length > 0)
      for (const hint of webhookHints(thread, stored.revision, draft.outbox))
        this.#background.add("drop a hint", thread, store.dropHint(hint));
    if (before) this.#background.add("tidy up after a commit", thread, this.#tidy(draft, before, cutBack));
    return true;
  }

  /** Tells every pod of a commit that has been made. */
  #announce({ thread, live, lease, erase, signals }: Draft, before: ThreadRecord | undefined): void {
    const { store } = this.#pod;
    if (erase) signals.push(`erased ${thread}`);
    for (const signal of signals) {
      this.#on.signalled(signal);
      this.#background.add("signal other pods", thread, store.signal(signal));
    }
    // The pod that began a run may have died before it could announce that.
    if (rowChanged(before, live) || (typeof lease === "object" && lease.ifExpired))
      this.#background.add("announce a change", thread, store.announce(listTopic((live ?? before)!.owner), thread));
  }

  async #tidy(
    { thread, stored, live, now }: Draft,
    before: ThreadRecord,
    cutBack: Retention | undefined,
  ): Promise<void> {
    const { store, settings } = this.#pod;
    const hinted = DUE_INDEXES.filter((index) => dueTimes(index, before, 0, settings).length > 0);
    const moved = !live || live.archived !== before.archived;
    const uncounted = [!live && before.owner, !isBusy(live) && before.guest];
    await Promise.all([
      ...hinted.map((index) => store.dropHint(hintFor(index, thread, stored.revision, before.writtenAt))),
      moved && store.unlist(directoryOf(before), thread, live?.activeAt ?? Number.MAX_SAFE_INTEGER),
      ...uncounted.map((principal) => principal && store.unlist(busyDirectory(principal), thread, now + 1)),
      live &&
        (cutBack ?? stored.revision % COMMITS_PER_VIEW === 0) &&
        new Fold(store, thread).save(cutBack ?? settings.retention),
      this.#storedBytes?.count(thread, before, live),
    ]);
  }
}

/** Returns what the log is to be cut back to, if the draft's events make it time for that. */
function countLargeEvents({ record, events, asked, appendedBytes, settings }: Draft): Retention | undefined {
  // A client can repeat a command without end, so its events count whatever their size.
  const added = (asked ? repeatedBytesIn(events) : largeBytesIn(events)) + appendedBytes;
  if (added === 0) return undefined;
  const logged = (record.loggedBytes ?? 0) + added;
  const retention = shortRetention(logged, added, settings.retention);
  record.loggedBytes = retention ? added : logged;
  return retention;
}

/** Stopping and removing are how users make room, so even a full store must take such a draft. */
function onlyStopsOrRemoves({ events, documents, lease, asked }: Draft, before: ThreadRecord | undefined): boolean {
  if (!asked && before?.active?.stop) return true;
  if (events.length === 0) return !lease && [...documents.values()].every((body) => body === null);
  return events.every(isStop);
}
