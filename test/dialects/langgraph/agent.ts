import { Annotation, END, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { tool } from "langchain";
import * as z from "zod";
import { recordingModel, toolCalls } from "../../support/graphs.ts";

const State = Annotation.Root({ ...MessagesAnnotation.spec, topic: Annotation(), turns: Annotation() });

const weather = tool(
  ({ city }, config) => {
    config.writer({ checking: city });
    return { city, sky: "clear" };
  },
  { name: "weather", description: "The weather.", schema: z.object({ city: z.string() }) },
);

const refund = tool(({ amount }) => `refund: ${JSON.stringify(interrupt({ amount }))}`, {
  name: "refund",
  description: "Pays back, once approved.",
  schema: z.object({ amount: z.number() }),
});

/** Answers "re: <text>". A text with "slow" in it gets "so far ", and the rest once `held` resolves. */
export function supportAgent(held) {
  let rolls = 0;
  const { model, prompts } = recordingModel(async function* (messages) {
    const { text } = messages.findLast((message) => message.type === "human");
    const asked = messages.at(-1).type === "human";
    if (asked && text === "weather") {
      yield "Looking.";
      yield toolCalls({ name: "weather", args: { city: "Oslo" } }, { name: "weather", args: { city: "Rome" } });
    } else if (asked && text.includes("refund")) {
      yield toolCalls({ name: "refund", args: { amount: 5 } });
    } else if (text.includes("slow")) {
      yield* ["so ", "far "];
      await held();
      if (text.includes("fail")) throw new Error("a secret");
      yield* ["and ", "the rest"];
    } else if (text === "fail") throw new Error("a secret");
    else if (text === "roll") yield `roll ${++rolls}`;
    else if (text === "think") yield* [{ content: [{ type: "reasoning", reasoning: "hm", index: 0 }] }, "yes"];
    else yield* ["re: ", text];
  });

  const graph = new StateGraph(State)
    .addNode("chat", async ({ messages }) => ({
      messages: [await model.invoke(messages)],
      turns: messages.filter((message) => message.type === "human").length,
    }))
    .addNode("tools", new ToolNode([weather, refund]))
    .addEdge(START, "chat")
    .addConditionalEdges("chat", ({ messages }) => (messages.at(-1).tool_calls?.length ? "tools" : END))
    .addEdge("tools", "chat")
    .compile();
  return { graph, prompts };
}
