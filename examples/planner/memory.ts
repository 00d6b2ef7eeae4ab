import { getConfig, getStore } from "@langchain/langgraph";
import { createMiddleware, tool } from "langchain";
import * as z from "zod";

export const KNOWN = "What you know of the user:";

/** Each user has a namespace. A label may hold no dot or colon, and an id such as an email address does. */
function namespace(): string[] {
  const user = String(getConfig().configurable?.langgraph_auth_user_id ?? "local");
  return ["planner", encodeURIComponent(user).replaceAll(".", "%2E")];
}

export const remember = tool(
  async ({ topic, fact }) => {
    await getStore()!.put(namespace(), topic, { fact });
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
    const facts = (await getStore()!.search(namespace(), { limit: 50 })).map(({ value }) => `\n- ${value.fact}`);
    if (facts.length === 0) return handler(request);
    return handler({ ...request, systemMessage: request.systemMessage.concat(`\n\n${KNOWN}${facts.join("")}`) });
  },
});
