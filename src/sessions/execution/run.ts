import type { Logger } from "pino";
import { Attempt } from "../../graphs/execution/attempt.ts";
import { Journal } from "../../graphs/execution/journal.ts";
import type { Failure, Outcome } from "../../graphs/port.ts";
import type { ThreadView } from "../../protocol/view.ts";
import { pause } from "../commands/approvals.ts";
import type { Background } from "../background.ts";
import type { Draft } from "../state/draft.ts";
import { finish, type EndingEvent } from "./finish.ts";
import { Lease, LeaseLost } from "./lease.ts";
import type { Pod } from "../pod.ts";
import { documentNames, type Active, type Occasion, type RunRequest, type ThreadRecord } from "../state/record.ts";
import { countCrashes, handOver, MAX_CRASHES_TO_SETTLE, mindsRepeats, whyNotRecover } from "./recovery.ts";
import type { Committer } from "../state/committer.ts";
import { inRunSpan, markFailed } from "../../telemetry/tracing.ts";
import { Fold, messagesOfRun } from "../delivery/fold.ts";
import { Writer } from "./writer.ts";

const EVENTS_PER_VIEW = 1000;

type AbortCause = "stop" | "timeout" | "shutdown" | "lost";

const failed = (code: string, message: string): Failure => ({ status: "failed", code, message });

/** A run for as long as this pod holds its lease. */
export class Run {
  readonly id: string;
  readonly thread: string;
  readonly #pod: Pod;
  readonly #committer: Committer;
  readonly #graph: string;
  readonly #active: Active;
  readonly #occasion: Occasion;
  readonly #log: Logger;
  readonly #lease: Lease;
  readonly #fold: Fold;
  readonly #writer: Writer;
  readonly #abort = new AbortController();
  readonly #began = performance.now();
  #abortCause: AbortCause | undefined;
  #attempt: Attempt | undefined;
  #draining = false;
  #graphStarted = false;
  #crashes = 0;

  constructor(pod: Pod, committer: Committer, background: Background, thread: string, record: ThreadRecord) {
    const active = record.active!;
    const { lease, occasion } = active.state as Extract<Active["state"], { is: "running" }>;
    this.id = active.id;
    this.#pod = pod;
    this.#committer = committer;
    this.thread = thread;
    this.#graph = record.graph;
    this.#active = active;
    this.#occasion = occasion;
    this.#log = pod.log.child({ thread_id: thread, run_id: active.id });
    this.#lease = new Lease(pod.store, thread, lease, pod.settings.leaseMs);
    this.#lease.lost.addEventListener("abort", () => this.abort("lost"));
    this.#fold = new Fold(pod.store, thread);
    let unsaved = 0;
    let silent = occasion === "start";
    if (silent) pod.metrics.queueWait.observe((record.writtenAt - active.queuedAt) / 1000);
    this.#writer = new Writer(
      pod.store,
      thread,
      active.id,
      this.#lease,
      (events, end) => {
        if (silent && events.some(({ type }) => type === "text.delta")) {
          silent = false;
          pod.metrics.firstToken.observe((end.at - record.writtenAt) / 1000);
        }
        this.#fold.add(active.id, events, end);
        if ((unsaved += events.length) < EVENTS_PER_VIEW) return;
        unsaved = 0;
        background.add("store the view", thread, this.#fold.save(pod.settings.retention));
      },
      pod.settings.limits.event_bytes,
    );
    if (active.stop) this.abort("stop");
  }

  abort(cause: AbortCause): void {
    this.#abortCause ??= cause;
    this.#abort.abort();
  }

  /** Lets the current step finish, then hands the run over. */
  drain(): void {
    this.#draining = true;
    this.#attempt?.drain();
  }

  /** Stops writing at once. Another pod goes on when the lease runs out. */
  abandon(why: string): void {
    this.#lease.lose(why);
  }

