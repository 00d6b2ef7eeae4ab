import { tool } from "@langchain/core/tools";
import { interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import * as z from "zod";
import { ScriptedModel, toolCalls } from "../../support/graphs.ts";

/** To "work" it calls a tool, which lasts until `done`. To "ask" it pauses twice, and to "fail" it throws. */
export function agent(done) {
  const model = new ScriptedModel((messages) => [messages.at(-1).text === "work" ? toolCalls({ name: "work" }) : "ok"]);
  const work = tool(() => done.then(() => "done"), { name: "work", schema: z.object({}) });
  return new StateGraph(MessagesAnnotation)
    .addNode("model", async ({ messages }) => {
      const { text } = messages.at(-1);
      if (text === "fail") throw new Error("private words");
      if (text === "ask") ["first?", "second?"].forEach((question) => interrupt(question));
      return { messages: [await model.invoke(messages)] };
    })
    .addNode("tools", new ToolNode([work]))
    .addEdge(START, "model")
    .addConditionalEdges("model", toolsCondition)
    .addEdge("tools", "model")
    .compile();
}
