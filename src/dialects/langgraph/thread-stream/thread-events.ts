import { nanoid } from "nanoid";
import type { ThreadEvent } from "../../../protocol/events.ts";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields, MessageOf, ThreadView } from "../../../protocol/view.ts";
import { digest } from "../../../sessions/digest.ts";
import { headOf, idOf, type Checkpoint } from "../threads/checkpoints.ts";
import { cardOf, interruptsOf, locate, wireMessagesOf } from "../conversation.ts";
import { ReplyEvents } from "./reply-events.ts";
import { dropReplaced, stateWithout, toolEvents, valuesEvent } from "./state-events.ts";
import { SubagentEvents } from "./subagent-events.ts";
import { callAround } from "../subagents.ts";
import type { StreamEvent } from "./stream-event.ts";
import { Updates } from "../updates.ts";

/** The events after which the client's state is out of date. */
const CHANGES_STATE = new Set([
  "run.started",
  "run.steered",
  "tool.result",
  "values.changed",
  "message.discarded",
  "text.replaced",
  "branch.changed",
  "run.paused",
  "run.completed",
  "run.failed",
  "run.cancelled",
]);

/** A thread as the events that `@langchain/react` and the SDK's `threads.stream` listen to. */
export class ThreadEvents {
  readonly #replies: ReplyEvents;
  readonly #subagents: SubagentEvents;
  readonly #updates = new Updates();
  readonly #stamp = nanoid(8);
  #view: ThreadView;

  constructor(view: ThreadView) {
    this.#view = view;
    this.#replies = new ReplyEvents(view);
    this.#subagents = new SubagentEvents(view);
  }

  get view(): ThreadView {
    return this.#view;
  }

  /** What a new subscription is told. The client has no cursor, so this also makes up for a lost connection. */
  replay(hook: boolean): StreamEvent[] {
    const view = this.#view;
    const { branch } = headOf(view);
    const latest = view.messages.filter((message) => message.run_id === view.run?.run_id);
    const active = view.status === "running" || view.status === "stopping";
    return [
      ...(active ? [running(view)] : []),
      ...(hook ? branch.flatMap((_, index) => checkpoint({ branch, length: index + 1 })) : []),
      ...(hook ? laterStep(view, branch) : [valuesEvent(view)]),
      ...this.#replies.replay(view, hook),
      ...(hook ? view.messages : latest).flatMap((message) =>
        message.kind === "tool" && !message.parent_id ? toolEvents(view, message) : [],
      ),
      ...latest.flatMap((message) => (message.kind === "custom" ? custom(message) : [])),
      ...this.#stamped(this.#subagents.replay(view)),
      // After an ending, the client holds back events until one has a higher `seq`, which no replay would have.
      ...resting(view).map((event) => ({ ...event, unordered: true as const })),
    ];
  }

  of(event: ThreadEvent, view: ThreadView): StreamEvent[] {
    const before = this.#view;
    this.#view = view;
    const nested = this.#subagents.of(event, view);
    return this.#stamped(callAround(event, view) ? nested : [...nested, ...this.#atRoot(event, before, view)]);
  }

  /**
   * The client reads its old stream until a new one has opened, so a replay can set it back. What brings it up to date
   * again must not be taken for an event that the old stream has given.
   */
  #stamped(events: StreamEvent[]): StreamEvent[] {
    for (const event of events) if (event.replaces) event.id += `@${this.#stamp}`;
    return events;
  }

  #atRoot(event: ThreadEvent, before: ThreadView, view: ThreadView): StreamEvent[] {
    const replies = this.#replies.of(event, view);
    if (event.type === "text.delta") return replies;
    const updates = this.#updates.take(event, view).map(({ node, values }, index) => ({
      method: "updates",
      id: `updates:${event.seq}:${index}`,
      data: { node, values },
    }));
    // The hook only ever removes a message that some state has held, so a reply is in one from its start.
    const opens =
      view.messages.length > before.messages.length && ["text.start", "tool.call", "file"].includes(event.type);
    const state =
      opens || CHANGES_STATE.has(event.type)
        ? [...checkpointsSince(before, view), ...dropReplaced(event, before, view), valuesEvent(view)]
        : [];
    const own = this.#own(event, before, view);
    if (event.type === "run.started" || event.type === "run.resumed") return [...replies, ...own, ...state];
    return opens ? [...state, ...replies] : [...replies, ...updates, ...state, ...own];
  }

  #own(event: ThreadEvent, before: ThreadView, view: ThreadView): StreamEvent[] {
    switch (event.type) {
      case "run.started":
      case "run.resumed":
        return [running(view)];
      case "run.paused":
      case "run.completed":
        return resting(view, true);
      case "run.failed":
        return view.status === "idle" ? [ending(view, event.run_id!, "failed", event.payload.message)] : [];
      case "run.cancelled":
        // A client that interrupted this run is waiting for the queued one, and would mistake this ending for that
        // run's.
        return view.status === "idle" && view.queue.length === 0 ? [ending(view, event.run_id!, "cancelled")] : [];
      case "approval.resolved": {
        const { approval_id } = event.payload;
        const data = { interrupt_ids: [approval_id] };
        return [{ method: "input.answered", channel: "input", id: `${approval_id}:answered`, data }];
      }
      case "tool.start":
      case "tool.result": {
        const call = locate(view, event.payload.message_id)?.part;
        if (call?.kind !== "tool") return [];
        const earlier = locate(before, call.id)?.part;
        const started = earlier?.kind !== "tool" || earlier.status !== "pending";
        return toolEvents(view, call).slice(started && event.type === "tool.result" ? 1 : 0);
      }
      case "custom": {
        const { message_id: id, name, data, about_id } = event.payload;
        const replaces = before.messages.length === view.messages.length;
        return [{ ...custom({ id, name, data, about_id }), ...(replaces && { id: `${id}@${event.seq}`, replaces }) }];
      }
      default:
        return [];
    }
  }
}

