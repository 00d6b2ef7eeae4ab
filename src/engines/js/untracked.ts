import { isCommand } from "@langchain/langgraph";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { untrackedIn, type Compiled } from "./internals/shape.ts";

/**
 * Takes the fields that LangGraph keeps out of checkpoints out of a run's chunks too. Authors put secrets and connections
 * there, so this is done before a chunk is serialised.
 */
export class Untracked {
  /** By the nodes that lead to each graph. */
  readonly #fields: Map<string, string[]>;

  constructor(graph: Compiled, withSubgraphs: boolean) {
    const graphs = [["", graph] as const, ...(withSubgraphs ? graph.getSubgraphs(undefined, true) : [])];
    this.#fields = new Map(graphs.map(([path, each]) => [path, untrackedIn(each)]));
  }

  /** A copy of a chunk of the graph in that namespace. */
  outOf(namespace: string[], mode: string, data: Fields): Fields {
    const path = namespace.flatMap((part) => (part.includes(":") ? part.split(":")[0]! : []));
    const fields = this.#fields.get(path.join("|")) ?? [];
    if (fields.length === 0) return data;
    const tracked = (state: unknown): unknown => {
      if (Array.isArray(state)) return state.map(tracked);
      if (!isFields(state)) return state;
      // A `Command` holds its fields in `update`.
      if (isCommand(state)) return { ...(state as object), update: tracked(state.update) };
      if (!fields.some((field) => field in state)) return state;
      return Object.fromEntries(Object.entries(state).filter(([field]) => !fields.includes(field)));
    };
    // In every other mode, the chunk's own fields hold the states and the updates.
    if (mode === "values") return tracked(data) as Fields;
    return Object.fromEntries(Object.entries(data).map(([name, value]) => [name, tracked(value)]));
  }
}
