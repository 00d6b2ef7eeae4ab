import type { Purpose } from "../../engines/engine.ts";
import { userKeys } from "../../engines/reserved.ts";
import type { Checkpoints } from "../checkpoints/checkpoints.ts";
import { Heads } from "../checkpoints/heads.ts";
import { againIfLost, Visitor } from "../checkpoints/visitor.ts";
import { Journal } from "../journal/journal.ts";
import type { Graph } from "../loading/graph.ts";
import type { StatePoint } from "../port.ts";

/** Does the work with a graph that stands where a thread does, outside any run. What it notes is not stored. */
export function atState<Result>(
  graph: Graph,
  { threadId: thread, start, notes, user }: StatePoint,
  checkpoints: Checkpoints,
  purpose: Purpose,
  work: (visitor: Visitor, heads: Heads) => Promise<Result>,
): Promise<Result> {
  const config = { configurable: { thread_id: thread, graph_id: graph.name, ...(user && userKeys(user)) } };
  const owner = user?.identity as string | undefined;
  return againIfLost(async () => {
    const heads = await new Heads(checkpoints, new Journal(notes)).startAt(start);
    const visitor = new Visitor(graph.engine, { graph: graph.name, thread, purpose, config, owner }, checkpoints);
    try {
      if (graph.shape.assumed) graph.learn((await visitor.request(heads, "open", {})).shape);
      return await work(visitor, heads);
    } finally {
      visitor.close();
    }
  });
}
