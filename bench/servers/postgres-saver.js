// The same graph, with LangGraph's own checkpointer for Postgres.
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { answer } from "./agent.js";
import { graph } from "./project/chat.js";

const checkpointer = PostgresSaver.fromConnString(process.env.URL);
const saved = graph.builder.compile({ checkpointer });

answer("setup", () => checkpointer.setup());
answer("turns", async (scripts) => {
  for (const script of scripts) {
    const input = { messages: [{ role: "user", content: JSON.stringify(script) }] };
    await saved.invoke(input, { configurable: { thread_id: "t" } });
  }
});
