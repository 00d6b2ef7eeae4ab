import type { ThreadEvent } from "../../protocol/events.ts";
import type { ThreadView } from "../../protocol/view.ts";
import type { DialectHost, Wire } from "../dialect.ts";
import { ThreadGone, type ThreadFollower } from "../follower.ts";
import { chunksBetween, idOf, type Chunk } from "./chunks.ts";
import { CUT_OFF, partsOf, type UiParts } from "./parts.ts";
import { assistantId, turnOfRun, type Turn } from "./turns.ts";

const GONE = "The thread was deleted, or access to it was lost.";

/** One run as a UI message stream. It sends how the run's view differs from what the client has, until it pauses or ends. */
export class MessageStream implements ThreadFollower {
  readonly #host: DialectHost;
  readonly #wire: Wire;
  readonly #run: string;
  #view: ThreadView;
  #sent: UiParts;
  #started = false;
  #values: object | undefined;
  #ended = false;

  constructor(host: DialectHost, wire: Wire, view: ThreadView, runId: string, held: UiParts) {
    this.#host = host;
    this.#wire = wire;
    this.#view = view;
    this.#run = runId;
    this.#sent = held;
    this.#write(this.#changes());
  }

  get ended(): boolean {
    return this.#ended;
  }

  event(event: ThreadEvent, view: ThreadView): void {
    if (this.#ended) return;
    this.#view = view;
    this.#write(this.#chunksFor(event));
  }

  /** The client's parts may not lead to the new view. Ending without `finish` makes it resume, as after a lost connection. */
  restart(): void {
    if (!this.#ended) this.#write(this.#end());
  }

  lost(error: unknown): void {
    const errorText = error instanceof ThreadGone ? GONE : this.#host.refusal(error).error.message;
    if (!this.#ended) this.#write(this.#end({ type: "error", errorText }));
  }

  #chunksFor(event: ThreadEvent): Chunk[] {
    if (event.type === "thread.deleted") return this.#end({ type: "error", errorText: GONE });
    if (event.type === "text.delta") {
      const { message_id, text: delta } = event.payload;
      const part = this.#sent.get(message_id);
      if (!part || !("text" in part)) return [];
      part.text += delta;
      return [{ type: `${part.type}-delta`, id: idOf(message_id, part), delta }];
    }
    // `run.paused` follows, and only then is it known which calls are asked about.
    return event.type === "approval.required" ? [] : this.#changes();
  }

  #changes(): Chunk[] {
    const view = this.#view;
    if (view.queue.some(({ run_id }) => run_id === this.#run)) return [];
    const turn = turnOfRun(view, this.#run);
    if (!turn) return this.#end({ type: "abort" }, { type: "finish", finishReason: "other" });

    const chunks: Chunk[] = this.#started ? [] : [{ type: "start", messageId: assistantId(turn) }];
    this.#started = true;
    const parts = partsOf(turn.replies);
    chunks.push(...chunksBetween(this.#sent, parts));
    this.#sent = parts;
    if (view.values !== this.#values && Object.keys(view.values).length > 0)
      chunks.push({ type: "data-values", data: view.values, transient: true });
    this.#values = view.values;
    return [...chunks, ...this.#ending(turn)];
  }

  #ending({ replies }: Turn): Chunk[] {
    const { run } = this.#view;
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
    const text = chunks.map((chunk) => `data: ${JSON.stringify(chunk)}\n\n`).join("");
    if (text) this.#wire.write(text);
    if (!this.#ended) return;
    this.#wire.write("data: [DONE]\n\n");
    this.#wire.end();
  }
}
