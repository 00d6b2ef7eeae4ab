import type { Logger } from "pino";
import type { Failure, Outcome, RunAttempt, ServedGraph } from "../../graphs/port.ts";
import { blaming, type Culprit } from "../../telemetry/stray-errors.ts";
import type { Fields } from "../../protocol/view.ts";
import { inRunSpan, markFailed } from "../../telemetry/tracing.ts";
import { Suspect } from "../blame/suspect.ts";
import type { Trials } from "../blame/trials.ts";
import type { Pod } from "../pod.ts";
import type { Draft } from "../state/draft.ts";
import type { Active, Occasion } from "../state/record.ts";
import { conclude } from "./conclude.ts";
import { loadJob } from "./job.ts";
import { LeaseLost } from "./lease.ts";
import { LeasedThread, type RunHost } from "./leased-thread.ts";
import { afterLoss, markMidStep, whyNotRecover } from "./recovery.ts";
import { Steers } from "./steers.ts";

type AbortCause = "stop" | "timeout" | "shutdown" | "lost" | "stray" | "full";

const failed = (code: string, message: string): Failure => ({ status: "failed", code, message });

/** A run for as long as this pod holds its lease: it loads the job, runs one attempt, and concludes. */
export class Run {
  readonly id: string;
  readonly thread: LeasedThread;
  readonly #pod: Pod;
  readonly #graph: string;
  readonly #metadata: Fields;
  readonly #active: Active;
  readonly #occasion: Occasion;
  readonly #log: Logger;
  readonly #abort = new AbortController();
  readonly #trials: Trials;
  readonly #culprit: Culprit | undefined;
  readonly #awaitLoad: () => Promise<() => void>;
  /** Aborts the wait for the run's state when this pod gives the run up. */
  readonly #leaving = new AbortController();
  #began = performance.now();
  #timeout: NodeJS.Timeout | undefined;
  #strayError: unknown;
  #graphRunning = false;
  #abortCause: AbortCause | undefined;
  #attempt: RunAttempt | undefined;
  #draining = false;
  #graphStarted = false;

