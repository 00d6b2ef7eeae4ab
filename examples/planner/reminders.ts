import { getConfig } from "@langchain/langgraph";
import { Client } from "@langchain/langgraph-sdk";
import { tool } from "langchain";
import * as z from "zod";

export const DUE = "This reminder is due:";

export const setReminder = tool(
  async ({ about, seconds }) => {
    // With no URL, LangGraph's client reaches the server that runs this graph, as the user whose run this is.
    await new Client().runs.create(getConfig().configurable!.thread_id as string, "planner", {
      input: { messages: [{ role: "user", content: `${DUE} ${about}` }] },
      afterSeconds: seconds,
    });
    return "The reminder is set.";
  },
  {
    name: "set_reminder",
    description: "Wakes you in this conversation after some seconds, so that you can remind the user of something.",
    schema: z.object({ about: z.string(), seconds: z.int().positive() }),
  },
);