  /** Resolves when this pod is done with the run, however that came about. A `request` that is at hand saves a read. */
  work(request?: string | null): Promise<void> {
    const ids = { thread: this.thread, run: this.id, graph: this.#graph, occasion: this.#occasion };
    return inRunSpan(this.#active.trace, ids, () => this.#work(request));
  }

  async #work(request?: string | null): Promise<void> {
    const { metrics } = this.#pod;
    metrics.runs.inc({ graph: this.#graph });
    const timer = setTimeout(() => this.abort("timeout"), this.#pod.settings.limits.run_ms - this.#active.ranMs);
    this.#log.debug({ graph: this.#graph, occasion: this.#occasion }, "run claimed");
    try {
      this.#crashes = await countCrashes(this.#writer, this.#active);
      const journal = await this.#prepare(request);
      const outcome = await this.#execute(journal);
      const timedOut = outcome.status === "aborted" && this.#abortCause === "timeout";
      await this.#conclude(timedOut ? failed("timeout", "The run took too long.") : outcome, journal);
    } catch (err) {
      this.#count("lost");
      if (err instanceof LeaseLost) this.#log.warn({ cause: err.message }, "lost the run's lease");
      else this.#log.error({ err }, "gave up on the run; it will be recovered");
    } finally {
      metrics.runs.dec({ graph: this.#graph });
      clearTimeout(timer);
      this.#lease.release();
    }
  }

  async saveView(): Promise<void> {
    if (!this.#lease.lost.aborted) await this.#fold.save(this.#pod.settings.retention);
  }

  async #prepare(known?: string | null): Promise<Journal> {
    const { store, graphs } = this.#pod;
    const graph = graphs.get(this.#graph);
    const first = this.#occasion === "start";
    const [[request], notes, view] = await Promise.all([
      known ? [known] : this.#writer.documents([documentNames.request(this.id)]),
      first ? [] : this.#lease.persist(() => store.notes(this.thread)),
      first && !graph?.shown.length ? null : this.#view(),
    ]);
    if (!request) throw new LeaseLost("the thread is gone");
    if (!graph) return new Journal(notes);
    const { input, context, user } = JSON.parse(request) as RunRequest;
    const { start, fork } = this.#active.base;
    const ids = { threadId: this.thread, runId: this.id };
    const shown = { messages: messagesOfRun(view, this.id), values: view?.values ?? {} };
    const job = { ...ids, ...shown, input, context, user, start, siblings: fork?.siblings, notes };
    this.#attempt = new Attempt(graph, job, this.#writer, this.#log);
    return this.#attempt.journal;
  }

  async #execute(journal: Journal): Promise<Outcome> {
    if (this.#abortCause || this.#draining) return { status: "aborted" };
    const graph = this.#pod.graphs.get(this.#graph);
    if (!graph || !this.#attempt) return failed("graph_missing", "This agent is no longer available.");
    if (this.#occasion === "crash" || this.#occasion === "handover") {
      const [midStep] = mindsRepeats(graph) ? await this.#writer.documents([documentNames.midStep]) : [];
      const why = whyNotRecover(graph, this.#crashes, journal, midStep === this.id);
      if (why) return failed("crashed", why);
      this.#log.info({ reason: this.#occasion }, "run recovered");
      this.#pod.metrics.recoveries.inc({ reason: this.#occasion });
      this.#writer.emit({ type: "run.recovered", payload: { reason: this.#occasion } });
    }
    if (mindsRepeats(graph)) this.#writer.put(documentNames.midStep, this.id);
    // A tool with side effects waits for the store by itself.
    if (graph.rules.recovery === "fail") await this.#writer.stored();
    this.#graphStarted = true;
    return this.#attempt.run(this.#abort.signal);
  }

  async #conclude(outcome: Outcome, journal: Journal): Promise<void> {
    await this.#writer.stored();
    if (outcome.status !== "completed" && outcome.status !== "failed" && (await this.#letGo(outcome)))
      return this.#left(outcome.status === "paused" ? "paused" : "handed_over");

    let view = await this.#view();
    const checkpoint = outcome.status === "completed" ? this.#attempt?.head : await this.#settle(view);
    if (outcome.status !== "completed") {
      await this.#writer.stored();
      view = await this.#view();
    }
    const ending = endingFor(outcome);
    const status = await this.#underLease(async (draft, active) => {
      await finish(draft, active, { ending, view, journal, checkpoint: checkpoint ?? null });
      return active.stop ? "cancelled" : outcome.status;
    });
    if (outcome.status === "failed") {
      markFailed(outcome.code);
      this.#log.error({ code: outcome.code, err: outcome.cause }, "the graph failed");
    }
    this.#left(status);
  }

  #left(state: string): void {
    this.#count(state);
    this.#log.info({ state, duration_ms: Math.round(this.#ranMs) }, `run ${state.replace("_", " ")}`);
  }

  #count(state: string): void {
    this.#pod.metrics.outcomes.inc({ graph: this.#graph, state });
  }

  async #settle(view: ThreadView): Promise<string | undefined> {
    const before = this.#active.base.start[0]?.checkpoint;
    if (!this.#attempt) return before;
    try {
      if (this.#crashes > MAX_CRASHES_TO_SETTLE) throw new Error("Every pod that tried has died.");
      return await this.#attempt.settle(messagesOfRun(view, this.id));
    } catch (err) {
      this.#lease.lost.throwIfAborted();
      this.#log.error({ err }, "could not settle the run; the graph goes on from before it");
      this.#writer.emit({
        type: "error",
        payload: { code: "unsettled", message: "The agent will not remember this run." },
      });
      return before;
    }
  }

  /** Gives up the lease of a run that is not over, unless a stop has come in, which this pod must then carry out. */
  #letGo(outcome: Outcome): Promise<boolean> {
    return this.#underLease((draft, active) => {
      if (active.stop) return false;
      active.ranMs = Math.round(this.#ranMs);
      if (outcome.status !== "aborted") draft.write(documentNames.midStep, null);
      if (outcome.status === "paused") pause(draft, active, outcome.approvals);
      else handOver(draft, active, this.#graphStarted ? "handover" : this.#occasion);
      return true;
    });
  }

  #underLease<Result>(handler: (draft: Draft, active: Active) => Result | Promise<Result>): Promise<Result> {
    return this.#lease.persist(() =>
      this.#committer.change(this.thread, (draft) => {
        const active = draft.live?.active;
        if (active?.state.is === "running" && active.state.lease === this.#lease.token) return handler(draft, active);
        throw new LeaseLost("the thread has moved on");
      }),
    );
  }

  async #view(): Promise<ThreadView> {
    const view = await this.#lease.persist(() => this.#fold.current());
    if (!view) throw new LeaseLost("the thread is gone");
    return view;
  }

  get #ranMs(): number {
    return this.#active.ranMs + performance.now() - this.#began;
  }
}

function endingFor(outcome: Outcome): EndingEvent | undefined {
  if (outcome.status === "completed") return { type: "run.completed", payload: { usage: outcome.usage } };
  return outcome.status === "failed"
    ? { type: "run.failed", payload: { code: outcome.code, message: outcome.message } }
    : undefined;
}
