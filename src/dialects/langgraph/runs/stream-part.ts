import type { GraphState } from "../../../sessions/queries/states.ts";

/** One server-sent event of a run's stream. */
export type StreamPart = [event: string, data: unknown];

/** Stands for a part's data until one of the graph's states has been read. */
export class FromState {
  /** With no id, the state is the latest. */
  readonly checkpoint: string | undefined;
  /** It is called in the order of the stream. A part for which it gives `undefined` is left out. */
  readonly data: (state: GraphState) => unknown;

  constructor(checkpoint?: string, data = (state: GraphState): unknown => state.values ?? null) {
    this.checkpoint = checkpoint;
    this.data = data;
  }
}
