import { Command, isGraphDrained, RunControl, Send, type LangGraphRunnableConfig } from "@langchain/langgraph";
import type { Warm } from "../../content/warm.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields, Message } from "../../protocol/view.ts";
import { needsClosing } from "../history/closing.ts";
import { inputOf, settleEntrypoint } from "./entrypoint.ts";
import { FrontendTools } from "./frontend-tools.ts";
import type { Graph } from "../loading/graph.ts";
import { raisedInterrupts, refusalIn, staticInterrupt, staticInterrupts, type Interrupt } from "./interrupts.ts";
import { Journal } from "./journal.ts";
import { errorText, toJson } from "../events/json.ts";
import type { Failure, Job, Log, Outcome, RunAttempt, RunFacts, RunPort, SteerPort } from "../port.ts";
import { Checkpoints, type WarmState } from "../checkpoints/checkpoints.ts";
import { Saver } from "../checkpoints/saver.ts";
import { scheduled, type Scheduled } from "./schedule.ts";
import { settle } from "./settle.ts";
import { Steering } from "./steering.ts";
import type { Compiled } from "../internals/shape.ts";
import { Shown } from "../events/shown.ts";
import { Listener } from "../events/listener.ts";
import { hasUnpassed } from "../events/unpassed.ts";
import { Hearing } from "../../engines/js/hearing/hearing.ts";
import { plainError } from "../../engines/errors.ts";
import type { Packed } from "../checkpoints/values.ts";
import { durable, lending, readState, writingTo } from "../internals/config.ts";
import { runConfig } from "./run-config.ts";
import { Chunks } from "../events/chunks.ts";
import { graphInput } from "../input/input.ts";

/** The reason for which a graph is drained when it must take in a steer. */
const TO_STEER = "steer";

/** What a pod lends an attempt. The self-check at start-up runs without these. */
interface Lent {
  steers?: SteerPort | undefined;
  warm?: Warm<WarmState>;
}

/** One pod's turn at a run: from its start, a resume or a takeover, until it pauses, ends or is handed over. */
export class Attempt implements RunAttempt {
  readonly #journal: Journal;
  readonly #graph: Graph;
  readonly #job: Job;
  readonly #port: RunPort;
  readonly #saver: Saver;
  readonly #shown: Shown;
  readonly #listener: Listener;
  readonly #hearing: Hearing;
  readonly #frontend: FrontendTools;
  readonly #steering: Steering | undefined;
  readonly #config: LangGraphRunnableConfig;
  readonly #log: Log;
  readonly #warm: Warm<WarmState> | undefined;
  #control = new RunControl();
  #values: Fields;
  #settledHead: string | undefined;
  #opened: Promise<Compiled> | undefined;

  constructor(graph: Graph, job: Job, port: RunPort, log: Log, { steers, warm }: Lent = {}) {
    this.#graph = graph;
    this.#job = job;
    this.#port = port;
    this.#log = log;
    this.#values = job.values;
    const journal = (this.#journal = new Journal(job.notes, (note) => port.note(note)));
    this.#warm = warm;
    const kept = warm?.take(job.threadId, job.start[0]?.checkpoint);
    this.#saver = new Saver(port, journal, kept && Checkpoints.from(kept, port));
    this.#saver.checkpoints.run = job.runId;
    const shown = (this.#shown = new Shown(job, port, journal, (ns) => this.#saver.head(ns)));
    const stage = { rules: graph.rules, port, journal, shown, log };
    this.#frontend = new FrontendTools(stage, job);
    const listener = (this.#listener = new Listener(stage, {
      shown: job.messages,
      noteNodes: this.#hasBreakpoints,
      store: async (value) => value as Packed,
      load: async (packed) => packed,
      durable: () => this.#saver.caughtUp().then(() => port.durable()),
    }));
    const { values } = this.#saver.checkpoints;
    this.#hearing = new Hearing(
      { fact: (fact) => listener.hear(fact), ask: (question) => listener.answer(question) },
      {
        debug: graph.rules.debug,
        pack: (value) => values.pack(value, "write"),
        unpack: (packed) => values.unpack(packed as Packed),
      },
    );
    this.#saver.onWrites = this.#hearing.written;
    this.#config = writingTo(this.#hearing.write, runConfig(graph, job));
    const run = { threadId: job.threadId, rule: graph.rules.steering, context: this.#config.context };
    this.#steering = steers && new Steering({ ...run, port, steers, journal, saver: this.#saver });
    this.#saver.onStep = async () => {
      const due = await this.#steering?.isDue(await this.#open());
      if (due && !this.#control.drainRequested) this.#control.requestDrain(TO_STEER);
    };
  }

