import { MemorySaver } from "@langchain/langgraph";
import { taskStartIn } from "../../../../src/engines/js/internals/tasks.ts";

export const HELLO = { messages: [{ role: "user", content: "hello" }] };

/** LangGraph's own saver, keeping a list of what it is handed. */
export class ListingSaver extends MemorySaver {
  checkpoints = [];
  writes = [];

  put(config, checkpoint, metadata, ...rest) {
    const { checkpoint_ns: ns } = config.configurable;
    this.checkpoints.push({ ns, values: { ...checkpoint.channel_values }, metadata });
    return super.put(config, checkpoint, metadata, ...rest);
  }

  putWrites(config, writes, task, path) {
    this.writes.push({ task, path, channels: writes.map(([channel]) => channel), writes });
    return super.putWrites(config, writes, task, path);
  }
}

/** Runs a graph on a saver of its own, and returns what the saver and a callback handler were told. */
export async function observe(graph, input = HELLO, saver = new ListingSaver()) {
  const chains = [];
  const handler = {
    awaitHandlers: true,
    handleChainStart(_chain, input, runId, parentId, tags, metadata, _type, name) {
      chains.push({ input, runId, parentId, metadata, name, task: taskStartIn(tags, metadata) });
    },
    handleChainEnd(output, runId) {
      chains.find((chain) => chain.runId === runId).output = output;
    },
  };
  graph.checkpointer = saver;
  const config = { configurable: { thread_id: "thread" } };
  const result = await graph
    .invoke(input, { ...config, durability: "sync", callbacks: [handler] })
    .catch((error) => error);
  return { result, saver, config, chains, tasks: chains.filter((chain) => chain.task) };
}