  constructor(host: RunHost, claim: Draft) {
    const { pod } = host;
    const { thread, record } = claim;
    const active = record.active!;
    const { lease, occasion } = active.state as Extract<Active["state"], { is: "running" }>;
    this.id = active.id;
    this.#pod = pod;
    this.#graph = record.graph;
    this.#metadata = record.metadata;
    this.#active = active;
    this.#occasion = occasion;
    this.#log = pod.log.child({
      thread_id: thread,
      run_id: active.id,
      principal: active.by ?? record.owner,
      graph: record.graph,
    });
    this.#trials = host.trials;
    if (pod.settings.graphsHere) this.#culprit = { log: this.#log, fail: (error) => this.#fail(error) };
    let awaitsFirstToken = occasion === "start";
    if (awaitsFirstToken) pod.metrics.queueWait.observe((record.writtenAt - active.queuedAt) / 1000);
    this.thread = new LeasedThread(host, claim, { run: active.id, lease }, (events, end) => {
      if (!awaitsFirstToken || !events.some(({ type }) => type === "text.delta")) return;
      awaitsFirstToken = false;
      pod.metrics.firstToken.observe((end.at - record.writtenAt) / 1000);
    });
    this.thread.lease.lost.addEventListener("abort", () => this.abort("lost"));
    this.thread.onFull = () => this.#graphRunning && this.abort("full");
    this.#awaitLoad = () => host.loads.turnOf(record, this.#abort.signal, this.#leaving.signal);
    if (active.stop) this.abort("stop");
  }

  abort(cause: AbortCause): void {
    this.#abortCause ??= cause;
    if (cause === "stop") this.thread.writer.stopping = true;
    if (cause === "lost") this.#leaving.abort();
    // The graph's own abort listeners can throw too.
    blaming(this.#culprit, () => this.#abort.abort());
  }

  #fail(error: unknown): boolean {
    if (!this.#graphRunning || this.#abortCause) return false;
    this.#strayError = error;
    this.abort("stray");
    return true;
  }

  /** Lets the current step finish, then hands the run over. */
  drain(): void {
    this.#draining = true;
    this.#leaving.abort();
    this.#attempt?.drain();
  }

  /** Stops writing at once. Another pod goes on when the lease runs out. */
  abandon(why: string): void {
    this.thread.lease.lose(why);
  }

  /** Resolves when this pod is done with the run, however that came about. A `request` that is at hand saves a read. */
  work(request?: string | null): Promise<void> {
    const ids = { thread: this.thread.id, run: this.id, graph: this.#graph, occasion: this.#occasion };
    return inRunSpan(this.#active.trace, ids, () => this.#observed(request));
  }

  async #observed(request?: string | null): Promise<void> {
    const { metrics } = this.#pod;
    const graph = this.#graph;
    metrics.runs.inc({ graph });
    this.#log.debug({ occasion: this.#occasion }, "run claimed");
    const endLoad = await this.#awaitLoad();
    this.#began = performance.now();
    try {
      const state = await this.#work(request);
      metrics.outcomes.inc({ graph, state });
      this.#log.info({ state, duration_ms: Math.round(this.#ranMs) }, `run ${state.replace("_", " ")}`);
    } catch (err) {
      metrics.outcomes.inc({ graph, state: "lost" });
      this.abandon("the run was given up");
      if (err instanceof LeaseLost) this.#log.warn({ cause: err.message }, "lost the run's lease");
      else this.#log.error({ err }, "gave up on the run; it will be recovered");
    } finally {
      metrics.runs.dec({ graph });
      clearTimeout(this.#timeout);
      this.#attempt?.close();
      endLoad();
      this.thread.lease.release();
    }
  }

  async #work(request?: string | null): Promise<string> {
    const { graphs, settings } = this.#pod;
    const [thread, active, log] = [this.thread, this.#active, this.#log];
    const graph = graphs.find(this.#graph);
    const suspect = await Suspect.load(thread.writer, active);
    let attempt: RunAttempt;
    let outcome: Outcome;
    try {
      if (this.#occasion === "crash" && !suspect.guilty && !this.#abortCause) await this.#awaitTurn(suspect);
      this.#timeout = setTimeout(() => this.abort("timeout"), settings.limits.run_ms - active.ranMs);
      const loaded = await loadJob(thread, active, this.#occasion, graph, request);
      const job = { ...loaded, metadata: this.#metadata, attempt: active.crashes + (active.restarts ?? 0) + 1 };
      attempt = this.#attempt = graphs.attempt(
        this.#graph,
        job,
        thread.writer,
        log,
        new Steers(thread, active),
        thread.meter,
      );
      outcome = await this.#execute(graph, attempt, suspect.guilty, job.refusal);
    } finally {
      this.#trials.leave(suspect);
    }
    // A run whose engine is lost is handed over like any other, and the commit which does that claims it again.
    const crashed = outcome.status === "lost";
    if (outcome.status === "lost") outcome = afterLoss(outcome);
    if (outcome.status === "aborted" && this.#abortCause === "timeout")
      outcome = failed("timeout", "The run took too long.");
    if (outcome.status === "aborted" && this.#abortCause === "full")
      outcome = failed("limit", `The run stored too much: thread_bytes is ${settings.limits.thread_bytes}.`);
    if (this.#abortCause === "stray")
      outcome = { ...failed("graph_error", "The agent ran into an error."), cause: this.#strayError };

    const nextOccasion = crashed ? "crash" : this.#graphStarted ? "handover" : this.#occasion;
    const state = await conclude({ thread, active, attempt, outcome, nextOccasion, ranMs: this.#ranMs, suspect, log });
    if (outcome.status === "failed") {
      markFailed(outcome.code);
      log.error({ code: outcome.code, err: outcome.cause }, "the graph failed");
    }
    return state;
  }

  async #awaitTurn(suspect: Suspect): Promise<void> {
    if (suspect.crashes > 1)
      this.#log.warn({ crashes: suspect.crashes }, "the run waits to be tried apart from others");
    this.#abort.signal.addEventListener("abort", () => this.#trials.leave(suspect));
    await this.#trials.turnOf(suspect);
    this.#began = performance.now();
  }

  async #execute(
    graph: ServedGraph | undefined,
    attempt: RunAttempt,
    guilty: boolean,
    refusal: Failure | undefined,
  ): Promise<Outcome> {
    if (this.#abortCause || this.#draining) return { status: "aborted" };
    if (refusal) return refusal;
    const { writer } = this.thread;
    const reason = this.#occasion;
    if (graph && (reason === "crash" || reason === "handover")) {
      const why = await whyNotRecover(writer, graph, this.id, guilty, attempt.facts());
      if (why) return failed("crashed", why);
      this.#log.info({ reason }, "run recovered");
      this.#pod.metrics.recoveries.inc({ reason });
      writer.emit({ type: "run.recovered", payload: { reason } });
    }
    if (graph) await markMidStep(writer, graph, this.id);
    this.#graphStarted = this.#graphRunning = true;
    const outcome = await blaming(this.#culprit, () => attempt.run(this.#abort.signal));
    this.#graphRunning = false;
    return outcome;
  }

  get #ranMs(): number {
    return this.#active.ranMs + performance.now() - this.#began;
  }
}