  get head(): string | undefined {
    return this.#settledHead ?? this.#saver.head("");
  }

  facts(): RunFacts {
    return this.#journal.facts();
  }

  async run(signal: AbortSignal): Promise<Outcome> {
    let onAbort = () => {};
    const aborted = new Promise<Outcome>((resolve) => {
      onAbort = () => {
        this.#hearing.close();
        this.#listener.close();
        void this.#saver.close();
        resolve({ status: "aborted" });
      };
    });
    // This listener comes before the graph's own, so the errors and writes that the abort causes are ignored.
    signal.addEventListener("abort", onAbort);
    if (signal.aborted) onAbort();
    const outcome = await Promise.race([
      aborted,
      this.#executeSteered(signal).catch((error) => failure(error, this.#graph)),
    ]);
    signal.removeEventListener("abort", onAbort);
    if (outcome.status === "failed") this.#listener.failed(plainError(outcome.cause));
    this.#hearing.close();
    this.#listener.close();
    await this.#saver.close();
    await this.#steering?.idle();
    const rests = outcome.status === "paused" || outcome.status === "drained";
    if (rests && this.#journal.tries.size > 0) this.#journal.add({ t: "rested" });
    if (outcome.status !== "completed") return outcome;
    // LangGraph stores a checkpoint for every input. A regenerate has no input, and may have nothing left to store.
    if (this.#job.input !== null && !this.#job.goto && !this.#journal.heads.has("")) {
      return failure(
        new Error("The graph completed without storing a checkpoint, so the thread would forget the run."),
        this.#graph,
      );
    }
    await this.#closeTurn();
    if (!signal.aborted) this.#keepWarm();
    return outcome;
  }

  drain(): void {
    this.#control.requestDrain();
  }

  async settle(messages: Message[]): Promise<string | undefined> {
    const run = { job: this.#job, port: this.#port, journal: this.#journal, saver: this.#saver, messages };
    this.#listener.withhold();
    const graph = await this.#open();
    await this.#steering?.catchUp(graph);
    const { head, values } = await (this.#graph.shape.functional ? settleEntrypoint : settle)({ ...run, graph });
    this.#showValues(values);
    return head;
  }

  /** Most threads never get a second turn, and would only push out those that do. */
  #keepWarm(): void {
    const { threadId, start } = this.#job;
    if (!this.#warm || !this.head || start.length === 0) return;
    const kept = this.#saver.checkpoints.release(this.head);
    if (kept) this.#warm.keep(threadId, this.head, kept, kept.values.size + kept.head.length);
  }

  /** A graph can complete with a history that providers refuse, such as one with a tool call that has no result. */
  async #closeTurn(): Promise<void> {
    const isOpen = this.#frontend.unread || hasUnpassed(this.#journal);
    if (!isOpen && !needsClosing(this.#journal, (id) => this.#shown.has(id))) return;
    try {
      this.#settledHead = await this.settle([]);
    } catch (err) {
      this.#log.warn({ err }, "the graph left a history that providers may refuse, and it could not be mended");
    }
  }

  #open(): Promise<Compiled> {
    this.#opened ??= this.#saver.startAt(this.#job.start).then(async () => {
      const graph = await this.#graph.compiled(this.#config);
      const { interrupt_before: interruptBefore, interrupt_after: interruptAfter } = this.#job.config ?? {};
      const stops = { ...(interruptBefore && { interruptBefore }), ...(interruptAfter && { interruptAfter }) };
      return (interruptBefore ?? interruptAfter) ? Object.assign(graph.withConfig({}), stops) : graph;
    });
    return this.#opened;
  }

  get #hasBreakpoints(): boolean {
    const { config } = this.#job;
    return this.#graph.shape.staticInterrupts || (config?.interrupt_before ?? config?.interrupt_after) !== undefined;
  }

