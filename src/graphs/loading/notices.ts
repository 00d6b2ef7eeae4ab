import type { Graph } from "./graph.ts";
import { ruleFor } from "../rules.ts";

/** What will surprise someone who knows the graph from LangGraph's own server, each with its fix. */
export function noticesFor({ name, rules, shape }: Graph, secured: boolean): string[] {
  const option = `graphs.${name}`;
  const notices: string[] = [];
  if (rules.open === true && secured) {
    notices.push(
      `every signed-in user sees all that this graph does, and may set its state and context; to limit that, set ${option}.open to the name of a permission`,
    );
  }
  if (typeof rules.open === "string" && !secured) {
    notices.push(
      `nobody can use this graph, as without auth no caller has the permission "${rules.open}"; set up auth, or set ${option}.open to true`,
    );
  }
  for (const tool of rules.show === "all" ? [] : shape.directTools) {
    if (ruleFor(rules.tools, tool).summary) continue;
    notices.push(
      `the tool "${tool}" has returnDirect, so its result is the answer, which clients do not see; to show it, set ${option}.tools.${tool}.summary to (result) => result`,
    );
  }
  const needed = rules.open ? [] : shape.contextNeeds.flatMap(({ path }) => path[0] ?? []);
  for (const field of new Set(shape.bindsContext ? [] : needed)) {
    // Where there is no context, LangGraph looks for the fields in `configurable`, which has the ids.
    if (rules.context?.includes(field) || /^(thread|run|graph|assistant|user)_id$/.test(field)) continue;
    notices.push(`the graph's context needs "${field}", which clients may not set; list it in ${option}.context`);
  }
  if (shape.ownCheckpointer) {
    notices.push(
      "the graph's own checkpointer is not used, as threads are kept by the gateway; compile it without one",
    );
  }
  return notices;
}

/** What will surprise about a graph's own long-term store, with its fix. */
export function storeNotices({ name, shape }: Graph, setting: StoreSetting): string[] {
  return shape.ownStore
    ? ownStoreNotices(`the graph "${name}" has`, "compile the graph without a store", shape.ownStore, setting)
    : [];
}

export interface StoreSetting {
  /** Other pods serve the same threads. */
  shared: boolean;
  /** The gateway's own memory has settings, such as an embedder. */
  configured: boolean;
}

/** The same for any store that takes the place of the gateway's memory. `who` and `fix` are parts of the sentence. */
export function ownStoreNotices(
  who: string,
  fix: string,
  kind: "in memory" | "other",
  { shared, configured }: StoreSetting,
): string[] {
  const instead = `${fix}, and it gets the gateway's memory`;
  if (shared && kind === "in memory")
    return [`${who} an InMemoryStore, so each pod remembers other things and a restart forgets them; ${instead}`];
  if (!configured) return [];
  return [
    `${who} a store of its own, to which the settings for memory ("store" in langgraph.json) do not apply; ${instead}`,
  ];
}
