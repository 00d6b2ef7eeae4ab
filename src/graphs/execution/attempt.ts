import type { Warm } from "../../content/warm.ts";
import { EngineLost, type RunFact, type RunRequest } from "../../engines/engine.ts";
import { plainError } from "../../engines/errors.ts";
import type { Fact } from "../../engines/facts.ts";
import { errorText } from "../../engines/json.ts";
import type { WireValue } from "../../engines/values.ts";
import type { Fields, Message } from "../../protocol/view.ts";
import { Checkpoints, type WarmState } from "../checkpoints/checkpoints.ts";
import { Heads } from "../checkpoints/heads.ts";
import { againIfLost, Visitor } from "../checkpoints/visitor.ts";
import { Listener } from "../events/listener.ts";
import { Shown } from "../events/shown.ts";
import { hasUnpassed } from "../events/unpassed.ts";
import { needsClosing } from "../history/closing.ts";
import { Journal } from "../journal/journal.ts";
import type { Graph } from "../loading/graph.ts";
import type { Failure, Job, Log, MeterPort, Outcome, RunAttempt, RunFacts, RunPort, SteerPort } from "../port.ts";
import { Chunks } from "./chunks.ts";
import { inputOf, settleEntrypoint } from "./entrypoint.ts";
import { FrontendTools } from "./frontend-tools.ts";
import { raisedInterrupts, staticInterrupt, staticInterrupts, type Interrupt } from "./interrupts.ts";
import { Questions } from "./questions.ts";
import { runConfig } from "./run-config.ts";
import { scheduled, type Scheduled } from "./schedule.ts";
import { inputUpdate, loadResults, settle } from "./settle.ts";
import { Steering } from "./steering.ts";

/** What a pod lends an attempt. */
interface Lent {
  port: RunPort;
  log: Log;
  steers: SteerPort | undefined;
  meter: MeterPort | undefined;
  warm: Warm<WarmState>;
}

/** One pod's turn at a run: from its start, a resume or a takeover, until it pauses, ends or is handed over. */
export class Attempt implements RunAttempt {
  readonly #graph: Graph;
  readonly #job: Job;
  readonly #lent: Lent;
  readonly #journal: Journal;
  readonly #heads: Heads;
  readonly #shown: Shown;
  readonly #listener: Listener;
  readonly #chunks: Chunks;
  readonly #frontend: FrontendTools;
  readonly #questions: Questions;
  readonly #steering: Steering | undefined;
  /** The namespaces of the graphs that this attempt has invoked. */
  readonly #entered = new Set<string>();
  #visitor: Visitor | undefined;
  #values: Fields;
  #settledHead: string | undefined;
  /** Why the graph has been told to end before its next step. */
  #drain: "handover" | "steer" | undefined;
  #completed = false;

