import { AIMessage, ToolMessage, type BaseMessage } from "@langchain/core/messages";
import { Command, isGraphDrained, RunControl, type LangGraphRunnableConfig, type Send } from "@langchain/langgraph";
import { messageId } from "../../protocol/ids.ts";
import { Saver } from "../checkpoints/saver.ts";
import { openCalls } from "../events/content.ts";
import { graphInput } from "../input/input.ts";
import { nodeTriggeredBy, SENDS } from "../internals/channels.ts";
import { durable, lending } from "../internals/config.ts";
import { AGENT_MODEL, runsBeforeModel } from "../internals/create-agent.ts";
import type { Compiled } from "../internals/shape.ts";
import { untraced } from "../internals/tracing.ts";
import type { GraphRules } from "../loading/rules.ts";
import type { RunPort, SteerPort } from "../port.ts";
import { Journal } from "./journal.ts";

interface Steered {
  threadId: string;
  rule: GraphRules["steering"];
  context: LangGraphRunnableConfig["context"];
  port: RunPort;
  steers: SteerPort;
  journal: Journal;
  saver: Saver;
}

/**
 * Adds steers to a run's history, between a round of tool results and the model call that reads them. It takes two
 * writes. A commit moves the steer from the queue into the transcript. Then the run's head moves to a checkpoint that
 * has the message, together with a note that says so. Whoever goes on with the run or settles it makes up for a second
 * write that is missing, so the model gets each steer of the transcript once.
 */
export class Steering {
  readonly #run: Steered;
  #work: Promise<unknown> = Promise.resolve();

  constructor(run: Steered) {
    this.#run = run;
  }

  /** Whether a steer waits, and the root graph stands where it can take one. */
  async isDue(graph: Compiled): Promise<boolean> {
    const { rule, steers, saver } = this.#run;
    if (rule === false || !(await this.#modelIsNext(graph)) || !(await steers.waits())) return false;
    const turn = await saver.checkpoints.messagesOfTurn(saver.head("")!);
    return (
      ToolMessage.isInstance(turn.at(-1)) && openCalls(turn as AIMessage[]).size === 0 && !(await this.#stepHasBegun())
    );
  }

  /** Takes the steers that are due, and delivers them. The graph must not be running. */
  take(graph: Compiled, signal: AbortSignal): Promise<void> {
    return this.#inOrder(async () => {
      if ((await this.isDue(graph)) && !signal.aborted) await this.#run.steers.take();
      if (!signal.aborted) await this.#deliver(graph);
    });
  }

  /** Delivers the steers that are in the transcript and not yet in the graph's state. */
  catchUp(graph: Compiled): Promise<void> {
    return this.#inOrder(() => this.#deliver(graph));
  }

  /** Resolves when no write of a steer is under way. */
  async idle(): Promise<void> {
    await this.#work;
  }

  #inOrder(work: () => Promise<void>): Promise<void> {
    const done = this.#work.then(work);
    this.#work = done.catch(() => {});
    return done;
  }

  /**
   * Any other node that follows the tools may expect the last message to be their result. An agent's hooks count as
   * its model's, and a steer comes before the first of them, so that a guard among them checks it.
   */
  async #modelIsNext(graph: Compiled): Promise<boolean> {
    const { journal, saver } = this.#run;
    if (journal.askers.size === 0) return false;
    const { values } = (await saver.checkpoints.get(saver.head("")))!;
    const hook = firstHook(graph);
    const next = Object.keys(values).flatMap((channel) => nodeTriggeredBy(channel) ?? []);
    return next.some((node) => (hook ? node === hook : journal.askers.has(node))) || this.#jumpsToModel();
  }

  /** After a rejected call, an agent goes back to its model with a `Send`, which holds its own copy of the messages. */
  async #jumpsToModel(): Promise<boolean> {
    const { checkpoints } = this.#run.saver;
    const packed = (await checkpoints.get(this.#run.saver.head("")))!.values[SENDS];
    const sends = packed ? ([await checkpoints.values.unpack(packed)].flat(2) as Send[]) : [];
    return sends.length === 1 && sends[0]!.node === AGENT_MODEL;
  }

  /** A step that has stored something, as before a pause or a crash, would lose that if the head moved. */
  async #stepHasBegun(): Promise<boolean> {
    const { journal, saver } = this.#run;
    const head = saver.head("")!;
    if (journal.writesAt(head).length > 0) return true;
    const heads = await Promise.all([...saver.heads.values()].map((id) => saver.checkpoints.get(id)));
    return heads.some((stored) => stored?.metadata.parents[""] === head);
  }

  async #deliver(graph: Compiled): Promise<void> {
    const { rule, steers, journal, saver } = this.#run;
    const taken = await steers.taken([...journal.steers.keys()]);
    if (taken.length === 0) return;
    const goto = (await this.#jumpsToModel()) ? (firstHook(graph) ?? AGENT_MODEL) : undefined;
    let head = saver.head("")!;
    if (typeof rule === "object") {
      head = await this.#after(graph, head, [new AIMessage({ id: `${taken[0]!.id}.note`, content: rule.note })], goto);
    }
    const notes = [];
    for (const { id, input } of taken) {
      const messages = graphInput(id, input).messages as BaseMessage[];
      notes.push({ t: "steer", id, messages: messages.map((_, index) => messageId(id, index)), after: head } as const);
      head = await this.#after(graph, head, messages, goto);
    }
    for (const note of notes) journal.add(note);
    journal.add({ t: "head", ns: "", checkpoint: head });
    await saver.startAt([]);
  }

  /**
   * Stores a checkpoint that is `from` with these messages added, and moves no head. A command puts them through the
   * graph's own reducer and leaves the next step scheduled, and a control that is already drained keeps it from running.
   * `goto` takes the place of a `Send`.
   */
  async #after(graph: Compiled, from: string, messages: BaseMessage[], goto: string | undefined): Promise<string> {
    const { threadId, context, port } = this.#run;
    const { checkpoints } = this.#run.saver;
    const saver = await new Saver(port, new Journal([]), checkpoints).startAt([{ ns: "", checkpoint: from }]);
    const control = new RunControl();
    control.requestDrain();
    const config = durable({ ...lending(threadId, saver), context, control, callbacks: untraced() });
    await graph.invoke(new Command({ update: { messages }, goto }), config).catch((error: unknown) => {
      if (!isGraphDrained(error)) throw error;
    });
    const made = (await checkpoints.get(saver.head("")))!;
    if (made.checkpoint.id === from) throw new Error("LangGraph stored no checkpoint for a command's update.");
    const values = Object.fromEntries(Object.entries(made.values).filter(([channel]) => !goto || channel !== SENDS));
    // LangGraph calls it an input, which to settling means that the run's own input has not been taken in.
    checkpoints.put({ ...made, values, metadata: { ...made.metadata, source: "update" } });
    return made.checkpoint.id;
  }
}

function firstHook(graph: Compiled): string | undefined {
  return Object.keys(graph.nodes as object).find(runsBeforeModel);
}
