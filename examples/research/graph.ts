import { setTimeout as sleep } from "node:timers/promises";
import { AIMessage, SystemMessage } from "@langchain/core/messages";
import { END, interrupt, MessagesValue, START, StateGraph, StateSchema } from "@langchain/langgraph";
import * as z from "zod";
import { modelOr, spoken } from "../model.ts";
import { LIBRARY, type Source } from "./library.ts";

const State = new StateSchema({
  messages: MessagesValue,
  sources: z.array(z.custom<Source>()).default(() => []),
  plan: z.string().default(""),
});

const planner = modelOr((_, signal) =>
  spoken("The sources cover the transport, resuming and storage. I will say what each adds, and cite it.", signal),
);

const author = modelOr((_, signal) =>
  spoken(
    `A stream survives a lost connection when its events are **stored before they are sent**.

A WebSocket cannot resume by itself [1]. Server-sent events show the way: the client names the last event that it saw [2]. An append-only log then lets any server go on from that very point [3].`,
    signal,
  ),
);

function briefing(task: string, sources: Source[]): SystemMessage {
  return new SystemMessage(
    [task, ...sources.map((source, index) => `[${index + 1}] ${source.title}: ${source.excerpt}`)].join("\n"),
  );
}

export const graph = new StateGraph(State)
  .addNode("collect_sources", async (_, { writer, signal }) => {
    for (const [index, { title }] of LIBRARY.entries()) {
      await sleep(200, undefined, { signal });
      writer?.({ id: "reading", type: "progress", done: index + 1, total: LIBRARY.length, title });
    }
    return { sources: LIBRARY };
  })
  .addNode("think", async ({ messages, sources }) => {
    const plan = await planner.invoke([
      briefing("Plan an answer from these sources, in two sentences.", sources),
      ...messages,
    ]);
    return { plan: plan.text };
  })
  .addNode("write", async ({ messages, sources, plan }) => {
    const task = `Answer from these sources and cite them as [1]. Your plan: ${plan}`;
    return { messages: [await author.invoke([briefing(task, sources), ...messages])] };
  })
  .addNode("review", () => {
    const verdict: unknown = interrupt({ question: "Publish this answer? Say yes, or say what is wrong with it." });
    const agreed = verdict === true || (typeof verdict === "string" && /^\s*(yes|true)[.!]?\s*$/i.test(verdict));
    const note = typeof verdict === "string" ? ` Your note: ${verdict}` : "";
    return { messages: [new AIMessage(agreed ? "Published." : `Not published.${note}`)] };
  })
  .addEdge(START, "collect_sources")
  .addEdge("collect_sources", "think")
  .addEdge("think", "write")
  .addEdge("write", "review")
  .addEdge("review", END)
  .compile();
