import { randomUUID } from "node:crypto";
import type { PlainMessage } from "../../engines/messages.ts";
import type { Answer, Ending, Speaker, ToolCall } from "../journal/notes.ts";
import type { Cards } from "./cards.ts";
import { shownCitations } from "./citations.ts";
import { answerOf, digest, openCalls } from "./content.ts";
import { filesIn } from "./files.ts";
import { ModelReply } from "./model-reply.ts";
import type { Stage } from "./stage.ts";
import { isWithin, speakerOf, type Task } from "./task.ts";
import type { ToolCalls } from "./tool-calls.ts";

const KEY_CHARS = 64 * 1024;

/**
 * The middleware whose calls stay on show when it takes them out of a message. CopilotKit's puts the page's calls back
 * when the agent ends. Older releases of the approval middleware drop a call that a person has just approved beside one
 * that they rejected, and that person must see it end as cancelled.
 */
const SETS_CALLS_ASIDE = /^(copilotkit|HumanInTheLoopMiddleware)/i;

/** Remembers which AI messages have been shown, so that each is shown once, and changes with the graph's own copy. */
export class Answers {
  readonly #stage: Stage;
  readonly #tools: ToolCalls;
  readonly #cards: Cards;

  constructor(stage: Stage, tools: ToolCalls, cards: Cards) {
    this.#stage = stage;
    this.#tools = tools;
    this.#cards = cards;
  }

