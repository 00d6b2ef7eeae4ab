import { getStore } from "@langchain/langgraph";
import { createMiddleware, tool } from "langchain";
import * as z from "zod";

export const KNOWN = "What you know of the user:";

/** With auth, the gateway keeps each user's items apart, so all users can have the same namespace. */
const NAMESPACE = ["planner"];

export const remember = tool(
  async ({ topic, fact }) => {
    await getStore()!.put(NAMESPACE, topic, { fact });
    return "Remembered.";
  },
  {
    name: "remember",
    description: "Keeps a lasting fact about the user for later conversations. It replaces the last on that topic.",
    schema: z.object({ topic: z.string().describe("A word, such as diet"), fact: z.string() }),
  },
);

/** Tells the model what earlier threads have remembered. */
export const recall = createMiddleware({
  name: "recall",
  async wrapModelCall(request, handler) {
    const facts = (await getStore()!.search(NAMESPACE, { limit: 50 })).map(({ value }) => `\n- ${value.fact}`);
    if (facts.length === 0) return handler(request);
    return handler({ ...request, systemMessage: request.systemMessage.concat(`\n\n${KNOWN}${facts.join("")}`) });
  },
});
