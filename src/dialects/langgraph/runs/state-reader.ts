import { storedSizeOf } from "../../../sessions/attachments/stand-in.ts";
import type { GraphState } from "../../../sessions/queries/states.ts";
import type { DialectChannel } from "../../dialect.ts";
import type { SentState } from "../../recent.ts";
import { BeganToHold, messagesIn, shownStates, stateOf } from "../threads/graph-states.ts";
import type { FromState } from "./stream-part.ts";

const EMPTY: SentState = {
  checkpoint: "",
  state: { values: {}, next: [], tasks: [], metadata: {}, created_at: null, checkpoint: null, parent_checkpoint: null },
  chars: 0,
};

/** Reads the states that one stream's parts stand for, as seldom as it can. */
export class StateReader {
  readonly #channel: DialectChannel;
  readonly #thread: string;
  #last: SentState | undefined;

  constructor(channel: DialectChannel, thread: string) {
    this.#channel = channel;
    this.#thread = thread;
    this.#last = channel.recent?.state(thread);
  }

  /** Call this when the run has completed. Its last state is then the one that the next turn starts from. */
  keep(): void {
    if (this.#last) this.#channel.recent?.keepState(this.#thread, this.#last);
  }

  /** The latest state is undefined if the run has begun to hold its answers. The stream then goes on from the transcript. */
  async read({ checkpoint, growth }: FromState): Promise<GraphState | undefined> {
    if (checkpoint === undefined)
      return shownStates(this.#channel, this.#thread, { bare: true }).then(
        ([state]) => state,
        (error: unknown) => (error instanceof BeganToHold ? undefined : Promise.reject(error)),
      );
    const last = this.#last;
    if (last?.checkpoint === checkpoint && (growth || !last.grown)) return last.state;
    const base = growth?.after === "" ? EMPTY : last;
    if (growth && base?.checkpoint === growth.after) {
      const values = { ...growth.fields, messages: [...messagesIn(base.state), ...growth.added] };
      const chars = base.chars + storedSizeOf(growth);
      this.#last = { checkpoint, state: { ...base.state, values }, grown: true, chars };
    } else {
      const state = await stateOf(this.#channel, this.#thread, checkpoint);
      this.#last = { checkpoint, state, chars: storedSizeOf(state) };
    }
    return this.#last.state;
  }
}