/**
 * The state, as a step after the one that `getState` gave. The latest run may have replaced what it said since the
 * client read that state, or lost its connection.
 */
function laterStep(view: ThreadView, branch: Checkpoint["branch"]): StreamEvent[] {
  const data = { id: idOf({ branch, length: branch.length }), step: 1, source: "loop" };
  const said = branch.filter(({ kind, run_id }) => kind === "reply" && run_id === view.run?.run_id);
  const ids = said.flatMap(wireMessagesOf).map(({ id }) => id);
  return [
    { method: "checkpoints", id: `head:${view.seq}`, data },
    ...(ids.length > 0 ? [{ ...stateWithout(view, ids), id: `head:${view.seq}:without` }] : []),
    { ...valuesEvent(view), id: `head:${view.seq}:values` },
  ];
}

/**
 * The SDK reads the run's id from an event id of this form, and ignores a run that starts again after it was
 * interrupted. So each stretch after an answer goes by a name of its own, which `runNamed` turns back.
 */
function lifecycle({ messages }: ThreadView, runId: string, occasion: string, data: Fields): StreamEvent {
  const answers = messages.filter(
    (each) => each.run_id === runId && each.kind === "approval" && each.status === "answered",
  );
  const name = answers.length > 0 ? `${runId}~${answers.length}` : runId;
  return { method: "lifecycle", id: `synth:${name}:${occasion}`, data };
}

function running(view: ThreadView): StreamEvent {
  return lifecycle(view, view.run!.run_id, "running", { event: "running", graph_name: view.graph });
}

function ending(view: ThreadView, runId: string, status: string, error?: string): StreamEvent {
  return lifecycle(view, runId, "end", { event: status === "cancelled" ? "interrupted" : status, error });
}

/** How the latest run paused or ended. An old ending is not repeated while a client may be waiting for a queued run. */
function resting(view: ThreadView, justNow = false): StreamEvent[] {
  const { run, status, queue } = view;
  if (!run) return [];
  if (status === "idle")
    return justNow || queue.length === 0 ? [ending(view, run.run_id, run.status, run.error?.message)] : [];
  if (status !== "paused") return [];
  const requests = interruptsOf(view).map(({ id, value }) => ({
    method: "input.requested",
    channel: "input",
    id: `${id}:requested`,
    data: { interrupt_id: id, payload: value },
  }));
  return [...requests, lifecycle(view, run.run_id, "paused", { event: "interrupted" })];
}

function checkpointsSince(before: ThreadView, view: ThreadView): StreamEvent[] {
  const { branch } = headOf(view);
  const known = headOf(before).branch;
  const keeps = (index: number) => known[index]?.id === branch[index]?.id;
  return branch.flatMap((_, index) => (keeps(index) ? [] : checkpoint({ branch, length: index + 1 })));
}

/**
 * An entry's checkpoint, and the parent that `useMessageMetadata` reports for its message. The hook gives a
 * checkpoint's parent to every message of the state that follows it, so after a whole state any edit would fork the
 * last turn. It is followed instead by a state with just this message's id, which the hook notes and cannot apply.
 */
function checkpoint({ branch, length }: Checkpoint): StreamEvent[] {
  const entry = branch[length - 1]!;
  const parent_id = idOf({ branch, length: length - 1 });
  const data = { id: entry.id, parent_id, step: length, source: entry.kind === "user" ? "input" : "loop" };
  const messages = wireMessagesOf(entry).map(({ id }) => ({ id }));
  if (messages.length === 0) return [];
  return [
    { method: "checkpoints", id: `${entry.id}:after:${parent_id}`, data },
    { method: "values", channel: "checkpoints", id: `${entry.id}:parent:${parent_id}`, data: { messages } },
  ];
}

function custom({ id, name, ...written }: Pick<MessageOf<"custom">, "id" | "name" | "data" | "about_id">): StreamEvent {
  const data = cardOf(written);
  const payload = isFields(data) && data.name === name && "payload" in data ? data.payload : data;
  const named = name === "custom" ? {} : { name };
  return { method: "custom", channel: `custom:${name}`, id: `${id}:${digest([data])}`, data: { ...named, payload } };
}
