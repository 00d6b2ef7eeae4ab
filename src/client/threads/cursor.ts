import type { Command } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Envelope } from "../../protocol/events.ts";
import type { Snapshot } from "../../protocol/frames.ts";
import type { LogFrame } from "../connection/frames.ts";
import { logKey, type Receiver, type Multiplexer } from "../connection/multiplexer.ts";

export interface CursorState {
  /** Only "live" is up to date. In every other status, what was last seen is kept. */
  status: "loading" | "live" | "away" | "gone" | "forbidden" | "failed";
  /** Why it is "gone", "forbidden" or "failed". */
  error?: ProtocolError;
}

export interface Reader {
  event(event: Envelope, known: boolean): void;
  snapshot?(snapshot: Snapshot): void;
  /** The gateway has accepted the subscription, and what it sends next covers all that was stored by now. */
  subscribed?(): void;
  status(state: CursorState): void;
}

const ENDINGS: Partial<Record<ProtocolError["code"], CursorState["status"]>> = {
  not_found: "gone",
  forbidden: "forbidden",
  unauthenticated: "forbidden",
};

/** A cursor in one of a thread's logs, subscribed again on each connection for as long as it is wanted. */
export class Cursor implements Receiver {
  readonly #multiplexer: Multiplexer;
  readonly #target: { thread_id: string; view: "user" | "debug" };
  readonly #reader: Reader;
  #wanted = false;
  #phase: "off" | "asking" | "open" | "ended" = "off";
  /** The last event that was seen. If there is none, the gateway starts with a snapshot. */
  #cursor: { after_seq: number; after_at?: string } | undefined;
  #head = 0;
  #wasLive = false;

  constructor(multiplexer: Multiplexer, thread_id: string, view: "user" | "debug", reader: Reader) {
    this.#multiplexer = multiplexer;
    this.#target = { thread_id, view };
    this.#reader = reader;
    if (view === "debug") this.#cursor = { after_seq: 0 };
  }

  want(wanted: boolean): void {
    if (wanted === this.#wanted) return;
    this.#wanted = wanted;
    const key = logKey(this.#target.thread_id, this.#target.view);
    if (wanted) {
      this.#multiplexer.receivers.set(key, this);
      return this.revive();
    }
    this.#multiplexer.receivers.delete(key);
    if (this.#phase === "open") this.#unsubscribe();
  }

  revive(): void {
    if (this.#phase === "off" || this.#phase === "ended") this.#ask();
  }

  lost(): void {
    if (this.#phase === "open") this.#ask();
  }

  end(error: ProtocolError): void {
    this.#phase = "ended";
    this.#reader.status({ status: ENDINGS[error.code] ?? "failed", error });
  }

  receive(frame: LogFrame): void {
    // Before the reply, frames are those of the subscription that is being replaced.
    if (this.#phase !== "open") return;
    const { thread_id, view } = this.#target;
    switch (frame.is) {
      case "unsubscribed": {
        const message = frame.code === "not_found" ? "no longer exists" : "is no longer open to you";
        return this.end(new ProtocolError(frame.code, `Thread ${thread_id} ${message}.`));
      }
      case "unreadable":
        this.#cursor = undefined;
        if (frame.type !== "snapshot") return this.#ask();
        this.#unsubscribe();
        return this.end(new ProtocolError("internal", "The thread's view is not of a form that this client knows."));
      case "snapshot": {
        const { seq, occurred_at } = frame.snapshot.view;
        this.#cursor = { after_seq: seq, ...(occurred_at && { after_at: occurred_at }) };
        this.#reader.snapshot?.(frame.snapshot);
        break;
      }
      default: {
        const { seq, occurred_at } = frame.event;
        // The debug log has no snapshot to bridge a gap with.
        if (view === "user" && seq - 1 !== this.#cursor?.after_seq) return this.#ask();
        this.#cursor = { after_seq: seq, after_at: occurred_at };
        this.#reader.event(frame.event, frame.is === "event");
      }
    }
    if (this.#phase === "open" && this.#cursor.after_seq >= this.#head) this.#live();
  }

  #ask(): void {
    this.#phase = "asking";
    this.#multiplexer.outbox.post(this.#target.thread_id, {
      command: (): Command => ({ type: "subscribe", ...this.#target, ...this.#cursor }),
      done: ({ seq }) => {
        if (!this.#wanted) return this.#unsubscribe();
        this.#phase = "open";
        this.#head = Number(seq);
        this.#reader.subscribed?.();
        if (this.#cursor?.after_seq === this.#head) this.#live();
      },
      failed: (error) => this.end(error),
    });
    if (this.#phase === "asking") this.#behind();
  }

  #unsubscribe(): void {
    this.#phase = "off";
    const command = (): Command => ({ type: "unsubscribe", ...this.#target });
    this.#multiplexer.outbox.post(this.#target.thread_id, { command, done() {}, failed() {} });
    this.#behind();
  }

  #live(): void {
    this.#wasLive = true;
    // No event's `seq` reaches Infinity, so the reader is told only once that the cursor is live.
    this.#head = Infinity;
    this.#reader.status({ status: "live", error: undefined });
  }

  #behind(): void {
    this.#reader.status({ status: this.#wasLive ? "away" : "loading", error: undefined });
  }
}
