import type { ServerFrame } from "../../protocol/frames.ts";
import { reduce } from "../../protocol/reduce.ts";
import type { ThreadView } from "../../protocol/view.ts";
import type { Delivery, Sink } from "../../sessions/delivery/sink.ts";
import type { Wire } from "../dialect.ts";
import { chunksBetween, type Chunk } from "./chunks.ts";
import { partsOf, type Parts } from "./parts.ts";
import { assistantId, turnOfRun } from "./turns.ts";

/** One run as a UI message stream. It sends how the run's view differs from what the client has, until it pauses or ends. */
export class MessageStream implements Sink {
  readonly #wire: Wire;
  readonly #run: string;
  #view: ThreadView;
  #sent: Parts;
  #started = false;
  #values: object | undefined;
  #ended = false;

  constructor(wire: Wire, view: ThreadView, runId: string, held: Parts) {
    this.#wire = wire;
    this.#view = view;
    this.#run = runId;
    this.#sent = held;
    this.#write(this.#changes());
  }

  get ended(): boolean {
    return this.#ended;
  }

  get full(): boolean {
    return this.#wire.full;
  }

  drained(): Promise<void> {
    return this.#wire.drained();
  }

  send({ frames }: Delivery): void {
    if (!this.#ended)
      this.#write(frames.flatMap(({ text }) => (this.#ended ? [] : this.#take(JSON.parse(text) as ServerFrame))));
  }

  fail(errorText: string): void {
    this.#write(this.#end({ type: "error", errorText }));
  }

  #take(frame: ServerFrame): Chunk[] {
    if (frame.type === "unsubscribed" || frame.type === "thread.deleted")
      return this.#end({ type: "error", errorText: "The thread was deleted, or access to it was lost." });
    // What the client has may no longer lead to the view. With no `finish` it knows to resume, as after a lost connection.
    if (!("seq" in frame)) return this.#end();
    this.#view = reduce(this.#view, frame);
    if (frame.type === "text.delta") {
      const { message_id: id, text: delta } = frame.payload;
      const part = this.#sent.get(id);
      if (!part || !("text" in part)) return [];
      part.text += delta;
      return [{ type: `${part.type}-delta`, id, delta }];
    }
    // `run.paused` follows, and only then is it known which calls are asked about.
    return frame.type === "approval.required" ? [] : this.#changes();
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
    return [...chunks, ...this.#ending()];
  }

  #ending(): Chunk[] {
    const { run } = this.#view;
    switch (run?.run_id === this.#run ? run.status : "completed") {
      case "running":
      case "stopping":
        return [];
      case "paused":
        return this.#end({ type: "finish", finishReason: "tool-calls" });
      case "completed":
        return this.#end({ type: "finish", finishReason: "stop" });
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
