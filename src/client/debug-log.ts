import type { Envelope } from "../protocol/events.ts";
import { Feed, type FeedState } from "./feed.ts";
import { Store } from "./store.ts";
import type { Wire } from "./wire.ts";

const KEPT_EVENTS = 2000;

export interface DebugState extends FeedState {
  /** The latest, oldest first. */
  events: Envelope[];
}

export class DebugLog extends Store<DebugState> {
  readonly #feed: Feed;

  constructor(wire: Wire, thread: string) {
    super({ status: "loading", events: [] });
    this.#feed = new Feed(wire, thread, "debug", {
      event: (event) => {
        // A log that has lost its tail starts over.
        const before = this.state.events.filter(({ seq }) => seq < event.seq);
        this.set({ events: [...before.slice(1 - KEPT_EVENTS), event] });
      },
      status: (state) => this.set(state),
    });
  }

  protected override watchChanged(): void {
    this.#feed.want(this.watched);
  }
}
