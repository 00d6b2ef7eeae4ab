import { INTERRUPTS, START } from "../../engines/channels.ts";
import type { Stops } from "../../engines/engine.ts";
import { depthOf } from "../../engines/namespaces.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Heads } from "../checkpoints/heads.ts";
import type { Visitor } from "../checkpoints/visitor.ts";
import type { Step } from "../port.ts";
import type { Scheduled } from "./schedule.ts";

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
export async function raisedInterrupts(visitor: Visitor, heads: Heads): Promise<Interrupt[]> {
  const { journal } = heads;
  const read = async (ns: string) => {
    const checkpoint = heads.of(ns)!;
    const found: Interrupt[] = [];
    for (const { task, writes } of journal.writesAt(checkpoint)) {
      const packed = writes.find(([channel]) => channel === INTERRUPTS)?.[1];
      if (!packed || journal.finished(task)) continue;
      for (const { id, value = null, response_schema } of [await visitor.decode(packed)].flat() as Interrupt[])
        found.push({ id, value, ...(response_schema && { response_schema }), steps: [{ ns, checkpoint, task }] });
    }
    return found;
  };
  const ofRoot = heads.of("") ? await read("") : [];
  if (ofRoot.length === 0) return [];

  const waiting = new Map<string, Interrupt>();
  for (const ns of [...heads.all.keys()].sort((a, b) => depthOf(a) - depthOf(b))) {
    for (const interrupt of ns === "" ? ofRoot : await read(ns)) {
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
export async function staticInterrupts(visitor: Visitor, heads: Heads): Promise<Interrupt[]> {
  const { journal } = heads;
  function search({ ns, checkpoint, parent = "", next, before, after, inside }: Stops, outer: Step[]): Interrupt[] {
    const among = (stops: Stops["before"], nodes: string[]) =>
      [...new Set(nodes)].filter((node) => node !== START && (stops === "*" || stops.includes(node)));
    const last = journal.writesAt(parent).flatMap(({ task }) => journal.nodes.get(task) ?? []);
    const own = Object.entries({ after: among(after, last), before: among(before, next) })
      .filter(([, nodes]) => nodes.length > 0)
      .map(([when, nodes]) => staticInterrupt(when, { ns, checkpoint, nodes, outer }));
    const unfinished = inside.filter(({ task }) => !journal.finished(task));
    return [...own, ...unfinished.flatMap(({ task, stops }) => search(stops, [...outer, { ns, checkpoint, task }]))];
  }
  const root = await visitor.request(heads, "stops", {});
  return root ? search(root, []) : [];
}

/** A static interrupt comes between two steps, so its `steps` name no task. */
export function staticInterrupt(when: string, { ns, checkpoint, nodes, outer }: Scheduled): Interrupt {
  const steps = [...outer, { ns, checkpoint }].map((head) => ({ task: "", ...head }));
  return { id: `${when} ${checkpoint}`, value: { [when]: nodes }, static: true, steps };
}
