import type { PlainMessage } from "../../engines/messages.ts";
import type { Packed } from "../values/values.ts";
import type { Refusal } from "../history/flaws.ts";
import { isControlChannel } from "../../engines/channels.ts";
import type { Effect, RunFacts, Step } from "../port.ts";
import type { Answer, Held, MessageNote, Note, TaskWrites, ToolCall, Try } from "./notes.ts";

export type { MessageNote, TaskWrites, ToolCall, Try };

/**
 * What a run must remember and clients do not see: its heads, its tasks' writes, and where each message was made. The
 * notes are stored with the run's events, so any pod can go on with the run or settle it.
 */
export class Journal {
  /** The checkpoint that this run has reached in each namespace. */
  readonly heads = new Map<string, string>();
  readonly messages = new Map<string, MessageNote>();
  /** The latest message of each `id` that a custom write gave itself. */
  readonly customs = new Map<string, string>();
  readonly calls = new Map<string, ToolCall>();
  /** The calls that have a result, by the id of that result in the graph's state. */
  readonly results = new Map<string, ToolCall>();
  /** By their id in the graph's state. The key `undefined` is for the newest answer, if that had no id. */
  readonly answers = new Map<string | undefined, Answer>();
  readonly held = new Map<string, Held>();
  readonly tries = new Map<string, Try>();
  /** Node names by task, kept only for graphs with static interrupts. */
  readonly nodes = new Map<string, string>();
  /** Keys of AI messages that a node may return later, with the message that shows each, or `null` if it is hidden. */
  readonly seen = new Map<string, string | null>();
  /** The root graph's nodes that have asked for tools. */
  readonly askers = new Set<string>();
  /** The steers that the graph's state has: the ids of each one's messages, and the checkpoint that it came after. */
  readonly steers = new Map<string, { messages: string[]; after: string }>();
  /** A model gave a message that a provider would refuse to be sent. */
  flawed = false;
  /** By task: why the provider refused its last model call. */
  readonly refusals = new Map<string, Refusal>();
  readonly #effects = new Map<string, Effect>();
  /** By message: the tasks around each call that would make it unsafe to run those tasks again. */
  readonly #risks = new Map<string, string[]>();
  readonly #writes = new Map<string, Map<string, TaskWrites>>();
  readonly #finished = new Set<string>();
  readonly #store: ((note: string) => void) | undefined;

  constructor(notes: string[], store?: (note: string) => void) {
    this.#store = store;
    for (const note of notes) this.#fold(JSON.parse(note) as Note);
  }

  add(note: Note): void {
    this.#store?.(JSON.stringify(note));
    this.#fold(note);
  }

  facts(): RunFacts {
    const origins = [...this.messages].map(
      ([id, { steps }]) => [id, { steps, ranAt: this.calls.get(id)?.ranAt }] as const,
    );
    const steered = [...this.steers.values()].flatMap(({ messages, after }) =>
      messages.map((id) => [id, { steps: [{ ns: "", checkpoint: after, task: "" }] as Step[] }] as const),
    );
    return {
      effects: [...this.#effects.values()],
      effectAtRisk: [...this.#risks.values()].some((tasks) => !tasks.some((task) => this.finished(task))),
      origins: Object.fromEntries([...origins, ...steered]),
    };
  }

  /**
   * Gives each long result that `history` lacks its content, which settling needs. `read` gives the messages that a tool's
   * kept result holds.
   */
  async loadResults(
    history: { id?: string | undefined }[],
    read: (kept: Packed) => Promise<PlainMessage[] | null>,
  ): Promise<void> {
    const present = new Set(history.map(({ id }) => id));
    for (const { result, nested } of this.calls.values()) {
      if (!result?.keptBy || nested || present.has(result.id)) continue;
      const messages = await read(this.tries.get(result.keptBy)!.result!);
      result.content = messages?.find(({ id }) => id === result.id)?.content ?? "";
    }
  }

  /** Whether the task's output is stored, so that it will not run again. */
  finished(task: string): boolean {
    return this.#finished.has(task);
  }

  writesAt(checkpoint: string): TaskWrites[] {
    const order = (a: string, b: string) => (a < b ? -1 : a > b ? 1 : 0);
    return [...(this.#writes.get(checkpoint)?.values() ?? [])].sort(
      (a, b) => order(a.path, b.path) || order(a.task, b.task),
    );
  }

  #fold(note: Note): void {
    switch (note.t) {
      case "head":
        this.heads.set(note.ns, note.checkpoint);
        return;
      case "writes":
        return this.#foldWrites(note);
      case "message":
        this.messages.set(note.id, note);
        if (note.custom !== undefined) this.customs.set(note.custom, note.id);
        return;
      case "call":
        this.calls.set(note.message, Object.assign(this.calls.get(note.message) ?? ({} as ToolCall), note));
        if (note.result?.id !== undefined) this.results.set(note.result.id, this.calls.get(note.message)!);
        return;
      case "answer":
        this.answers.delete(undefined);
        this.answers.set(note.id, note);
        return;
      case "held":
        if (note.state === "dropped") this.held.delete(note.key);
        else this.held.set(note.key, Object.assign(this.held.get(note.key) ?? ({} as Held), note));
        return;
      case "effect":
        this.#effects.set(note.effect.message_id, note.effect);
        this.#risks.set(note.effect.message_id, note.tasks);
        return;
      case "try": {
        const tried = Object.assign(this.tries.get(note.key) ?? ({} as Try), note);
        this.tries.set(note.key, tried);
        const underWay = tried.state === "started" || tried.state === "delegated";
        if (tried.chosen || (tried.sideEffect && underWay)) this.#risks.set(tried.message, tried.tasks);
        else this.#risks.delete(tried.message);
        return;
      }
      case "rested":
        this.#risks.clear();
        return;
      case "asker":
        this.askers.add(note.node);
        return;
      case "steer":
        this.steers.set(note.id, note);
        return;
      case "task":
        this.nodes.set(note.task, note.node);
        return;
      case "seen":
        for (const key of note.keys) this.seen.set(key, note.as);
        return;
      case "flawed":
        this.flawed = true;
        return;
      case "refused":
        if (note.refusal) this.refusals.set(note.task, note.refusal);
        else this.refusals.delete(note.task);
        return;
    }
  }

  #foldWrites({ checkpoint, task, path, writes }: TaskWrites): void {
    const tasks = this.#writes.get(checkpoint) ?? new Map<string, TaskWrites>();
    const isControl = ([channel]: [string, Packed]) => isControlChannel(channel);
    const earlier = tasks.get(task)?.writes ?? [];
    const hadOutput = !earlier.every(isControl);
    const added = hadOutput ? writes.filter(isControl) : writes;
    const kept = earlier.filter((write) => !isControl(write) || !added.some(([channel]) => channel === write[0]));
    this.#writes.set(checkpoint, tasks.set(task, { checkpoint, task, path, writes: [...kept, ...added] }));
    if (!writes.every(isControl)) this.#finished.add(task);
  }
}
