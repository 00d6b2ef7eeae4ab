import type { GraphConfig } from "../../engines/engine.ts";
import { isPrivateKey, isPrivateMetadata, userKeys } from "../../engines/reserved.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Graph } from "../loading/graph.ts";
import type { Job } from "../port.ts";

/** What a graph, and the factory that makes it, is told of a run. The keys are those of LangGraph's own server. */
export function runConfig(graph: Graph, job: Job): GraphConfig {
  const { user, headers, credentials, context = {}, config = {} } = job;
  const ids = { thread_id: job.threadId, run_id: job.runId, graph_id: graph.name };
  const assistant_id = job.assistantId ?? graph.name;
  const listed = (key: string) => graph.rules.context?.includes(key) === true;
  return {
    // Later keys win. Only a rule lets context replace a header, `user_id` or `assistant_id`, and nothing the rest.
    configurable: {
      ...only({ ...context, ...headers }, (key) => !isPrivateKey(key)),
      assistant_id,
      ...(user && { user_id: user.identity }),
      ...only(context, listed),
      ...ids,
      ...(user && userKeys(user)),
      ...(credentials !== undefined && { credentials }),
    },
    metadata: {
      ...only({ ...job.metadata, ...config.metadata }, (key) => !isPrivateMetadata(key)),
      assistant_id,
      ...ids,
      run_attempt: job.attempt ?? 1,
      langgraph_version: graph.engine.loaded.version,
    },
    ...contextOf(graph, job),
    ...(config.tags && { tags: config.tags }),
    ...(config.recursion_limit !== undefined && { recursionLimit: config.recursion_limit }),
    interruptBefore: config.interrupt_before,
    interruptAfter: config.interrupt_after,
  };
}

/** A graph may count on there being a context. An empty one must not replace its own, or fail its schema. */
function contextOf({ shape }: Graph, { context }: Job): { context?: Fields } {
  if (context) return { context };
  return shape.bindsContext || shape.contextNeeds.length > 0 ? {} : { context: {} };
}

function only(fields: Fields, keeps: (key: string) => boolean): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([key]) => keeps(key)));
}