  /** Shows a message in one piece. Messages with the same `key` are parts of one reply. */
  show(
    speaker: Speaker,
    message: PlainMessage,
    { key = randomUUID(), ending, open = openCalls([message]) }: Showing = {},
  ): void {
    const reply = new ModelReply(this.#stage, this.#tools, speaker, key);
    reply.complete(message, ending);
    reply.release(open);
    this.markSeen(speaker, message, reply, true);
    this.remember(message, reply);
  }

  /**
   * Keeps a message from being shown twice when this task, or one around it, returns it. With `copiesToo`, that also
   * holds for a message with the same text and a new id, unless a task outside the tool returns it as its own answer.
   */
  markSeen(speaker: Speaker, message: PlainMessage, reply: ModelReply | undefined, copiesToo: boolean): void {
    const around = copiesToo ? speaker.path.filter((each) => isSameNest(each, speaker)) : [];
    const keys = around.map(({ id }) => textKey(id, message));
    if (message.id) keys.push(`id ${message.id}`);
    const as = reply?.messageIds[0] ?? null;
    this.#stage.journal.add({ t: "seen", keys, as });
    if (as) this.#cards.place(message.id, as);
  }

  isSeen(task: Task, message: PlainMessage): boolean {
    return this.#isSeen(`id ${message.id}`) || this.#isSeen(textKey(task.id, message));
  }

  /** Notes that the reply shows this message of the graph's state, which later tasks may change. */
  remember(message: PlainMessage, reply: ModelReply): void {
    const { journal, shown } = this.#stage;
    const earlier = journal.answers.get(message.id);
    const parts = earlier?.key === reply.key ? earlier.messages : [];
    journal.add({
      t: "answer",
      id: message.id,
      key: reply.key,
      speaker: speakerOf(reply.speaker, shown),
      messages: [...parts, ...reply.messageIds],
      text: reply.answerId,
      digest: digestOf(message),
    });
  }

  /** The task has returned a message that may be on show already, with other text or fewer calls. */
  follow(task: Task, message: PlainMessage, replaces: boolean): void {
    const { journal, shown, port, rules } = this.#stage;
    // An id that a provider uses twice must not make one of its answers look like a change of the other.
    if (!replaces && (message.id === undefined || this.#isSeen(textKey(task.id, message)))) return;
    const answer = this.#find(task, message.id, replaces);
    if (!answer) return;
    const calls = answer.messages.flatMap((id) => (shown.has(id) && journal.calls.get(id)) || []);
    if (replaces) this.#followCalls(task, answer, calls, message);
    const text = answerOf(message);
    if (digestOf(message) === answer.digest) return;

    const texts = answer.messages.filter((id) => !journal.calls.has(id));
    const hasCalls = answer.messages.some((id) => journal.calls.has(id) && shown.has(id));
    const onlyText = texts.length === 1 && text !== "" && filesIn(message).length === 0;
    if (hasCalls && onlyText && answer.text && shown.has(answer.text)) {
      const citations = shownCitations(rules, message);
      // A new message would come after the calls, which approvals and running tools refer to.
      port.emit({ type: "text.replaced", payload: { message_id: answer.text, text, citations } });
      journal.add({ ...answer, t: "answer", id: message.id, digest: digestOf(message) });
      return this.markSeen(answer.speaker, { ...message, id: undefined }, undefined, true);
    }
    shown.discard(texts);
    this.show(answer.speaker, hasCalls ? withoutCalls(message) : message, hasCalls ? { key: answer.key } : {});
  }

  /** A call that a task takes out of its message must not be run by a page either, and one that it puts in is shown. */
  #followCalls(task: Task, answer: Answer, calls: ToolCall[], message: PlainMessage): void {
    const { journal, shown } = this.#stage;
    const asked = [...(message.tool_calls ?? []), ...(message.invalid_tool_calls ?? [])];
    const missing = calls.filter(
      (call) => !call.result && call.ranAt === undefined && !asked.some(({ id }) => id === call.id),
    );
    if (SETS_CALLS_ASIDE.test(task.name))
      for (const call of missing) journal.add({ t: "call", message: call.message, setAside: true });
    shown.discard(missing.filter((call) => !call.setAside).map((call) => call.message));

    const tool_calls = (message.tool_calls ?? []).filter(({ id }) => this.#tools.find(task, id).length === 0);
    if (tool_calls.length === 0) return;
    const reply = new ModelReply(this.#stage, this.#tools, answer.speaker, answer.key);
    reply.complete({ type: "ai", id: message.id, content: "", tool_calls });
    reply.release(openCalls([message]));
    answer.messages.push(...reply.messageIds);
    journal.add({ ...answer, t: "answer" });
  }

  /** The task has removed a message from the state. `goesOn` says that it has also added a newer answer. */
  takeBack(task: Task, id: string, goesOn: boolean): void {
    const { journal, shown } = this.#stage;
    const answer = this.#find(task, id, true);
    // A node that answers, and drops the calls whose results it has read, is only trimming the history.
    const trims = goesOn && answer?.messages.some((message) => journal.calls.get(message)?.result);
    if (answer && !trims) shown.discard(answer.messages);
  }

  /** A message that was returned as a plain object got its id only from the reducer, and is known as the last without one. */
  #find(task: Task, id: string | undefined, isNewest: boolean): Answer | undefined {
    const { journal, shown } = this.#stage;
    const unnamed = isNewest && !journal.seen.has(`id ${id}`) ? journal.answers.get(undefined) : undefined;
    const answer = journal.answers.get(id) ?? unnamed;
    const isOnShow = answer && (answer.messages.length === 0 || answer.messages.some((each) => shown.has(each)));
    return isOnShow && isWithin(answer.speaker, task.ns) ? answer : undefined;
  }

  /** What was discarded counts as unseen. */
  #isSeen(key: string): boolean {
    const shownAs = this.#stage.journal.seen.get(key);
    return shownAs === null || (shownAs !== undefined && this.#stage.shown.has(shownAs));
  }
}

interface Showing {
  key?: string;
  ending?: Ending | undefined;
  /** The ids of the calls that are left for a tool to answer. */
  open?: Set<string | undefined>;
}

export function withoutCalls(message: PlainMessage): PlainMessage {
  return { ...message, tool_calls: [], invalid_tool_calls: [] };
}

export function isSameNest(one: Pick<Speaker, "nest">, other: Pick<Speaker, "nest">): boolean {
  return one.nest?.parent === other.nest?.parent && one.nest?.speaks === other.nest?.speaks;
}

function digestOf(message: PlainMessage): string {
  return digest(saidIn(message));
}

/** The answer's text, and enough of each of its files to tell that from another. */
function saidIn(message: PlainMessage): string {
  const files = filesIn(message).map(({ base64 }) => `${base64.length} ${base64.slice(-KEY_CHARS / 64)}`);
  return answerOf(message) + files.join();
}

function textKey(task: string, message: PlainMessage): string {
  const text = `${saidIn(message) || message.tool_calls?.map((call) => call.id).join()}`;
  // Hashing megabytes would stall the pod. A task's texts that are so long differ in their length or near an end.
  const ends = text.length > 2 * KEY_CHARS && [text.length, text.slice(0, KEY_CHARS), text.slice(-KEY_CHARS)].join();
  return digest(`${task} ${ends || text}`);
}
