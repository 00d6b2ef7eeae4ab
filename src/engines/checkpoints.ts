// What an engine's checkpointer tells and asks the gateway. The gateway knows which checkpoint each namespace stands
// at, keeps every task's writes, and decides when a step must wait for the store.

import type { Fields } from "../protocol/view.ts";
import type { WireValue } from "./values.ts";

export type CheckpointFact =
  /** Gives an item its number, before any value that has the item. */
  | { t: "item"; number: number; text: string }
  /** A checkpoint is about to be put. An engine whose next tasks can start before its `put` says so at once. */
  | { t: "head"; ns: string; id: string }
  /** A checkpoint for which the graph does not wait. See `RunRequest.fresh`. */
  | ({ t: "put" } & NewCheckpoint)
  /** A task's writes. `path` is LangGraph's, such as "~__pregel_pull, tools", and empty if it gives none. */
  | { t: "writes"; ns: string; checkpoint: string; task: string; path: string; writes: [channel: string, WireValue][] };

export interface CheckpointQuestions {
  /** The checkpoint with this id, or else the head of the namespace. */
  get: [{ ns: string; id?: string | undefined }, WireCheckpoint | null];
  /** The checkpoints of all branches, latest first. Each is then read with `get`. */
  list: [CheckpointFilter, { ns: string; id: string }[]];
  /** What the channels that store no value, as a delta channel does, are rebuilt from. */
  deltas: [{ ns: string; id?: string | undefined; channels: string[] }, Record<string, WireDeltas>];
  /**
   * The texts of numbered items that the engine does not have, or must parse afresh. If they are long, the answer has
   * only the first few, and the engine asks again for the rest.
   */
  texts: [{ numbers: number[] }, string[]];
  /** The graph waits for the answer. With `drain`, it must end before its next step. */
  put: [NewCheckpoint, { drain?: boolean }];
}

export interface CheckpointFilter {
  ns?: string | undefined;
  id?: string | undefined;
  before?: string | undefined;
  metadata?: Fields | undefined;
  limit?: number | undefined;
}

/** LangGraph's checkpoint without its `channel_values`. */
export interface CheckpointHeader {
  v: number;
  id: string;
  ts: string;
  channel_versions: Record<string, number | string>;
  versions_seen: Record<string, Record<string, number | string>>;
}

export interface CheckpointMetadata {
  source: string;
  step: number;
  /** The heads of the graphs around this one, by their namespaces. */
  parents: Record<string, string>;
}

export interface WireCheckpoint {
  parent?: string | undefined;
  checkpoint: CheckpointHeader;
  metadata: CheckpointMetadata;
  values: Record<string, WireValue>;
  writes: [task: string, channel: string, WireValue][];
}

export interface WireDeltas {
  seed?: WireValue | undefined;
  writes: [task: string, WireValue][];
}

export interface NewCheckpoint {
  ns: string;
  parent?: string | undefined;
  checkpoint: CheckpointHeader;
  metadata: CheckpointMetadata;
  /** Every channel that has a value. One that is as in the parent is `null`. */
  values: Record<string, WireValue | null>;
  next: Next;
}

/** What the step after a checkpoint runs. */
export interface Next {
  /** The author's nodes whose "branch:to:" channel holds a value. */
  nodes: string[];
  /** The node of each `Send`. */
  sends: string[];
}
