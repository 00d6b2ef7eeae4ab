import { Command, isGraphDrained, RunControl, type LangGraphRunnableConfig } from "@langchain/langgraph";
import { isFields } from "../protocol/parse.ts";
import type { Fields, Message } from "../protocol/view.ts";
import type { Graph } from "./graph.ts";
import { graphInput } from "./input.ts";
import { raisedInterrupts, staticInterrupts, type Interrupt } from "./interrupts.ts";
import { Journal } from "./journal.ts";
import { toJson } from "./json.ts";
import type { DocumentReader, Failure, Job, Log, Outcome, RunPort } from "./port.ts";
import { Saver } from "./saver.ts";
import { lending, settle } from "./settle.ts";
import type { Compiled } from "./shape.ts";
import { Shown } from "./shown.ts";
import { Translator } from "./translator.ts";

/** One pod's turn at a run: from its start, a resume or a takeover, until it pauses, ends or is handed over. */
export class Attempt {
  readonly journal: Journal;
  readonly #graph: Graph;
  readonly #job: Job;
  readonly #port: RunPort;
  readonly #saver: Saver;
  readonly #shown: Shown;
  readonly #translator: Translator;
  readonly #control = new RunControl();
  readonly #config: LangGraphRunnableConfig;
  #values: Fields;
  #opened: Promise<Compiled> | undefined;

  constructor(graph: Graph, job: Job, port: RunPort, log: Log) {
    this.#graph = graph;
    this.#job = job;
    this.#port = port;
    this.#values = job.values;
    const journal = (this.journal = new Journal(job.notes, (note) => port.note(note)));
    this.#saver = new Saver(port, journal);
    const shown = (this.#shown = new Shown(job, port, journal, this.#saver));
    this.#translator = new Translator({ rules: graph.rules, port, journal, shown, log }, graph.shape.staticInterrupts);
    const ids = { thread_id: job.threadId, run_id: job.runId, graph_id: graph.name };
    const user = job.user && {
      langgraph_auth_user: job.user,
      langgraph_auth_user_id: job.user.identity,
      langgraph_auth_permissions: job.user.permissions,
    };
    this.#config = {
      configurable: { ...job.context, ...ids, ...user },
      metadata: ids,
      writer: this.#translator.write,
      ...(job.context && { context: job.context }),
      ...(graph.store && { store: graph.store }),
    };
  }

  /** The root checkpoint that the run has reached. */
  get head(): string | undefined {
    return this.#saver.head("");
  }

