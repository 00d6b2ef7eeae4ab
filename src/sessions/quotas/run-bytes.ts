import type { EventBody } from "../../protocol/events.ts";
import type { Append } from "../../store/store.ts";
import { storedSizeOf } from "../attachments/stand-in.ts";

/** A run may store this much however low `thread_bytes` is, so that an ordinary turn that was accepted can end. */
const LEAST_RUN_BYTES = 16 * 1024 * 1024;
/** Beside the log, what a run shows goes into the view, the transcript and a checkpoint, and waits in memory. */
const LATER_COPIES = 4;
/** What one more message counts as, since a run's end handles all of its messages in one turn of the event loop. */
const MESSAGE_BYTES = 2048;

/** Counts the bytes that an attempt has stored, and the bytes that ending its run will store. */
export class Footprint {
  documents = 0;
  /** The size of the events that stay on show. */
  shown = 0;
  /** What the run's end will store for its text and custom messages. It counts now, as the end cannot be refused. */
  #later = 0;
  readonly #customIds = new Set<string>();

  exceeds(threadBytes: number): boolean {
    return this.documents + this.shown + this.#later > Math.max(threadBytes, LEAST_RUN_BYTES);
  }

  emitted({ type, payload }: EventBody): void {
    if (type === "text.delta") this.#later += LATER_COPIES * payload.text.length;
    if (type !== "custom" || this.#customIds.has(payload.message_id)) return;
    this.#customIds.add(payload.message_id);
    this.#later += MESSAGE_BYTES + LATER_COPIES * storedSizeOf(payload.data);
  }

  appended({ events, documents }: Append): void {
    // Changed values replace the last ones, in the view and at the run's end.
    for (const event of events) if (!event.startsWith("values.changed ")) this.shown += event.length;
    for (const body of documents.values()) this.documents += Buffer.byteLength(body ?? "");
  }
}
