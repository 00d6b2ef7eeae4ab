// The graph by itself: no store, no socket, and but for the agent's loop no checkpointer.
import { MemorySaver } from "@langchain/langgraph";
import { Tally } from "../tally.js";
import { answer } from "./agent.js";
import { graph } from "./project/chat.js";
import { agentWith } from "./project/loop.js";

answer("runs", async (count, script) => {
  const tally = new Tally();
  const messages = [{ role: "user", content: JSON.stringify(script) }];
  const run = async () => {
    const read = tally.reader(script.tokens);
    for await (const [chunk] of await graph.stream({ messages }, { streamMode: "messages" })) read(chunk.content);
  };
  await Promise.all(Array.from({ length: count }, run));
  await tally.complete();
});

answer("firstToken", async () => {
  const messages = [{ role: "user", content: JSON.stringify({ tokens: 2, everyMs: 5 }) }];
  const began = performance.now();
  const chunks = await graph.stream({ messages }, { streamMode: "messages" });
  await chunks.next();
  const first = performance.now() - began;
  while (!(await chunks.next()).done);
  return { first };
});

answer("loop", async (script) => {
  const messages = [{ role: "user", content: JSON.stringify(script) }];
  const config = { streamMode: "messages", configurable: { thread_id: "loop" } };
  const chunks = await agentWith(new MemorySaver()).stream({ messages }, config);
  while (!(await chunks.next()).done);
});

let history = [];
answer("remember", async (turns, script) => {
  const messages = Array.from({ length: turns * 2 - 1 }, (_, index) => ({
    role: index % 2 ? "assistant" : "user",
    content: JSON.stringify(script),
  }));
  history = (await graph.invoke({ messages })).messages;
});
answer("turn", async (script) => {
  const messages = [...history, { role: "user", content: JSON.stringify(script) }];
  const chunks = await graph.stream({ messages }, { streamMode: "messages" });
  while (!(await chunks.next()).done);
});
