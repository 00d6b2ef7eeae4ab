import { within } from "../../async/timeout.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Fields } from "../../protocol/view.ts";
import { StoreUnavailable } from "../../store/store.ts";
import type { Access, Guarded, Principal } from "../access/access.ts";
import { permitMetadata } from "../access/metadata.ts";
import { newRunId, queueRun, refuseIfBusy } from "../commands/queue.ts";
import { create } from "../commands/thread.ts";
import { digest } from "../digest.ts";
import type { Hooks, User } from "../hooks.ts";
import { takeIn, withFiles } from "../input/files.ts";
import type { Pod } from "../pod.ts";
import { putSchedule, removeSchedule, requestOf, type ScheduledRequest } from "../schedules/entries.ts";
import { nextTime } from "../schedules/times.ts";
import { ANSWER_MS } from "../state/consultations.ts";
import type { Draft, Threads } from "../state/draft.ts";
import type { RunRequest, Scheduled } from "../state/record.ts";
import { budgetOf, overBudget } from "../usage/budgets.ts";
import type { Ledger } from "../usage/ledger.ts";

/** A firing that comes late is not followed by the next one within this time. */
const GAP_MS = 30_000;
/** A schedule that fires once is put off by as long as it has waited already, but at least and at most by so much. */
const RETRY_MS = { least: 5000, most: 3_600_000 };

export interface FiringHost {
  pod: Pod;
  threads: Threads;
  access: Access;
  hooks: Hooks;
  ledger: Ledger;
}

/** One due time of one schedule. Any number of pods may try it, and the first commit that moves the time on wins. */
export class Firing {
  readonly #host: FiringHost;
  /** The thread as it was when the schedule was found due. */
  readonly #found: Draft;
  readonly #scheduled: Scheduled;

  constructor(host: FiringHost, found: Draft, scheduled: Scheduled) {
    this.#host = host;
    this.#found = found;
    this.#scheduled = scheduled;
  }

