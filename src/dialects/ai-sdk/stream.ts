import type { ThreadEvent } from "../../protocol/events.ts";
import type { ThreadView } from "../../protocol/view.ts";
import type { DialectHost, Wire } from "../dialect.ts";
import { ThreadGone, type ThreadFollower } from "../follower.ts";
import { chunksBetween, idOf, type Chunk } from "./chunks.ts";
import { CUT_OFF, isText, partsOf, type UiParts } from "./parts.ts";
import { assistantId, turnOfRun, type Turn } from "./turns.ts";

const GONE = "The thread was deleted, or access to it was lost.";

/** What a stream is about. */
export interface Watch {
  run: string;
  /** The parts that the client has of the run's message. */
  held: UiParts;
  /** The path at which the thread's attachments are served. */
  attachments: string;
  /** The page resumes a stream that just ends. Any other page would take its answer for a whole one. */
  rejoins: boolean;
}

/** The last chunks of a stream that ends before its run does. */
export function cutShort({ rejoins }: Pick<Watch, "rejoins">, expired = false): Chunk[] {
  const errorText = expired
    ? "The token expired before the answer ended. The run goes on: resume the stream with a new token."
    : "The connection ended before the answer did. The run goes on: resume the stream.";
  return rejoins ? [] : [{ type: "error", errorText }];
}

export function encode(chunks: Chunk[]): string {
  return chunks.map((chunk) => `data: ${JSON.stringify(chunk)}\n\n`).join("");
}

/** One run as a UI message stream. It sends how the run's view differs from what the client has, until it pauses or ends. */
export class MessageStream implements ThreadFollower {
  readonly #host: DialectHost;
  readonly #wire: Wire;
  readonly #watch: Watch;
  readonly #run: string;
  #sent: UiParts;
  /** The view does not have yet what the request's commands did. */
  #behind = true;
  #started = false;
  #values: object | undefined;
  #ended = false;

  constructor(host: DialectHost, wire: Wire, watch: Watch) {
    this.#host = host;
    this.#wire = wire;
    this.#watch = watch;
    this.#run = watch.run;
    this.#sent = watch.held;
  }

  event(event: ThreadEvent, view: ThreadView): void {
    if (event.run_id === this.#run && (event.type === "run.started" || event.type === "run.resumed"))
      this.#behind = false;
    if (!this.#ended && (!this.#behind || event.type === "thread.deleted")) this.#write(this.#chunksFor(event, view));
  }

  caughtUp(view: ThreadView): void {
    if (!this.#behind || this.#ended) return;
    this.#behind = false;
    this.#write(this.#changes(view));
  }

  /** Parts that were streamed may not lead to the new view, so the client must resume, as after a lost connection. */
  restart(view: ThreadView): void {
    if (this.#behind) this.caughtUp(view);
    else if (!this.#ended) this.#write(this.#end(...cutShort(this.#watch)));
  }

  lost(error: unknown): void {
    const errorText = error instanceof ThreadGone ? GONE : this.#host.refusal(error).error.message;
    if (!this.#ended) this.#write(this.#end({ type: "error", errorText }));
  }

  #chunksFor(event: ThreadEvent, view: ThreadView): Chunk[] {
    if (event.type === "thread.deleted") return this.#end({ type: "error", errorText: GONE });
    if (event.type === "text.delta") {
      const { message_id, text: delta } = event.payload;
      const part = this.#sent.get(message_id);
      if (!part || !isText(part)) return [];
      part.text += delta;
      return [{ type: `${part.type}-delta`, id: idOf(message_id, part), delta }];
    }
    // `run.paused` follows, and only then is it known which calls are asked about.
    return event.type === "approval.required" ? [] : this.#changes(view);
  }

  #changes(view: ThreadView): Chunk[] {
    if (view.queue.some(({ run_id }) => run_id === this.#run)) return [];
    const turn = turnOfRun(view, this.#run);
    if (!turn) return this.#end({ type: "abort" }, { type: "finish", finishReason: "other" });

    const chunks: Chunk[] = this.#started ? [] : [{ type: "start", messageId: assistantId(turn) }];
    this.#started = true;
    const parts = partsOf(turn.replies, this.#watch.attachments);
    chunks.push(...chunksBetween(this.#sent, parts));
    this.#sent = parts;
    if (view.values !== this.#values && Object.keys(view.values).length > 0)
      chunks.push({ type: "data-values", data: view.values, transient: true });
    this.#values = view.values;
    return [...chunks, ...this.#ending(view, turn)];
  }

  #ending({ run }: ThreadView, { replies }: Turn): Chunk[] {
    switch (run?.run_id === this.#run ? run.status : "completed") {
      case "running":
      case "stopping":
        return [];
      case "paused":
        return this.#end({ type: "finish", finishReason: "tool-calls" });
      case "completed": {
        const cutOff = replies.filter((message) => message.kind === "text").at(-1)?.finish_reason;
        return this.#end({ type: "finish", finishReason: cutOff ? CUT_OFF[cutOff] : "stop" });
      }
      case "cancelled":
        return this.#end({ type: "abort" }, { type: "finish", finishReason: "other" });
      case "failed":
        // The client reads nothing after an error.
        return this.#end({ type: "finish", finishReason: "error" }, { type: "error", errorText: run!.error!.message });
    }
  }

  #end(...last: Chunk[]): Chunk[] {
    this.#ended = true;
    return last;
  }

  #write(chunks: Chunk[]): void {
    const text = encode(chunks) + (this.#ended ? "data: [DONE]\n\n" : "");
    if (text) this.#wire.write(text);
    if (this.#ended) this.#wire.end();
  }
}
