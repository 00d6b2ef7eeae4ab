import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { toJson } from "../json.ts";
import { untrackedIn, withSubgraphs, type Compiled } from "./internals/shape.ts";

/**
 * Takes the fields that LangGraph keeps out of checkpoints out of a run's chunks too. Authors put secrets and connections
 * there, so this is done before a chunk is serialised.
 */
export class Untracked {
  readonly #ofRoot: Set<string>;
  /** Graphs hand their state to each other, so the name of any graph's untracked field counts in all of them. */
  readonly #ofAll: Set<string>;

  constructor(root: Compiled) {
    this.#ofRoot = new Set(untrackedIn(root));
    this.#ofAll = new Set(withSubgraphs(root).flatMap(untrackedIn));
  }

  /** LangGraph cannot list a graph that a function invokes, so each graph is also added as it starts. */
  add(graph: Compiled): void {
    for (const field of untrackedIn(graph)) this.#ofAll.add(field);
  }

  /** A copy of a chunk of the root graph, or of a subgraph. */
  outOf(mode: string, data: Fields, isRoot = false): Fields {
    if (this.#ofAll.size === 0) return data;
    // Inputs and outputs can hold a state at any depth, as in a `Send` or a `Command`.
    if (mode === "tasks" || mode === "events")
      return eachField(data, (value) => value && toJson(value, Infinity, this.#ofAll));
    const fields = isRoot ? this.#ofRoot : this.#ofAll;
    const tracked = (state: unknown): unknown => {
      if (Array.isArray(state)) return state.map(tracked);
      if (!isFields(state) || !Object.keys(state).some((field) => fields.has(field))) return state;
      return Object.fromEntries(Object.entries(state).filter(([field]) => !fields.has(field)));
    };
    return mode === "values" ? (tracked(data) as Fields) : eachField(data, tracked);
  }
}

function eachField(data: Fields, change: (value: unknown) => unknown): Fields {
  return Object.fromEntries(Object.entries(data).map(([name, value]) => [name, change(value)]));
}
