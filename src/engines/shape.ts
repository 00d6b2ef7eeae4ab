import type { Fields } from "../protocol/view.ts";

/** What an engine can learn of a graph without running it. */
export interface Shape {
  /** Written with the functional API: it has no state fields, and its tasks are not known in advance. */
  functional: boolean;
  /** The fields of its state, without those that LangGraph or an agent's factory keeps for itself. */
  state: string[];
  /** The fields that LangGraph keeps out of checkpoints. Authors put secrets there. */
  untracked: string[];
  /** The fields that the graph reads from its input. */
  input: string[];
  /** The author declared an input schema apart from the state. The one that an agent's factory makes does not count. */
  declaresInput: boolean;
  /** What its context schema finds wrong with an empty context. */
  contextNeeds: Problem[];
  /** The author's nodes, with those of its subgraphs. */
  nodes: string[];
  /** The root graph's own nodes, in the order in which they were added. */
  rootNodes: string[];
  /** The nodes that every input goes to first. It is missing if a conditional edge decides that. */
  entry?: string[] | undefined;
  /** If an agent's factory made the root graph: the node that calls its model. */
  modelNode?: string | undefined;
  tools: string[];
  /** The tools whose result ends the run, in place of an answer. */
  directTools: string[];
  /** It, or a subgraph, has `interruptBefore` or `interruptAfter`. */
  staticInterrupts: boolean;
  recursionLimit: number;
  /** `withConfig` gave it a context. */
  bindsContext: boolean;
  ownCheckpointer: boolean;
  /** It has a long-term store of its own, which it keeps. An empty `InMemoryStore` is not one: it gets the gateway's memory. */
  ownStore?: "in memory" | "other" | undefined;
}

/** What one of the author's schemas finds wrong with a value. */
export interface Problem {
  path: string[];
  message: string;
}

/** A graph's JSON Schemas. A state whose types are only in its source has schemas with the fields' names alone. */
export type Schemas = Record<"input" | "output" | "state" | "config", Fields | undefined>;
