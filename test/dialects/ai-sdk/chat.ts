import { Chat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses, validateUIMessages } from "ai";
import { createAgent, humanInTheLoopMiddleware, tool } from "langchain";
import { expect, onTestFinished } from "vitest";
import * as z from "zod";
import { recordingModel, toolCalls } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";

/** The class behind `useChat`, on a graph named "agent". */
export function chatOn(url, { headers, query = "", ...options } = {}) {
  const api = `${url}/ai-sdk/agent`;
  const finishes = [];
  const chat = new Chat({
    id: "chat",
    transport: new DefaultChatTransport({ api: api + query, headers }),
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    onFinish: ({ finishReason }) => finishes.push(finishReason),
    ...options,
  });
  onTestFinished(() => chat.stop());
  const lines = () => linesOf(chat.messages);
  return Object.assign(chat, {
    url,
    finishes,
    lines,
    shows: (line) => expect.poll(lines).toContain(line),
    finished: (count) => expect.poll(() => finishes.length).toBe(count),
    stopRun: async () => (await fetch(`${api}/${chat.id}/stop`, { method: "POST", headers })).json(),
    async history() {
      const messages = await (await fetch(`${api}/${chat.id}/messages`, { headers })).json();
      return messages.length > 0 ? validateUIMessages({ messages }) : messages;
    },
    /** What a page that is loaded again has. */
    reloaded: async (to = url) => chatOn(to, { headers, query, ...options, messages: await chat.history() }),
  });
}

export async function chatWith(agent, options) {
  return chatOn((await startGateway({ agent })).url, options);
}

export function linesOf(messages) {
  return messages.flatMap(({ role, parts }) =>
    parts.map((part) => {
      if ("text" in part) return `${role === "user" ? role : part.type}: ${part.text}`;
      return [part.type, part.state ?? part.data?.status].filter(Boolean).join(" ");
    }),
  );
}

/** Checks that the stream has left the client with what the history route says. */
export async function expectHistoryToAgree(chat) {
  // The client adds an id to reasoning, and keeps an approval that was granted.
  const essence = (messages) =>
    JSON.parse(JSON.stringify(messages)).map(({ id, role, parts }) => ({
      id,
      role,
      parts: parts.map(({ id: _, approval, ...part }) => ({ ...part, ...(!approval?.approved && { approval }) })),
    }));
  expect(essence(await chat.history())).toEqual(essence(chat.messages));
}

/** An agent that makes the calls that the user's message lists as JSON, and then repeats their results. */
export function shop(middleware = {}) {
  const ran = [];
  const named = (name) =>
    tool(
      ({ order }) => {
        ran.push(`${name} ${order}`);
        return { [name]: order };
      },
      { name, description: name, schema: z.object({ order: z.number() }) },
    );
  const { model } = recordingModel(function* (messages) {
    const last = messages.at(-1);
    const results = messages.slice(messages.findLastIndex(({ type }) => type !== "tool") + 1);
    if (last.type === "tool")
      yield results
        .map(({ text }) => text)
        .sort()
        .join(" ");
    else if (!last.text.startsWith("[")) yield "ok";
    else yield* ["On it.", toolCalls(...JSON.parse(last.text).map(([name, order]) => ({ name, args: { order } })))];
  });
  const graph = createAgent({
    model,
    tools: [named("find"), named("refund")],
    middleware: [humanInTheLoopMiddleware({ interruptOn: { refund: true }, ...middleware })],
  });
  return { graph, ran, ask: (...calls) => ({ text: JSON.stringify(calls) }) };
}
