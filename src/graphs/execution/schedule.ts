import type { Send } from "@langchain/langgraph";
import type { Journal } from "./journal.ts";
import type { Head } from "../port.ts";
import type { Saver } from "../checkpoints/saver.ts";
import { nodeTriggeredBy, SENDS } from "../internals/channels.ts";
import { depthOf, taskIdsIn } from "../internals/namespaces.ts";

/** A graph or subgraph that has more to do. */
export interface Scheduled extends Head {
  nodes: string[];
  /** The heads of the graphs around it, root first. */
  outer: Head[];
}

/** What the run's unfinished graphs would do next, outermost first. */
export async function scheduled(journal: Journal, saver: Saver): Promise<Scheduled[]> {
  const { checkpoints } = saver;
  const found: Scheduled[] = [];
  for (const [ns, checkpoint] of saver.heads) {
    if (taskIdsIn(ns).some((task) => journal.finished(task))) continue;
    const { values, metadata } = (await checkpoints.get(checkpoint))!;
    const outer = Object.entries(metadata.parents ?? {}).map(([ns, checkpoint]) => ({ ns, checkpoint }));
    if (outer.some((head) => saver.head(head.ns) !== head.checkpoint)) continue;
    const nodes = new Set<string>();
    for (const [channel, packed] of Object.entries(values)) {
      const node = nodeTriggeredBy(channel);
      // A deferred node's channel is stored even when it is empty.
      if (node && (await checkpoints.values.unpack(packed)) !== undefined) nodes.add(node);
      if (channel !== SENDS) continue;
      for (const send of [await checkpoints.values.unpack(packed)].flat(2)) nodes.add((send as Send).node);
    }
    if (nodes.size > 0) found.push({ ns, checkpoint, nodes: [...nodes], outer: outer.sort(outermostFirst) });
  }
  return found.sort(outermostFirst);
}

function outermostFirst(a: Head, b: Head): number {
  return depthOf(a.ns) - depthOf(b.ns);
}
