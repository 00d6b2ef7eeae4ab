import type { GraphState } from "../../../sessions/queries/states.ts";

/** One server-sent event of a run's stream. */
export type StreamPart = [event: string, data: unknown];

/** A state as the messages of the checkpoint `after`, then those that were `added`, and its other `fields`. */
export interface Growth {
  /** It is empty where the thread had no checkpoint. */
  after: string;
  added: unknown[];
  fields: object;
}

/** Stands for a part's data until one of the graph's states has been read. */
export class FromState {
  /** With no id, the state is the latest. */
  readonly checkpoint: string | undefined;
  /** It is called in the order of the stream. A part for which it gives `undefined` is left out. */
  readonly data: (state: GraphState) => unknown;

  /** Set where `data` reads only the state's values, and the run has recorded how they follow from an earlier state's. */
  readonly growth: Growth | undefined;

  constructor(checkpoint?: string, data = (state: GraphState): unknown => state.values ?? null, growth?: Growth) {
    this.growth = growth;
    this.checkpoint = checkpoint;
    this.data = data;
  }
}