  /** Never rejects. On abort it resolves at once, whatever the graph's own code goes on doing. */
  async run(signal: AbortSignal): Promise<Outcome> {
    let onAbort = () => {};
    const aborted = new Promise<Outcome>((resolve) => {
      onAbort = () => {
        this.#translator.close();
        void this.#saver.close();
        resolve({ status: "aborted" });
      };
    });
    // Added before the graph's own listeners, so that nothing which the abort causes is heard.
    signal.addEventListener("abort", onAbort);
    if (signal.aborted) onAbort();
    const outcome = await Promise.race([aborted, this.#execute(signal).catch(failure)]);
    signal.removeEventListener("abort", onAbort);
    this.#translator.close();
    await this.#saver.close();
    return outcome;
  }

  /** Ends the attempt at the next step boundary. */
  drain(): void {
    this.#control.requestDrain();
  }

  /** Returns the checkpoint that the next run starts from. */
  async settle(messages: Message[]): Promise<string | undefined> {
    const graph = await this.#open();
    // An entrypoint saves nothing until it returns.
    if (this.#graph.shape.functional) return this.#job.start[0]?.checkpoint;
    const { head, values } = await settle({
      graph,
      job: this.#job,
      port: this.#port,
      journal: this.journal,
      saver: this.#saver,
      messages,
    });
    this.#showValues(values);
    return head;
  }

  #open(): Promise<Compiled> {
    this.#opened ??= this.#saver.startAt(this.#job.start).then(() => this.#graph.compiled(this.#config));
    return this.#opened;
  }

  async #execute(signal: AbortSignal): Promise<Outcome> {
    const graph = await this.#open();
    const { input, runId } = this.#job;
    const fresh = input !== null && !this.journal.heads.has("");
    const scheduled = fresh ? [] : await this.#scheduled();
    const gone = scheduled.find(({ ns, node }) => ns === "" && !(node in graph.nodes));
    if (gone) return nodeGone(gone.node);
    // Going on without input runs straight through a static interrupt.
    const unanswered = fresh ? [] : await this.#unansweredStatic(graph);
    const answers = fresh ? undefined : await this.#answers();
    signal.throwIfAborted();
    if (unanswered.length > 0 && !answers) return this.#pause(unanswered);
    this.#shown.discardUnfinished();

    const chunks = await graph.stream(
      fresh ? graphInput(runId, input) : answers ? new Command({ resume: answers }) : null,
      {
        ...this.#config,
        configurable: { ...this.#config.configurable, ...this.#lent.configurable, __pregel_durability: "sync" },
        durability: "sync",
        // With a writer of our own, the custom mode yields nothing.
        streamMode: this.#graph.shown.length > 0 ? "values" : "custom",
        callbacks: [this.#translator],
        control: this.#control,
        signal,
      },
    );
    for await (const values of chunks) if (!signal.aborted && isFields(values)) this.#showValues(values);

    const waiting = [...(await raisedInterrupts(this.journal, this.#saver)), ...(await this.#unansweredStatic(graph))];
    signal.throwIfAborted();
    if (waiting.length > 0) return this.#pause(waiting);
    // A subgraph whose next node is gone ends at once, as if it had succeeded.
    const skipped = scheduled.find(
      ({ ns, checkpoint }) => this.#saver.head(ns) === checkpoint && !this.#translator.ranIn(ns),
    );
    return skipped ? nodeGone(skipped.node) : { status: "completed", usage: this.journal.usage };
  }

  get #lent(): LangGraphRunnableConfig {
    return lending(this.#job.threadId, this.#saver);
  }

  /** The nodes that the heads of unfinished graphs have scheduled. */
  async #scheduled(): Promise<{ ns: string; checkpoint: string; node: string }[]> {
    const { checkpoints, heads } = this.#saver;
    const scheduled = [];
    for (const [ns, checkpoint] of heads) {
      const around = ns.split("|").map((part) => part.split(":")[1] ?? "");
      if (ns !== "" && (!ns.includes(":") || around.some((task) => this.journal.finished(task)))) continue;
      const { values } = (await checkpoints.get(checkpoint))!;
      const sends = values.__pregel_tasks ? [await checkpoints.values.unpack(values.__pregel_tasks)].flat(2) : [];
      const nodes = [
        ...Object.keys(values).flatMap((channel) => /^branch:to:(.*)/.exec(channel)?.[1] ?? []),
        ...sends.map((send) => (send as { node: string }).node),
      ];
      scheduled.push(...nodes.map((node) => ({ ns, checkpoint, node })));
    }
    return scheduled;
  }

  #approvalFor(interrupt: Interrupt): Message | undefined {
    return this.#job.messages.findLast((message) => this.journal.messages.get(message.id)?.interrupt === interrupt.id);
  }

  /** An answer that was already used would answer its node's next interrupt, so only waiting ones are sent. */
  async #answers(): Promise<Fields | undefined> {
    const answered = (await raisedInterrupts(this.journal, this.#saver)).flatMap((interrupt) => {
      const approval = this.#approvalFor(interrupt);
      return approval?.kind === "approval" && approval.status === "answered"
        ? [[interrupt.id, approval.answer] as const]
        : [];
    });
    return answered.length > 0 ? Object.fromEntries(answered) : undefined;
  }

  async #unansweredStatic(graph: Compiled): Promise<Interrupt[]> {
    if (!this.#graph.shape.staticInterrupts) return [];
    return (await staticInterrupts(graph, this.#lent, this.journal)).filter(
      (interrupt) => !this.#approvalFor(interrupt),
    );
  }

  #pause(interrupts: Interrupt[]): Outcome {
    const approvals = interrupts.map(({ id, steps, value, ...rest }) => {
      const { message_id, alternatives } = this.#shown.open({ steps, interrupt: id });
      return { ...rest, approval_id: message_id, value: toJson(value), alternatives };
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

/** A graph's whole state at a checkpoint. */
export async function stateAt(
  graph: Graph,
  threadId: string,
  checkpoint: string | null,
  reader: DocumentReader,
): Promise<Fields> {
  const port = { ...reader, put() {}, async stored() {} };
  const saver = await new Saver(port, new Journal([])).startAt(checkpoint ? [{ ns: "", checkpoint }] : []);
  const compiled = await graph.compiled({ configurable: { thread_id: threadId, graph_id: graph.name } });
  const values: unknown = (await compiled.getState(lending(threadId, saver))).values;
  return isFields(values) ? values : {};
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

function failure(cause: unknown): Outcome {
  if (isGraphDrained(cause)) return { status: "drained" };
  const looped = (cause as Error | undefined)?.name === "GraphRecursionError";
  const message = looped ? "The agent took too many steps without finishing." : "The agent ran into an error.";
  return { status: "failed", code: "graph_error", message, cause };
}
