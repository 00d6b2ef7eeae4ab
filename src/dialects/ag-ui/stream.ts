import type { ThreadEvent, Usage } from "../../protocol/events.ts";
import type { RunView, ThreadView } from "../../protocol/view.ts";
import type { DialectHost, Wire } from "../dialect.ts";
import type { ThreadFollower } from "../follower.ts";
import { Changes, type UiEvent } from "./changes.ts";
import { pausedOutcome } from "./interrupts.ts";
import { uiMessages } from "./messages.ts";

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
  /** The path at which the thread's attachments are served. */
  attachments: string;
}

export function encode(events: UiEvent[]): string {
  return events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
}

/** A thread and one of its runs as AG-UI's events, until that run pauses or ends. */
export class RunStream implements ThreadFollower {
  readonly #host: DialectHost;
  readonly #wire: Wire;
  readonly #watch: Watch;
  readonly #changes: Changes;
  #state: "queued" | "streaming" | "ended" = "queued";
  #usage: Usage | undefined;

  constructor(host: DialectHost, wire: Wire, view: ThreadView, watch: Watch) {
    this.#host = host;
    this.#wire = wire;
    this.#watch = watch;
    this.#changes = new Changes(watch.run ?? "", watch.attachments);
    this.#write([{ type: "RUN_STARTED", ...watch.ids, metadata: { run_id: watch.run } }]);
    this.restart(view);
  }

  get ended(): boolean {
    return this.#state === "ended";
  }

  event(event: ThreadEvent, view: ThreadView): void {
    if (event.type === "thread.deleted") return this.#fail("not_found", "The thread was deleted.");
    if (this.#state === "queued") return this.restart(view);
    if (this.#state === "ended" || event.run_id !== this.#watch.run) return;
    if (event.type === "text.delta")
      return this.#write(this.#changes.delta(event.payload.message_id, event.payload.text));
    if (event.type === "error") return this.#write([{ type: "CUSTOM", name: "error", value: event.payload }]);
    if (event.type === "run.completed") this.#usage = event.payload.usage;
    this.#write(this.#changes.upTo(view));
    this.#finishIfOver(view);
  }

  restart(view: ThreadView): void {
    // A snapshot would take away the client's message, which enters the transcript when its run starts.
    if (this.ended || view.queue.some(({ run_id }) => run_id === this.#watch.run)) return;
    if (this.#state === "queued") this.#write(reordering(this.#watch, view));
    this.#state = "streaming";
    this.#write(this.#changes.snapshot(view));
    this.#finishIfOver(view);
  }

  lost(thrown: unknown): void {
    const { code, message } = this.#host.refusal(thrown).error;
    this.#fail(code, message);
  }

  #finishIfOver(view: ThreadView): void {
    const { status, error } = stateOf(view, this.#watch.run);
    if (status === "running" || status === "stopping") return;
    this.#write(this.#changes.rest(view));
    if (error) return this.#fail(error.code, error.message);
    const outcome =
      status === "paused" ? pausedOutcome(view) : { type: status === "completed" ? "success" : "cancelled" };
    const used = this.#usage;
    const usage = used && [
      { inputTokens: used.input_tokens, outputTokens: used.output_tokens, totalTokens: used.total_tokens },
    ];
    this.#end({ type: "RUN_FINISHED", ...this.#watch.ids, outcome, usage });
  }

  #fail(code: string, message: string): void {
    if (!this.ended) this.#end({ type: "RUN_ERROR", code, message });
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

/** Of a run that is not queued. One that has left no trace was taken out of the queue. */
function stateOf({ run, messages }: ThreadView, runId: string | undefined): Pick<RunView, "status" | "error"> {
  if (run && run.run_id === runId) return run;
  const ending = messages.flatMap(({ endings = [] }) => endings).find(({ run_id }) => run_id === runId);
  const shown = runId === undefined || messages.some(({ run_id }) => run_id === runId);
  return ending ?? { status: shown ? "completed" : "cancelled" };
}

/**
 * A client keeps its messages in their order and puts a snapshot's new ones last. So where it lacks one in the middle,
 * as after a turn in another tab, it is first cut back to there.
 */
function reordering({ held, attachments }: Watch, view: ThreadView): UiEvent[] {
  const messages = uiMessages(view.messages, attachments);
  const has = new Set(held);
  const gap = messages.findIndex(({ id, role }) => role !== "tool" && role !== "activity" && !has.has(id));
  const late = gap >= 0 && messages.slice(gap).some(({ id }) => has.has(id));
  return late ? [{ type: "MESSAGES_SNAPSHOT", messages: messages.slice(0, gap) }] : [];
}
