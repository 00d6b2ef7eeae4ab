import { depthOf, taskIdsIn } from "../../engines/namespaces.ts";
import type { Heads } from "../checkpoints/heads.ts";
import type { Visitor } from "../checkpoints/visitor.ts";
import type { Head } from "../port.ts";

/** A graph or subgraph that has more to do. */
export interface Scheduled extends Head {
  nodes: string[];
  /** The heads of the graphs around it, root first. */
  outer: Head[];
}

/** What the run's unfinished graphs would do next, outermost first. */
export async function scheduled(visitor: Visitor, heads: Heads): Promise<Scheduled[]> {
  const found: Scheduled[] = [];
  for (const [ns, checkpoint] of heads.all) {
    if (taskIdsIn(ns).some((task) => heads.journal.finished(task))) continue;
    const { metadata } = (await heads.checkpoints.get(checkpoint))!;
    const outer = Object.entries(metadata.parents ?? {}).map(([ns, checkpoint]) => ({ ns, checkpoint }));
    if (outer.some((head) => heads.of(head.ns) !== head.checkpoint)) continue;
    const next = await visitor.next(checkpoint);
    const nodes = [...new Set([...next.nodes, ...next.sends])];
    if (nodes.length > 0) found.push({ ns, checkpoint, nodes, outer: outer.sort(outermostFirst) });
  }
  return found.sort(outermostFirst);
}

function outermostFirst(a: Head, b: Head): number {
  return depthOf(a.ns) - depthOf(b.ns);
}
