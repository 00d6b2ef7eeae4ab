import { messageId } from "../../protocol/ids.ts";
import type { Alternatives } from "../../protocol/view.ts";
import { userMessages } from "../input/input.ts";
import type { Journal, MessageNote } from "../journal/journal.ts";
import type { Speaker } from "../journal/notes.ts";
import type { Job, RunPort, Step } from "../port.ts";

interface Opened {
  message_id: string;
  /** The id of the first message that the same model call showed. The first message itself has none. */
  reply_id?: string;
  parent_id?: string | undefined;
  alternatives?: Alternatives;
}

/** The messages that a run has on show: it gives them their ids, notes where they were made, and takes them back. */
export class Shown {
  /** The checkpoint that the graph with this namespace stands at. */
  readonly head: (ns: string) => string | undefined;
  readonly #job: Job;
  readonly #port: RunPort;
  readonly #journal: Journal;
  readonly #ids: Set<string>;
  readonly #userMessages: number;
  readonly #firstOfReply = new Map<string, string>();
  /** The message that carries `alternatives`. */
  #opener: string | undefined;

  constructor(job: Job, port: RunPort, journal: Journal, head: (ns: string) => string | undefined) {
    this.#job = job;
    this.#port = port;
    this.#journal = journal;
    this.head = head;
    this.#ids = new Set(job.messages.map(({ id }) => id).filter((id) => journal.messages.has(id)));
    for (const id of [...this.#ids].reverse()) {
      const { reply } = journal.messages.get(id)!;
      if (reply !== undefined) this.#firstOfReply.set(reply, id);
    }
    this.#userMessages = job.input ? userMessages(job.runId, job.input).length : 0;
    this.#opener = job.input ? messageId(job.runId, 0) : job.messages.find((message) => message.alternatives)?.id;
  }

  has(id: string): boolean {
    return this.#ids.has(id);
  }

  stepsOf(task: Speaker | undefined): Step[] {
    return (task?.path ?? []).map(({ ns, id, checkpoint }) => ({
      ns,
      checkpoint: checkpoint ?? this.head(ns) ?? "",
      task: id,
    }));
  }

  /** Returns the fields that the event which opens the message needs. */
  open(note: Omit<MessageNote, "id">): Opened {
    const { runId, siblings } = this.#job;
    const id = messageId(runId, this.#userMessages + this.#journal.messages.size);
    // Settling gives the root's model every reply that is noted, so a sub-agent's is not.
    this.#journal.add({ t: "message", id, ...note, ...(note.parent && { reply: undefined }) });
    this.#ids.add(id);
    const opened: Opened = { message_id: id, parent_id: note.parent };
    if (note.reply !== undefined) {
      const first = this.#firstOfReply.get(note.reply);
      if (first && this.#ids.has(first)) opened.reply_id = first;
      else this.#firstOfReply.set(note.reply, id);
    }
    if (siblings && !this.#opener) {
      this.#opener = id;
      opened.alternatives = { index: siblings.length, ids: [...siblings, id] };
    }
    return opened;
  }

  /** Takes back the messages of unfinished tasks, which show them again when they start over. `task` limits it to one. */
  discardUnfinished(task?: { id: string }): void {
    this.discard(
      [...this.#ids].filter((id) => {
        const { steps, interrupt } = this.#journal.messages.get(id)!;
        const within = !task || steps.some((step) => step.task === task.id);
        return within && !interrupt && !steps.some((step) => this.#journal.finished(step.task));
      }),
    );
  }

  /** What happened inside a call goes with it, apart from approvals, whose answers the run still needs. */
  discard(ids: string[]): void {
    const gone = new Set(ids.filter((id) => this.#ids.delete(id)));
    if (gone.size === 0) return;
    // A call comes before all that is inside it, so one pass reaches every depth.
    for (const id of this.#ids) {
      const { parent, interrupt } = this.#journal.messages.get(id)!;
      if (parent && gone.has(parent) && !interrupt && this.#ids.delete(id)) gone.add(id);
    }
    const message_ids = [...gone];
    if (this.#opener && message_ids.includes(this.#opener)) this.#opener = undefined;
    this.#port.emit({ type: "message.discarded", payload: { message_ids } });
  }
}
