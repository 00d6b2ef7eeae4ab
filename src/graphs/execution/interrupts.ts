import type { RunnableConfig } from "@langchain/core/runnables";
import { START, type StateSnapshot } from "@langchain/langgraph";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Journal } from "./journal.ts";
import type { Step } from "../port.ts";
import type { Saver } from "../checkpoints/saver.ts";
import type { Scheduled } from "./schedule.ts";
import type { Compiled } from "../internals/shape.ts";
import { INTERRUPTS } from "../internals/channels.ts";
import { isInvalidResume } from "../internals/markers.ts";
import { depthOf, lastingNamespace } from "../internals/namespaces.ts";

/** A place where the graph waits for an answer. */
export interface Interrupt {
  id: string;
  value: unknown;
  response_schema?: Fields;
  static?: true;
  steps: Step[];
}

/**
 * The `interrupt()` calls that wait for an answer. Each is also written by every task around the one that raised it,
 * and those copies go stale, so it counts only while the innermost task still holds it.
 */
export async function raisedInterrupts(journal: Journal, saver: Saver): Promise<Interrupt[]> {
  const read = async (ns: string) => {
    const checkpoint = saver.head(ns)!;
    const found: Interrupt[] = [];
    for (const { task, writes } of journal.writesAt(checkpoint)) {
      const packed = writes.find(([channel]) => channel === INTERRUPTS)?.[1];
      if (!packed || journal.finished(task)) continue;
      const raised = [await saver.checkpoints.values.unpack(packed)].flat() as Omit<Interrupt, "steps">[];
      found.push(...raised.map((interrupt) => ({ ...interrupt, steps: [{ ns, checkpoint, task }] })));
    }
    return found;
  };
  if (!saver.head("") || (await read("")).length === 0) return [];

  const waiting = new Map<string, Interrupt>();
  for (const ns of [...saver.heads.keys()].sort((a, b) => depthOf(a) - depthOf(b))) {
    for (const interrupt of await read(ns)) {
      const outer = waiting.get(interrupt.id)?.steps ?? [];
      waiting.set(interrupt.id, { ...interrupt, steps: [...outer, ...interrupt.steps] });
    }
  }
  return [...waiting.values()].filter(({ id, steps }) => {
    const noted = [...journal.messages.values()].findLast((note) => note.interrupt === id);
    return !noted || noted.steps.at(-1)?.task === steps.at(-1)!.task;
  });
}

/** The `interruptBefore` and `interruptAfter` stops that the graph stands at, whether or not they were answered. */
export async function staticInterrupts(
  graph: Compiled,
  config: RunnableConfig,
  journal: Journal,
): Promise<Interrupt[]> {
  async function search(each: Compiled, state: StateSnapshot, outer: Step[]): Promise<Interrupt[]> {
    const { checkpoint_ns: ns = "", checkpoint_id: checkpoint } = state.config.configurable as Record<string, string>;
    if (!checkpoint) return [];
    const among = (stops: unknown, nodes: string[]) =>
      [...new Set(nodes)].filter(
        (node) => node !== START && (stops === "*" || (Array.isArray(stops) && stops.includes(node))),
      );
    const parent = state.parentConfig?.configurable?.checkpoint_id as string | undefined;
    const last = journal.writesAt(parent ?? "").flatMap(({ task }) => journal.nodes.get(task) ?? []);
    const stops = { after: among(each.interruptAfter, last), before: among(each.interruptBefore, state.next) };
    const found = Object.entries(stops)
      .filter(([, nodes]) => nodes.length > 0)
      .map(([when, nodes]) => staticInterrupt(when, { ns, checkpoint, nodes, outer }));
    for (const task of state.tasks) {
      if (!task.state || !("tasks" in task.state) || journal.finished(task.id)) continue;
      for await (const [, subgraph] of each.getSubgraphsAsync(task.name)) {
        // Older releases of LangGraph leave the state of a lasting subgraph out of its parent's.
        const at = { configurable: { ...config.configurable, checkpoint_ns: lastingNamespace(ns, task.name) } };
        const missing = subgraph.checkpointer === true && !task.state.config.configurable?.checkpoint_id;
        const inner = missing ? await subgraph.getState(at, { subgraphs: true }) : task.state;
        // Until the subgraph starts in this step, its state is that of an earlier call.
        if (missing && inner.metadata?.parents[ns] !== checkpoint) continue;
        found.push(...(await search(subgraph, inner, [...outer, { ns, checkpoint, task: task.id }])));
      }
    }
    return found;
  }
  return search(graph, await graph.getState(config, { subgraphs: true }), []);
}

/** A static interrupt comes between two steps, so its `steps` name no task. */
export function staticInterrupt(when: string, { ns, checkpoint, nodes, outer }: Scheduled): Interrupt {
  const steps = [...outer, { ns, checkpoint }].map((head) => ({ task: "", ...head }));
  return { id: `${when} ${checkpoint}`, value: { [when]: nodes }, static: true, steps };
}

/** Why a node's `responseSchema` refused its answer, if that is what the error is. The node can be asked again. */
export function refusalIn(error: unknown): string | undefined {
  for (let depth = 0; isFields(error) && depth < 10; depth++, error = error.cause) {
    if (!isInvalidResume(error)) continue;
    return Array.isArray(error.issues) ? (error.issues as Error[]).map(({ message }) => message).join(" ") : "";
  }
  return undefined;
}
