import { Mutex } from "../../async/mutex.ts";
import { SENDS } from "../../engines/channels.ts";
import type { PlainMessage } from "../../engines/messages.ts";
import { messageId } from "../../protocol/ids.ts";
import { Heads } from "../checkpoints/heads.ts";
import type { Visitor } from "../checkpoints/visitor.ts";
import { openCalls } from "../events/content.ts";
import { graphInput } from "../input/graph-input.ts";
import type { Graph } from "../loading/graph.ts";
import { firstHook, takesSteersBefore } from "../loading/steerable.ts";
import type { SteerPort } from "../port.ts";

/**
 * Adds steers to a run's history, between a round of tool results and the model call that reads them. It takes two
 * writes. A commit moves the steer from the queue into the transcript. Then the run's head moves to a checkpoint that
 * has the message, together with a note that says so. Whoever goes on with the run or settles it makes up for a second
 * write that is missing, so the model gets each steer of the transcript once.
 */
export class Steering {
  readonly #graph: Graph;
  readonly #steers: SteerPort;
  readonly #order = new Mutex();

  constructor(graph: Graph, steers: SteerPort) {
    this.#graph = graph;
    this.#steers = steers;
  }

  /** Whether a steer waits, and the root graph stands where it can take one. */
  async isDue(visitor: Visitor, heads: Heads, justStored = false): Promise<boolean> {
    if (!(await this.#modelIsNext(visitor, heads)) || !(await this.#steers.waits(justStored))) return false;
    const turn = await visitor.messagesOfTurn(heads.of("")!);
    return turn.at(-1)?.type === "tool" && openCalls(turn).size === 0 && !(await stepHasBegun(heads));
  }

  /** Takes the steers that are due, and delivers them. The graph must not be running. */
  take(visitor: Visitor, heads: Heads, signal: AbortSignal): Promise<void> {
    return this.#order.take(async () => {
      // A hook that checks a user's message looks only at the last one, so each steer must come to it alone.
      const most = firstHook(this.#graph.shape) ? 1 : Infinity;
      if ((await this.isDue(visitor, heads)) && !signal.aborted) await this.#steers.take(most);
      if (!signal.aborted) await this.#deliver(visitor, heads);
    });
  }

  /** Delivers the steers that are in the transcript and not yet in the graph's state. */
  catchUp(visitor: Visitor, heads: Heads): Promise<void> {
    return this.#order.take(() => this.#deliver(visitor, heads));
  }

  /** Resolves when no write of a steer is under way. */
  idle(): Promise<void> {
    return this.#order.take(async () => {});
  }

  /**
   * Any other node that follows the tools may expect the last message to be their result. An agent's hooks count as
   * its model's, and a steer comes before the first of them, so that a guard among them checks it.
   */
  async #modelIsNext(visitor: Visitor, heads: Heads): Promise<boolean> {
    const { askers } = heads.journal;
    if (askers.size === 0) return false;
    const hook = firstHook(this.#graph.shape);
    const { nodes } = await visitor.next(heads.of("")!);
    const next = nodes.find((node) => (hook ? node === hook : askers.has(node))) ?? (await this.#jump(visitor, heads));
    return next !== undefined && takesSteersBefore(this.#graph, next);
  }

  /**
   * After a rejected call, an agent goes back to its model with a `Send`, which holds its own copy of the messages.
   * This is the node to go to in its place, if the graph stands there.
   */
  async #jump(visitor: Visitor, heads: Heads): Promise<string | undefined> {
    const { shape } = this.#graph;
    const { sends } = await visitor.next(heads.of("")!);
    return sends.length === 1 && sends[0] === shape.modelNode ? (firstHook(shape) ?? shape.modelNode) : undefined;
  }

  async #deliver(visitor: Visitor, heads: Heads): Promise<void> {
    const { journal } = heads;
    const { rules, engine } = this.#graph;
    const taken = await this.#steers.taken([...journal.steers.keys()]);
    if (taken.length === 0) return;
    const goto = await this.#jump(visitor, heads);
    let head = heads.of("")!;
    if (typeof rules.steering === "object") {
      head = await after(
        visitor,
        head,
        [{ type: "ai", id: `${taken[0]!.id}.note`, content: rules.steering.note }],
        goto,
      );
    }
    const notes = [];
    for (const { id, input } of taken) {
      const messages = graphInput(id, input, engine.language).messages!;
      notes.push({ t: "steer", id, messages: messages.map((_, index) => messageId(id, index)), after: head } as const);
      head = await after(visitor, head, messages, goto);
    }
    for (const note of notes) journal.add(note);
    journal.add({ t: "head", ns: "", checkpoint: head });
    await heads.startAt([]);
  }
}

/** A step that has stored something, as before a pause or a crash, would lose that if the head moved. */
async function stepHasBegun(heads: Heads): Promise<boolean> {
  const head = heads.of("")!;
  if (heads.journal.writesAt(head).length > 0) return true;
  const all = await Promise.all([...heads.all.values()].map((id) => heads.checkpoints.get(id)));
  return all.some((stored) => stored?.metadata.parents[""] === head);
}

/** Stores a checkpoint that is `from` with these messages added, and moves no head. `goto` takes the place of a `Send`. */
async function after(
  visitor: Visitor,
  from: string,
  messages: PlainMessage[],
  goto: string | undefined,
): Promise<string> {
  const { checkpoints } = visitor;
  const scratch = await new Heads(checkpoints).startAt([{ ns: "", checkpoint: from }]);
  await visitor.update(scratch, { as: "between", values: { messages }, node: goto });
  const made = (await checkpoints.get(scratch.of("")))!;
  if (made.checkpoint.id === from) throw new Error("LangGraph stored no checkpoint for a command's update.");
  const values = Object.fromEntries(Object.entries(made.values).filter(([channel]) => !goto || channel !== SENDS));
  // LangGraph calls it an input, which to settling means that the run's own input has not been taken in.
  checkpoints.put({ ...made, values, metadata: { ...made.metadata, source: "update" } });
  return made.checkpoint.id;
}