  /** A graph can only be given a message between two calls of `stream`, so for a steer it is drained and started again. */
  async #executeSteered(signal: AbortSignal): Promise<Outcome> {
    for (;;) {
      try {
        return await this.#execute(signal);
      } catch (error) {
        if (!isGraphDrained(error) || this.#control.drainReason !== TO_STEER) throw error;
        this.#control = new RunControl();
      }
    }
  }

  async #execute(signal: AbortSignal): Promise<Outcome> {
    const graph = await this.#open();
    const begins = !this.#journal.heads.has("");
    if (begins && this.#job.goto) {
      const command = commandOf(this.#job);
      if (command) return this.#stream(graph, command, [], signal);
      // LangGraph refuses to go on from nothing.
      if (!this.#saver.head("")) return { status: "completed", usage: undefined };
    } else if (begins && this.#job.input !== null) {
      const input = await inputOf(this.#job, this.#saver.checkpoints);
      return this.#stream(graph, this.#frontend.offeredIn(input), [], signal);
    }
    const results = this.#frontend.take(this.head);
    if (this.#frontend.unread) return { status: "completed", usage: this.#journal.usage };
    if (results) {
      const state = await readState(graph, this.#job.threadId, this.#saver);
      return this.#stream(graph, this.#frontend.resultsFor(state), [], signal);
    }

    const due = await scheduled(this.#journal, this.#saver);
    const gone = due.find(({ ns }) => ns === "")?.nodes.find((node) => !(node in graph.nodes));
    if (gone) return nodeGone(gone);
    await this.#markInherited();
    const unanswered = await this.#unansweredStatic(graph);
    const answers = await this.#answers();
    signal.throwIfAborted();
    // Going on without input runs straight through a static interrupt.
    if (unanswered.length > 0 && !answers) return this.#pause(unanswered);
    return this.#stream(graph, answers ? new Command({ resume: answers }) : null, due, signal);
  }

  /** `due` is what the graph was about to do when it was last left. */
  async #stream(graph: Compiled, input: unknown, due: Scheduled[], signal: AbortSignal): Promise<Outcome> {
    signal.throwIfAborted();
    this.#shown.discardUnfinished();
    await this.#steering?.take(graph, signal);
    signal.throwIfAborted();
    try {
      const config = {
        ...durable({ ...this.#config, configurable: { ...this.#config.configurable, ...this.#lent.configurable } }),
        // Some mode is needed. Custom writes go to our own writer, so that mode yields nothing and costs least.
        streamMode: this.#graph.shown.length > 0 ? ("values" as const) : ("custom" as const),
        // A trace's id can be used once, so only the run's first call of the graph has the run's own.
        ...(this.#job.notes.length === 0 &&
          this.#job.attempt === 1 &&
          !this.#journal.heads.has("") && { runId: this.#job.runId }),
        callbacks: [this.#hearing],
        control: this.#control,
        signal,
      };
      const chunks = this.#job.config?.stream_mode
        ? new Chunks(this.#job.config, this.#port, this.#saver).stream(graph, input, config)
        : await graph.stream(input, config);
      for await (const values of chunks) if (!signal.aborted && isFields(values)) this.#showValues(values);
    } catch (error) {
      const refusal = refusalIn(error);
      if (refusal === undefined || signal.aborted) throw error;
      const message = `The answer was not accepted. ${refusal}`.trim();
      const approval_ids = (await this.#answered()).map(({ approval }) => approval.id);
      this.#port.emit({ type: "error", payload: { code: "invalid_answer", message, approval_ids } });
    }

    const waiting = [...(await raisedInterrupts(this.#journal, this.#saver)), ...(await this.#unansweredStatic(graph))];
    const left = (await scheduled(this.#journal, this.#saver)).findLast(
      ({ ns, nodes }) => ns !== "" || nodes.some((node) => node in graph.nodes),
    );
    signal.throwIfAborted();
    if (waiting.length > 0) return this.#pause(waiting);
    // A subgraph whose next node is gone ends at once, as if it had succeeded.
    const skipped = due.find(({ ns, checkpoint }) => this.#saver.head(ns) === checkpoint && !this.#listener.ranIn(ns));
    if (skipped) return nodeGone(skipped.nodes[0]!);
    // `getState` cannot see into a graph that a function invokes. If one has work left, it stopped at a static interrupt.
    if (left) return this.#pause([staticInterrupt("before", left)]);
    this.#listener.rests("completed");
    const asked = this.#frontend.ask(this.head ?? "");
    return asked.length > 0 ? this.#pause(asked) : { status: "completed", usage: this.#journal.usage };
  }

  get #lent(): LangGraphRunnableConfig {
    return lending(this.#job.threadId, this.#saver);
  }

  /**
   * When a regenerate starts inside a subgraph, that subgraph ends by returning its earlier messages too. The branch
   * already shows those, so they are marked as seen.
   */
  async #markInherited(): Promise<void> {
    for (const { checkpoint } of this.#job.start.slice(1)) {
      const messages = await this.#saver.checkpoints.messagesOfTurn(checkpoint);
      this.#journal.add({ t: "seen", keys: messages.map(({ id }) => `id ${id}`), as: null });
    }
  }

  #approvalFor(interrupt: Interrupt): Message | undefined {
    return this.#job.messages.findLast((message) => this.#journal.messages.get(message.id)?.interrupt === interrupt.id);
  }

  /** The interrupts that still wait, although they have been answered. */
  async #answered() {
    return (await raisedInterrupts(this.#journal, this.#saver)).flatMap((interrupt) => {
      const approval = this.#approvalFor(interrupt);
      return approval?.kind === "approval" && approval.status === "answered" ? [{ id: interrupt.id, approval }] : [];
    });
  }

  /** An answer that was already used would answer its node's next interrupt, so only waiting ones are sent. */
  async #answers(): Promise<Fields | undefined> {
    const answered = (await this.#answered()).map(({ id, approval }) => [id, approval.answer] as const);
    return answered.length > 0 ? Object.fromEntries(answered) : undefined;
  }

  async #unansweredStatic(graph: Compiled): Promise<Interrupt[]> {
    if (!this.#hasBreakpoints) return [];
    // A regenerate that starts inside a subgraph has already passed the static interrupts before that subgraph.
    // A run that was told to go on passes those at which it starts, too.
    const passed = this.#job.start.slice(0, this.#job.goto ? undefined : -1).map(({ checkpoint }) => checkpoint);
    return (await staticInterrupts(graph, this.#lent, this.#journal)).filter(
      (interrupt) => !this.#approvalFor(interrupt) && !passed.includes(interrupt.steps.at(-1)!.checkpoint),
    );
  }

  #pause(interrupts: Interrupt[]): Outcome {
    this.#listener.rests("paused");
    const approvals = interrupts.map((interrupt) => {
      const { id, steps, value, ...rest } = interrupt;
      const parent = this.#listener.parentOf(interrupt);
      const { message_id, alternatives } = this.#shown.open({ steps, interrupt: id, parent });
      return { ...rest, approval_id: message_id, value: toJson(value), alternatives, parent_id: parent };
    });
    return { status: "paused", approvals };
  }

  #showValues(state: Fields): void {
    const values = this.#graph.changedValues(state, this.#values);
    if (!values) return;
    this.#values = { ...this.#values, ...values };
    this.#port.emit({ type: "values.changed", payload: { values } });
  }
}

/** The command with which a run that has `goto` begins, unless it only goes on. */
function commandOf({ runId, input, goto = [] }: Job): Command | undefined {
  const update = graphInput(runId, input ?? {});
  const targets = goto.map((target) => (typeof target === "string" ? target : new Send(target.node, target.input)));
  return Object.keys(update).length + targets.length > 0 ? new Command({ update, goto: targets }) : undefined;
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
  if (isGraphDrained(cause)) return { status: "drained" };
  if (rules.open) return { status: "failed", code: "graph_error", message: errorText(cause), cause };
  const looped = (cause as Error | undefined)?.name === "GraphRecursionError";
  const message = looped ? "The agent took too many steps without finishing." : "The agent ran into an error.";
  return { status: "failed", code: "graph_error", message, cause };
}