  constructor(graph: Graph, job: Job, lent: Lent) {
    const { port, log, steers, meter, warm } = lent;
    this.#graph = graph;
    this.#job = job;
    this.#lent = lent;
    this.#values = job.values;
    const journal = (this.#journal = new Journal(job.notes, (note) => port.note(note)));
    const checkpoints = new Checkpoints(port, job.runId, warm.take(job.threadId, job.start[0]?.checkpoint));
    const heads = (this.#heads = new Heads(checkpoints, journal));
    const shown = (this.#shown = new Shown(job, port, journal, (ns) => heads.of(ns)));
    const stage = { rules: graph.rules, port, journal, shown, log };
    this.#chunks = new Chunks(port, heads);
    this.#frontend = new FrontendTools(stage, job);
    this.#questions = new Questions(journal, job.messages, graph.fingerprint);
    this.#listener = new Listener(stage, {
      shown: job.messages,
      meter,
      noteNodes: this.#hasBreakpoints,
      store: (value) => checkpoints.values.store(value as WireValue),
      load: (packed) => checkpoints.values.load(packed),
      durable: () => heads.caughtUp().then(() => port.durable()),
    });
    this.#steering = steers && new Steering(graph, steers);
    heads.stored = () => port.stored();
    heads.drains = async (justStored) => {
      if (await this.#steering?.isDue(this.#visiting, heads, justStored)) this.#drain ??= "steer";
      return this.#drain !== undefined;
    };
  }

  get head(): string | undefined {
    return this.#settledHead ?? this.#heads.of("");
  }

  facts(): RunFacts {
    return this.#journal.facts();
  }

  async run(signal: AbortSignal): Promise<Outcome> {
    const outcome = await this.#untilEnded(signal);
    if (outcome.status === "failed") this.#listener.failed(plainError(outcome.cause));
    this.#listener.close();
    await this.#heads.close();
    await this.#steering?.idle();
    const rests = outcome.status === "paused" || outcome.status === "drained";
    if (rests && this.#journal.tries.size > 0) this.#journal.add({ t: "rested" });
    if (outcome.status !== "completed") return outcome;
    // LangGraph stores a checkpoint for every input. A regenerate has no input, and may have nothing left to store.
    if (this.#job.input !== null && !this.#job.goto && !this.#journal.heads.has("")) {
      const cause = new Error("The graph completed without storing a checkpoint, so the thread would forget the run.");
      return failure(cause, this.#graph);
    }
    await this.#closeTurn();
    this.#completed = !signal.aborted;
    return outcome;
  }

  drain(): void {
    this.#drain = "handover";
    this.#visitor?.signal("drain");
  }

  async settle(messages: Message[]): Promise<string | undefined> {
    this.#listener.withhold();
    return againIfLost(
      () => this.#settle(messages),
      () => {
        this.#visitor?.close();
        this.#visitor = undefined;
      },
    );
  }

  /** Most threads never get a second turn, and keeping their messages would only push out those that do. */
  close(): void {
    const { threadId, start } = this.#job;
    const { head } = this;
    const kept = this.#completed && head && start.length > 0 ? this.#heads.checkpoints.release(head) : undefined;
    if (kept) this.#lent.warm.keep(threadId, head!, kept, kept.values.size + kept.head.length);
    this.#visitor?.close(kept !== undefined);
  }

  /** Runs the graph until it ends, is stopped, or is refused a model call. */
  async #untilEnded(stop: AbortSignal): Promise<Outcome> {
    const ending = new AbortController();
    let end: (outcome: Outcome) => void = () => {};
    const cutShort = new Promise<Outcome>((resolve) => {
      end = (outcome) => {
        ending.abort();
        this.#listener.close();
        void this.#heads.close();
        resolve(outcome);
        this.#visitor?.signal("stop");
      };
    });
    const onStop = () => end({ status: "aborted" });
    stop.addEventListener("abort", onStop);
    if (stop.aborted) onStop();
    void this.#listener.refusal.then(end);
    try {
      return await Promise.race([cutShort, this.#execute(ending.signal).catch((error) => failure(error, this.#graph))]);
    } finally {
      stop.removeEventListener("abort", onStop);
    }
  }

  async #settle(messages: Message[]): Promise<string | undefined> {
    const [graph, job, journal] = [this.#graph, this.#job, this.#journal];
    // The run's own heads can be ahead of what was stored before it ended.
    const heads = new Heads(this.#heads.checkpoints, journal);
    const visitor = await this.#open(heads);
    await this.#steering?.catchUp(visitor, heads);
    const run = { graph, visitor, job, port: this.#lent.port, journal, heads, messages };
    const { head, values } = await (graph.shape.functional ? settleEntrypoint : settle)(run);
    this.#showValues(values);
    return head;
  }

  /** A graph can complete with a history that providers refuse, such as one with a tool call that has no result. */
  async #closeTurn(): Promise<void> {
    const isOpen = this.#frontend.unread || hasUnpassed(this.#journal);
    if (!isOpen && !needsClosing(this.#journal, (id) => this.#shown.has(id))) return;
    try {
      this.#settledHead = await this.settle([]);
    } catch (err) {
      // The run is then recovered, and its history is mended by a pod that has an engine.
      if (err instanceof EngineLost) throw err;
      this.#lent.log.warn({ err }, "the graph left a history that providers may refuse, and it could not be mended");
    }
  }

  get #visiting(): Visitor {
    if (this.#visitor) return this.#visitor;
    const [graph, { threadId: thread, user, caller }] = [this.#graph, this.#job];
    const who = { owner: user?.identity as string | undefined, caller };
    const request = { graph: graph.name, thread, purpose: "threads.create_run", ...who } as const;
    this.#visitor = new Visitor(
      graph.engine,
      { ...request, config: runConfig(graph, this.#job) },
      this.#heads.checkpoints,
    );
    if (this.#drain === "handover") this.#visitor.signal("drain");
    return this.#visitor;
  }

  async #open(heads: Heads): Promise<Visitor> {
    const visitor = this.#visiting;
    await heads.startAt(this.#job.start);
    if (this.#graph.shape.assumed) this.#graph.learn((await visitor.request(heads, "open", {})).shape);
    return visitor;
  }

  get #hasBreakpoints(): boolean {
    const { config } = this.#job;
    return this.#graph.shape.staticInterrupts || (config?.interrupt_before ?? config?.interrupt_after) !== undefined;
  }

  /** A graph can only be given a message between two of its runs, so for a steer it is drained and started again. */
  async #execute(signal: AbortSignal): Promise<Outcome> {
    signal.throwIfAborted();
    await this.#open(this.#heads);
    for (;;) {
      const outcome = await (this.#journal.heads.has("") ? this.#goOn(signal) : this.#begin(signal));
      if (outcome.status !== "drained" || this.#drain !== "steer") return outcome;
      this.#drain = undefined;
    }
  }

  async #begin(signal: AbortSignal): Promise<Outcome> {
    const [graph, job, heads] = [this.#graph, this.#job, this.#heads];
    if (job.goto) {
      const update = inputUpdate(graph, job);
      if (Object.keys(update.values).length + job.goto.length > 0)
        return this.#stream({ is: "command", update, goto: job.goto }, [], signal);
      // LangGraph refuses to go on from nothing.
      if (!heads.of("")) return { status: "completed" };
    } else if (job.input !== null) {
      const input = await inputOf({ graph, job, heads, visitor: this.#visiting });
      return this.#stream({ is: "input", update: this.#frontend.offeredIn(input) }, [], signal);
    }
    return this.#goOn(signal);
  }

  async #goOn(signal: AbortSignal): Promise<Outcome> {
    const [visitor, heads] = [this.#visiting, this.#heads];
    const results = this.#frontend.take(this.head);
    if (this.#frontend.unread) return { status: "completed" };
    if (results) {
      const history = (await visitor.request(heads, "messages", {})) ?? [];
      await loadResults({ visitor, heads }, history);
      return this.#stream({ is: "input", update: this.#frontend.resultsFor(history) }, [], signal);
    }

    const due = await scheduled(visitor, heads);
    const { rootNodes } = (await visitor.request(heads, "open", {})).shape;
    const gone = due.find(({ ns }) => ns === "")?.nodes.find((node) => !rootNodes.includes(node));
    if (gone) return nodeGone(gone);
    await this.#markInherited();
    const unanswered = await this.#unansweredStatic();
    const waiting = await raisedInterrupts(visitor, heads);
    signal.throwIfAborted();
    // Going on without input runs straight through a static interrupt.
    if (unanswered.length > 0 && this.#questions.answered(waiting).length === 0) return this.#pause(unanswered);
    return this.#stream(withAnswers(this.#questions.answersAtOnce(waiting)), due, signal);
  }

  /** `due` is what the graph was about to do when it was last left. */
  async #stream(input: RunRequest["with"], due: Scheduled[], signal: AbortSignal): Promise<Outcome> {
    const [visitor, heads] = [this.#visiting, this.#heads];
    signal.throwIfAborted();
    this.#shown.discardUnfinished();
    await this.#steering?.take(visitor, heads, signal);
    signal.throwIfAborted();
    const { ended, refusal } = await visitor.request(heads, "run", this.#requestWith(input), {
      fact: (fact) => this.#hear(fact, signal),
      ask: (question) => this.#listener.answer(question),
      entered: (ns) => this.#entered.add(ns),
    });
    signal.throwIfAborted();
    if (ended === "drained") return { status: "drained" };

    const raised = await raisedInterrupts(visitor, heads);
    if (refusal !== undefined) {
      const message = `The answer was not accepted. ${refusal}`.trim();
      const approval_ids = this.#questions.answered(raised).map(({ approval }) => approval.id);
      this.#lent.port.emit({ type: "error", payload: { code: "invalid_answer", message, approval_ids } });
    } else {
      const answers = withAnswers(this.#questions.answersAgain(raised));
      if (answers.is === "answers") return this.#stream(answers, due, signal);
    }
    const waiting = [...raised, ...(await this.#unansweredStatic())];
    const left = (await scheduled(visitor, heads)).at(-1);
    signal.throwIfAborted();
    if (waiting.length > 0) return this.#pause(waiting);
    // A subgraph whose next node is gone ends at once, as if it had succeeded. A subgraph that was not invoked at all
    // belongs to a tool call that was not made again.
    const skipped = due.find(
      ({ ns, checkpoint }) => this.#entered.has(ns) && heads.of(ns) === checkpoint && !this.#listener.ranIn(ns),
    );
    if (skipped) return nodeGone(skipped.nodes[0]!);
    // `getState` cannot see into a graph that a function invokes. If one has work left, it stopped at a static interrupt.
    if (left && (left.ns !== "" || (await this.#hasAny(left.nodes))))
      return this.#pause([staticInterrupt("before", left)]);
    this.#listener.rests("completed");
    const asked = this.#frontend.ask(this.head ?? "");
    return asked.length > 0 ? this.#pause(asked) : { status: "completed" };
  }

  async #hasAny(nodes: string[]): Promise<boolean> {
    const { shape } = await this.#visiting.request(this.#heads, "open", {});
    return nodes.some((node) => shape.rootNodes.includes(node));
  }

  #requestWith(input: RunRequest["with"]): RunRequest {
    const {
      runId,
      notes,
      attempt,
      config: { stream_mode: modes, stream_subgraphs: subgraphs = false } = {},
    } = this.#job;
    // A trace's id can be used once, so only the run's first call of the graph has the run's own.
    const first = notes.length === 0 && attempt === 1 && !this.#journal.heads.has("");
    return {
      with: input,
      // A chunk waits for its checkpoint. If the graph did not, its first tokens could overtake the chunk.
      fresh: input.is === "input" && !modes && !this.#journal.heads.has(""),
      traceId: first ? runId : undefined,
      watch: this.#graph.shown,
      stream: modes && { modes, subgraphs },
      debug: this.#graph.rules.debug,
      permits: this.#lent.meter?.budgeted,
      alwaysStream: this.#graph.rules.hold === false,
    };
  }

  #hear(fact: Fact | RunFact, signal: AbortSignal): void {
    if (fact.t === "values") return signal.aborted ? undefined : this.#showValues(fact.values);
    if (fact.t !== "stream") return this.#listener.hear(fact);
    const holds = this.#listener.holds || this.#job.holds;
    if (!holds || fact.data === undefined) this.#chunks.add(fact, signal);
  }

  /**
   * When a regenerate starts inside a subgraph, that subgraph ends by returning its earlier messages too. The branch
   * already shows those, so they are marked as seen.
   */
  async #markInherited(): Promise<void> {
    for (const { checkpoint } of this.#job.start.slice(1)) {
      const messages = await this.#visiting.messagesOfTurn(checkpoint);
      this.#journal.add({ t: "seen", keys: messages.map(({ id }) => `id ${id}`), as: null });
    }
  }

  async #unansweredStatic(): Promise<Interrupt[]> {
    if (!this.#hasBreakpoints) return [];
    // A regenerate that starts inside a subgraph has already passed the static interrupts before that subgraph.
    // A run with a `goto` also passes the static interrupts at the checkpoint where it starts.
    const passed = this.#job.start.slice(0, this.#job.goto ? undefined : -1).map(({ checkpoint }) => checkpoint);
    return (await staticInterrupts(this.#visiting, this.#heads)).filter(
      (interrupt) => !this.#questions.approvalFor(interrupt) && !passed.includes(interrupt.steps.at(-1)!.checkpoint),
    );
  }

  #pause(interrupts: Interrupt[]): Outcome {
    this.#listener.rests("paused");
    const approvals = interrupts.map((interrupt) => {
      const { id, steps, ...rest } = interrupt;
      const parent = this.#listener.parentOf(interrupt);
      const { value, asked } = this.#questions.ask(interrupt);
      const { message_id, alternatives } = this.#shown.open({ steps, interrupt: id, parent, asked });
      return { ...rest, approval_id: message_id, value, alternatives, parent_id: parent };
    });
    return { status: "paused", approvals };
  }

  #showValues(shown: Fields): void {
    const changed = Object.entries(shown).filter(
      ([field, value]) => JSON.stringify(value) !== JSON.stringify(this.#values[field]),
    );
    if (changed.length === 0) return;
    const values = Object.fromEntries(changed);
    this.#values = { ...this.#values, ...values };
    this.#lent.port.emit({ type: "values.changed", payload: { values } });
  }
}

function withAnswers(answers: Fields): RunRequest["with"] {
  return Object.keys(answers).length > 0 ? { is: "answers", answers } : { is: "nothing" };
}

function nodeGone(node: string): Failure {
  const cause = new Error(`The graph no longer has the node "${node}".`);
  return {
    status: "failed",
    code: "graph_changed",
    message: "The agent was updated and cannot go on with this run.",
    cause,
  };
}

function failure(cause: unknown, { rules }: Graph): Outcome {
  if (cause instanceof EngineLost) return { status: "lost", guilty: cause.guilty, cause };
  const name = cause instanceof Error ? cause.name : undefined;
  if (rules.open) return { status: "failed", code: "graph_error", message: errorText(cause), name, cause };
  const message =
    name === "GraphRecursionError"
      ? "The agent took too many steps without finishing."
      : "The agent ran into an error.";
  return { status: "failed", code: "graph_error", message, cause };
}
