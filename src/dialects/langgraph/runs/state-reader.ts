import type { GraphState } from "../../../sessions/queries/states.ts";
import type { DialectChannel } from "../../dialect.ts";
import { BeganToHold, messagesIn, shownStates, stateOf } from "../threads/graph-states.ts";
import type { FromState } from "./stream-part.ts";

/** Reads the states that one stream's parts stand for, as seldom as it can. */
export class StateReader {
  readonly #channel: DialectChannel;
  readonly #thread: string;
  /** Where `grown` is set, only the state's values are those of the checkpoint. */
  #last: { checkpoint: string; state: GraphState; grown?: true } | undefined;

  constructor(channel: DialectChannel, thread: string) {
    this.#channel = channel;
    this.#thread = thread;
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
    if (growth && last?.checkpoint === growth.after) {
      const values = { ...growth.fields, messages: [...messagesIn(last.state), ...growth.added] };
      this.#last = { checkpoint, state: { ...last.state, values }, grown: true };
    } else this.#last = { checkpoint, state: await stateOf(this.#channel, this.#thread, checkpoint) };
    return this.#last.state;
  }
}
