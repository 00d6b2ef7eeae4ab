import type { Envelope } from "../../protocol/events.ts";
import { Cursor, type CursorState } from "./cursor.ts";
import { Store } from "../store.ts";
import type { Multiplexer } from "../connection/multiplexer.ts";

const KEPT_EVENTS = 2000;

export interface DebugState extends CursorState {
  /** The latest, oldest first. */
  events: Envelope[];
}

export class DebugLog extends Store<DebugState> {
  readonly #cursor: Cursor;

  constructor(multiplexer: Multiplexer, thread: string) {
    super({ status: "loading", events: [] });
    this.#cursor = new Cursor(multiplexer, thread, "debug", {
      event: (event) => {
        // A log that has lost its tail starts over.
        const before = this.state.events.filter(({ seq }) => seq < event.seq);
        this.set({ events: [...before.slice(1 - KEPT_EVENTS), event] });
      },
      status: (state) => this.set(state),
    });
  }

  protected override watchChanged(): void {
    this.#cursor.want(this.watched);
  }
}
