import type { RunnableConfig } from "@langchain/core/runnables";
import type { StateSnapshot } from "@langchain/langgraph";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Address, Snapshot, StateRequest, Stops } from "../engine.ts";
import { errorText, toJson } from "../json.ts";
import { lastingNamespace } from "../namespaces.ts";
import { withSaver } from "./internals/config.ts";
import { localSubgraphs, type Compiled } from "./internals/shape.ts";
import { configAt, type Opened } from "./update.ts";

export async function snapshotsOf(
  opened: Opened,
  { ns, id, subgraphs, fields, history }: StateRequest,
): Promise<Snapshot[]> {
  const graph = withSaver(opened.graph, opened.saver);
  const at = configAt(opened, ns, id);
  const config = { ...at, configurable: { checkpoint_ns: "", ...at.configurable } };
  if (!history) return [described(await graph.getState(config, { subgraphs }), fields)];

  const before = history.before === undefined ? undefined : { configurable: { checkpoint_id: history.before } };
  const states: Snapshot[] = [];
  let size = 0;
  for await (const snapshot of graph.getStateHistory(config, {
    limit: history.limit,
    before,
    filter: history.metadata,
  })) {
    states.push(described(snapshot, fields));
    if ((size += JSON.stringify(states.at(-1)).length) > history.chars) break;
  }
  return states;
}

function described(snapshot: StateSnapshot, fields: string[] | undefined): Snapshot {
  const all: unknown = snapshot.values;
  const asked = (state: Fields) =>
    fields!.flatMap((field) => (state[field] === undefined ? [] : [[field, toJson(state[field])]]));
  return {
    values: fields ? Object.fromEntries(isFields(all) ? asked(all) : []) : toJson(all),
    next: snapshot.next,
    tasks: snapshot.tasks.map(({ id, name, path, error, interrupts, state, result }) => ({
      id,
      name,
      path,
      error: error === undefined || error === null ? null : errorText(error),
      interrupts: interrupts.map((each) => toJson(each) as Fields),
      ns: state && "configurable" in state ? (state.configurable?.checkpoint_ns as string) : undefined,
      state: state && "values" in state ? described(state, fields) : undefined,
      result: fields ? null : toJson(result),
    })),
    metadata: { ...snapshot.metadata },
    created_at: snapshot.createdAt ?? null,
    checkpoint: addressOf(snapshot.config),
    parent_checkpoint: addressOf(snapshot.parentConfig),
  };
}

function addressOf(config: RunnableConfig | undefined): Address | null {
  const { checkpoint_ns = "", checkpoint_id, checkpoint_map = null } = (config?.configurable ?? {}) as Partial<Address>;
  return checkpoint_id ? { checkpoint_ns, checkpoint_id, checkpoint_map } : null;
}

/** It reads each subgraph's state by itself, as LangGraph's option `subgraphs` would also ask the server of a `RemoteGraph`. */
export async function stopsOf(opened: Opened): Promise<Stops | null> {
  const config = configAt(opened);
  const stateAt = (graph: Compiled, checkpoint_ns: string) =>
    graph.getState({ configurable: { ...config.configurable, checkpoint_ns } });
  async function search(graph: Compiled, state: StateSnapshot): Promise<Stops | null> {
    const { checkpoint_ns: ns = "", checkpoint_id: checkpoint } = addressOf(state.config) ?? {};
    if (!checkpoint) return null;
    const inside: Stops["inside"] = [];
    const subgraphs = localSubgraphs(graph, false);
    for (const task of state.tasks) {
      const subgraph = subgraphs.find(([name]) => name === task.name)?.[1];
      if (!subgraph || !task.state || !("configurable" in task.state)) continue;
      const own = await stateAt(subgraph, task.state.configurable!.checkpoint_ns as string);
      // Older releases of LangGraph do not find the state of a lasting subgraph by its task's namespace.
      const missing = subgraph.checkpointer === true && !own.config.configurable?.checkpoint_id;
      const inner = missing ? await stateAt(subgraph, lastingNamespace(ns, task.name)) : own;
      // Until the subgraph starts in this step, its state is that of an earlier call.
      const stops = missing && inner.metadata?.parents[ns] !== checkpoint ? null : await search(subgraph, inner);
      if (stops) inside.push({ task: task.id, stops });
    }
    const listed = (stops: unknown) => (stops ?? []) as Stops["before"];
    const [before, after] = [listed(graph.interruptBefore), listed(graph.interruptAfter)];
    return {
      ns,
      checkpoint,
      parent: addressOf(state.parentConfig)?.checkpoint_id,
      next: state.next,
      before,
      after,
      inside,
    };
  }
  return search(opened.graph, await opened.graph.getState(config));
}
