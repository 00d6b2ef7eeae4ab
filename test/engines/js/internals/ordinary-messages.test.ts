import { AIMessage, AIMessageChunk, HumanMessage, SystemMessage, ToolMessage } from "@langchain/core/messages";
import { MemorySaver } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { imprintOf, ordinaryMessage } from "../../../../src/engines/js/internals/ordinary-messages.ts";

const { serde } = new MemorySaver();

test.for([
  new HumanMessage({ id: "1", content: "hi", name: undefined }),
  new HumanMessage({ contentBlocks: [{ type: "text", text: "hi" }] }),
  new SystemMessage("Be brief."),
  new AIMessage({ content: "", tool_calls: [{ id: "c", name: "work", args: { list: [1] } }] }),
  new AIMessageChunk({ content: "", tool_call_chunks: [{ id: "c", index: 0, name: "work", args: "{}" }] }),
  new ToolMessage({ tool_call_id: "c", content: "ok", status: "success", artifact: { rows: 1 } }),
])("the shortcut loads message %# as LangGraph's serialiser does", async (message) => {
  const [type, bytes] = await serde.dumpsTyped(message);
  expect(ordinaryMessage(new TextDecoder().decode(bytes))).toStrictEqual(await serde.loadsTyped(type, bytes));
  expect(imprintOf(message)).toBeDefined();
});