  /** Queues the run, skips this time or ends the schedule. It rejects only if the store is away, and is then tried again. */
  async carryOut(): Promise<void> {
    const request = await requestOf(this.#found, this.#scheduled);
    // Another pod has been quicker.
    if (!request?.schedule) return;
    try {
      await (request.schedule.new_thread ? this.#fireInNewThread(request) : this.#fire(request));
    } catch (err) {
      if (err instanceof StoreUnavailable) throw err;
      if (!(err instanceof ProtocolError)) this.#host.pod.log.error({ err, ...this.#ids }, "could not fire a schedule");
      if (refusesAccess(err)) await this.#end();
      else await this.#skip(request, err instanceof ProtocolError ? err.message : "The server ran into an error.");
    }
  }

  async #fire(request: ScheduledRequest): Promise<void> {
    const { thread, record } = this.#found;
    const principal = await this.#principal(request);
    const run = await this.#permit(principal, thread, record, request);
    await this.#commit("fired", async (draft, scheduled) => {
      const { active, queue } = draft.record;
      const waits = [...queue, active?.state.is === "paused" && active].some(
        (each) => each && each.id === scheduled.lastRun,
      );
      if (waits) throw new ProtocolError("busy", "Its last run is still waiting.");
      const { on_busy, webhook } = request.schedule;
      if (on_busy === "reject") refuseIfBusy(draft);
      const id = scheduled.repeat ? newRunId() : scheduled.id;
      // A schedule that fires once hands its document on to its run, so it is read and removed before that is written.
      await requestOf(draft, scheduled);
      moveOn(draft, { ...scheduled, lastRun: id }, request);
      draft.asker = principal;
      await queueRun(draft, run, { id, webhook }, { on_busy });
      draft.touch();
    });
  }

  /**
   * This takes two commits. The new thread's id comes from the schedule and the time, so a pod that tries again after
   * the first commit finds the thread, and makes only the second.
   */
  async #fireInNewThread(request: ScheduledRequest): Promise<void> {
    const { pod, threads, access, hooks } = this.#host;
    const { graph } = this.#found.record;
    // During a deploy this pod may lack the graph, which is no reason to end the schedule.
    if (!pod.graphs.find(graph)) throw new ProtocolError("unavailable", `The graph "${graph}" is not being served.`);
    const thread = `t${digest([this.#scheduled.id, this.#scheduled.at])}`;
    const principal = await this.#principal(request);
    access.permitGraph(principal, graph);
    const metadata = await within(ANSWER_MS, "The Auth object", access.permitCreate(principal, thread));
    const run = await this.#permit(principal, thread, { graph, owner: principal.id, metadata }, request);
    const input = await withFiles(this.#found.port, request.input);
    await threads.change(thread, async (draft) => {
      if (draft.stored.record !== null) return;
      draft.asker = principal;
      create(draft, { graph, metadata }, principal);
      if (!request.schedule.new_thread!.keep) draft.record.temporary = true;
      await permitMetadata(hooks, draft, principal.claims);
      await queueRun(draft, { ...run, input: await takeIn(draft, input) }, { webhook: request.schedule.webhook }, {});
      draft.touch();
    });
    await pod.store.makeDurable(thread);
    await this.#commit("fired", (draft, scheduled) => moveOn(draft, scheduled, request));
  }

  /** There is no token at a firing, so the user is the one that was stored, after `refreshUser` has had its say. */
  async #principal({ user: stored, borrowed }: RunRequest): Promise<Principal> {
    const { refreshUser, userFields = [] } = this.#host.hooks;
    const id = this.#scheduled.by;
    if (!stored || !refreshUser) return { id, claims: stored, user: stored };
    const fresh = await within(ANSWER_MS, "The option refreshUser", refreshUser(structuredClone(stored)));
    if (!fresh) throw new ProtocolError("forbidden", "The user is gone.");
    if (fresh.identity !== id || !Array.isArray(fresh.permissions))
      throw new Error("The option refreshUser must give a user with the same identity, and a list of permissions.");
    const permissions = fresh.permissions.filter((each) => !borrowed || stored.permissions.includes(each));
    const claims = { ...fresh, permissions };
    const kept = Object.entries(claims).filter(([field]) => field in stored || userFields.includes(field));
    return { id, claims, user: { is_authenticated: true, ...Object.fromEntries(kept) } as Fields as User };
  }

  /** Makes the checks that the user's own message would pass, and resolves with the run's request. */
  async #permit(
    principal: Principal,
    thread_id: string,
    thread: Guarded,
    scheduled: ScheduledRequest,
  ): Promise<RunRequest> {
    const { access, hooks, ledger } = this.#host;
    const { schedule, ...request } = scheduled;
    const { input, config } = request;
    const asked = { type: "enqueue", thread_id, input, config, on_busy: schedule.on_busy } as const;
    const metadata = await within(ANSWER_MS, "The check of access", access.permit(principal, asked, thread));
    const budget = schedule.budget === undefined ? await budgetOf(hooks, principal) : (schedule.budget ?? undefined);
    const refusal = budget && (await overBudget(ledger, principal.id, budget));
    if (refusal) throw refusal;
    return { ...request, user: principal.user, budget, config: metadata ? { ...config, metadata } : config };
  }

  /** A schedule that repeats goes on to its next time. One that fires once has no other, so it is tried again later. */
  #skip(request: ScheduledRequest, why: string): Promise<void> {
    return this.#commit("skipped", (draft, scheduled) => {
      const { id: schedule_id, repeat, dueSince = scheduled.at! } = scheduled;
      const message = `A scheduled run was ${repeat ? "skipped" : "put off"}. ${why}`;
      draft.emit(null, "error", { code: "schedule_skipped", message, schedule_id });
      if (repeat) return moveOn(draft, scheduled, request);
      const wait = Math.min(Math.max(draft.now - dueSince, RETRY_MS.least), RETRY_MS.most);
      putSchedule(draft, { ...scheduled, dueSince, at: draft.now + wait }, request);
    });
  }

  #end(): Promise<void> {
    return this.#commit("refused", (draft, scheduled) => {
      const message = "A schedule has ended, because whoever set it may no longer start its runs.";
      draft.emit(null, "error", { code: "schedule_refused", message, schedule_id: scheduled.id });
      removeSchedule(draft, scheduled, "refused");
    });
  }

  /** Commits what the handler does, unless the schedule has fired, changed or gone since it was found due. */
  async #commit(
    outcome: "fired" | "skipped" | "refused",
    handler: (draft: Draft, scheduled: Scheduled) => void | Promise<void>,
  ): Promise<void> {
    const { pod, threads } = this.#host;
    const { id, at, updatedAt } = this.#scheduled;
    const done = await threads.change(this.#found.thread, async (draft) => {
      const same = draft.live?.schedules?.find(
        (each) => each.id === id && each.at === at && each.updatedAt === updatedAt,
      );
      if (same) await handler(draft, same);
      return same !== undefined;
    });
    if (!done) return;
    pod.metrics.schedules.inc({ outcome });
    pod.log[outcome === "fired" ? "debug" : "warn"](this.#ids, `schedule ${outcome}`);
  }

  get #ids() {
    const { thread, record } = this.#found;
    return { thread_id: thread, schedule_id: this.#scheduled.id, principal: this.#scheduled.by, graph: record.graph };
  }
}

/** Sets the schedule to its next time, or removes it if it has none. All the times that were missed count as this one. */
function moveOn(draft: Draft, scheduled: Scheduled, request: ScheduledRequest): void {
  const at = scheduled.repeat && nextTime(scheduled.repeat, draft.now + GAP_MS);
  if (at === undefined) removeSchedule(draft, scheduled, "finished");
  else putSchedule(draft, { ...scheduled, at }, request);
}

/** An `Auth` handler's 402 or 429 says "not now", like a limit, and does not take access away. */
function refusesAccess(error: unknown): boolean {
  if (!(error instanceof ProtocolError) || error.details?.status === 402 || error.details?.status === 429) return false;
  return error.code === "forbidden" || error.code === "not_found";
}
