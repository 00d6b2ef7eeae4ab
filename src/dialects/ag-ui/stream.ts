import { isDeepStrictEqual } from "node:util";
import type { ThreadEvent, Usage } from "../../protocol/events.ts";
import type { Fields, RunView, ThreadView } from "../../protocol/view.ts";
import type { DialectHost, Wire } from "../dialect.ts";
import type { ThreadFollower } from "../follower.ts";
import { Changes, type UiEvent } from "./changes.ts";
import { pausedOutcome } from "./interrupts.ts";
import { uiMessages, type UiMessage } from "./messages.ts";
import { usageSince } from "./usage.ts";

/** A client takes a stream that just stops for a run that succeeded. */
export const DISCONNECTED = encode([
  { type: "RUN_ERROR", code: "disconnected", message: "The connection ended before the run did. The run goes on." },
]);

export interface Watch {
  /** What the client calls its request. */
  ids: { threadId: string; runId: string };
  /** The gateway's run. Without one, the stream has only the thread's messages and state. */
  run: string | undefined;
  /** The ids of the client's messages. */
  held: string[];
  /** The ids of the interrupts that it has answered. */
  answered?: string[];
  /** The path at which the thread's attachments are served. */
  attachments: string;
}

export function encode(events: UiEvent[]): string {
  return events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
}

export function started({ ids, run }: Pick<Watch, "ids" | "run">): UiEvent {
  return { type: "RUN_STARTED", ...ids, protocolVersion: "1.0", metadata: { run_id: run } };
}

/** A thread and one of its runs as AG-UI's events, until that run pauses or ends. */
export class RunStream implements ThreadFollower {
  readonly #host: DialectHost;
  readonly #wire: Wire;
  readonly #watch: Watch;
  readonly #changes: Changes;
  /** It is "behind" until the view has what the request's commands did. */
  #state: "behind" | "queued" | "streaming" | "ended" = "behind";
  /** Set once the run was seen running: what it had used before its last pause. */
  #before: { usage: Usage | undefined } | undefined;

  constructor(host: DialectHost, wire: Wire, watch: Watch) {
    this.#host = host;
    this.#wire = wire;
    this.#watch = watch;
    this.#changes = new Changes(watch.run ?? "", watch.attachments);
    this.#write([started(watch)]);
  }

  get ended(): boolean {
    return this.#state === "ended";
  }

  event(event: ThreadEvent, view: ThreadView): void {
    if (event.type === "thread.deleted") return this.#fail("not_found", "The thread was deleted.");
    const own = event.run_id === this.#watch.run;
    const starts = own && (event.type === "run.started" || event.type === "run.resumed");
    if (this.#state === "queued" || (this.#state === "behind" && starts)) return this.restart(view);
    if (this.#state !== "streaming" || !own) return;
    if (event.type === "text.delta")
      return this.#write(this.#changes.delta(event.payload.message_id, event.payload.text));
    if (event.type === "error") return this.#write([{ type: "CUSTOM", name: "error", value: event.payload }]);
    this.#write(this.#changes.upTo(view));
    this.#finishIfOver(view);
  }

  caughtUp(view: ThreadView): void {
    if (this.#state === "behind") this.restart(view);
  }

  restart(view: ThreadView): void {
    if (this.ended) return;
    // A snapshot would take away the client's message, which enters the transcript when its run starts.
    if (view.queue.some(({ run_id }) => run_id === this.#watch.run)) return void (this.#state = "queued");
    this.#write(this.#state === "streaming" ? this.#changes.snapshot(view) : this.#opening(view));
    this.#state = "streaming";
    this.#finishIfOver(view);
  }

  #opening(view: ThreadView): UiEvent[] {
    const { run, held, answered = [], attachments } = this.#watch;
    const warnings = answered
      .filter((interrupt) => !view.messages.some(({ id }) => id === interrupt))
      .map((id) => ({ code: "unknown_interrupt", message: `The thread has no interrupt ${id.slice(0, 200)}.` }))
      .map((value) => ({ type: "CUSTOM", name: "error", value }));
    const messages = uiMessages(view, attachments);
    const ids = messages.filter(({ role }) => role !== "activity").map(({ id }) => id);
    const begins =
      view.status === "running" && view.messages.every((each) => each.run_id !== run || each.kind === "user");
    if (begins && isDeepStrictEqual(ids, held)) return [...warnings, ...this.#changes.adopt(view)];
    return [...warnings, ...reordering(held, messages), ...this.#changes.snapshot(view)];
  }

  lost(thrown: unknown): void {
    const { code, message } = this.#host.refusal(thrown).error;
    this.#fail(code, message);
  }

  #finishIfOver(view: ThreadView): void {
    const { status, error, usage: total } = stateOf(view, this.#watch.run);
    if (status === "running" || status === "stopping") return void (this.#before ??= { usage: total });
    this.#write(this.#changes.rest(view));
    const usage = total && this.#before && usageSince(this.#before.usage, total);
    if (error) return this.#fail(error.code, error.message, usage);
    const outcome =
      status === "paused" ? pausedOutcome(view) : { type: status === "completed" ? "success" : "cancelled" };
    this.#end({ type: "RUN_FINISHED", ...this.#watch.ids, outcome, usage });
  }

  #fail(code: string, message: string, usage?: Fields[]): void {
    if (!this.ended) this.#end({ type: "RUN_ERROR", code, message, usage });
  }

  #end(last: UiEvent): void {
    this.#write([last]);
    this.#state = "ended";
    this.#wire.end();
  }

  #write(events: UiEvent[]): void {
    if (events.length > 0) this.#wire.write(encode(events));
  }
}

/** The state of a run that is not queued. A run that has left no trace was taken out of the queue. */
function stateOf(
  { run, messages }: ThreadView,
  runId: string | undefined,
): Pick<RunView, "status" | "error" | "usage"> {
  if (run && run.run_id === runId) return run;
  const ending = messages.flatMap(({ endings = [] }) => endings).find(({ run_id }) => run_id === runId);
  const shown = runId === undefined || messages.some(({ run_id }) => run_id === runId);
  return ending ?? { status: shown ? "completed" : "cancelled" };
}

/**
 * A client keeps its messages in their order and puts a snapshot's new ones last. So where it lacks one in the middle,
 * as after a turn in another tab, it is first cut back to there.
 */
function reordering(held: string[], messages: UiMessage[]): UiEvent[] {
  const has = new Set(held);
  const gap = messages.findIndex(({ id, role }) => role !== "tool" && role !== "activity" && !has.has(id));
  const late = gap >= 0 && messages.slice(gap).some(({ id }) => has.has(id));
  return late ? [{ type: "MESSAGES_SNAPSHOT", messages: messages.slice(0, gap) }] : [];
}
