import { StreamController } from "@langchain/langgraph-sdk/stream";
import { StreamOrchestrator } from "@langchain/langgraph-sdk/ui";
import { HttpAgent } from "@ag-ui/client";
import { Chat } from "@ai-sdk/react";
import { DefaultChatTransport } from "ai";
import { expect, onTestFinished } from "vitest";
import { ThreadwireRunner } from "../../src/copilotkit/index.ts";
import { recipe } from "../support/servers/site.ts";
import { clientOf, saying } from "./langgraph/gateway.ts";

// A page on each dialect's real client, without the browser. All are on the graph "agent", and have the same methods:
// `say` sends a message, and `load` loads the thread and follows its run. Both resolve when the run is over. `messages`
// is what the client holds, `error` what it shows as one, and `received` all that the gateway has sent it.

/** A browser's `fetch` that keeps the text of every response as it arrives. */
function tapped(headers) {
  const received = [];
  async function tap(url, init) {
    const response = await fetch(url, {
      ...init,
      headers: { ...Object.fromEntries(new Headers(init?.headers)), "user-agent": "Mozilla/5.0", ...headers },
    });
    const decoder = new TextDecoder();
    const transform = (bytes, next) => (received.push(decoder.decode(bytes, { stream: true })), next.enqueue(bytes));
    return new Response(response.body?.pipeThrough(new TransformStream({ transform })), response);
  }
  return { fetch: tap, received: () => received.join("") };
}

const documented = recipe("ai-sdk.md", "function shownParts");
const shownParts = (
  await import(
    `data:text/javascript,export ${encodeURIComponent(documented.slice(documented.indexOf("function shownParts")))}`
  )
).shownParts;

function useChat(url, id, headers) {
  const { fetch, received } = tapped(headers);
  const api = `${url}/ai-sdk/agent`;
  const chat = new Chat({ id, transport: new DefaultChatTransport({ api, fetch }) });
  onTestFinished(() => chat.stop());
  return {
    received,
    say: (text) => chat.sendMessage({ text }),
    async load() {
      chat.messages = await (await fetch(`${api}/${id}/messages`)).json();
      await chat.resumeStream();
    },
    messages: () => chat.messages.map((message) => ({ ...message, parts: shownParts(message) })),
    error: () => chat.error?.message,
  };
}

function agUiPage(agent, received, load) {
  let error;
  agent.subscribe({ onRunErrorEvent: ({ event }) => void (error = event.message) });
  onTestFinished(() => agent.detachActiveRun());
  return {
    received,
    load,
    async say(content) {
      agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
      await agent.runAgent().catch(({ message }) => (error = message));
    },
    messages: () => agent.messages,
    error: () => error,
  };
}

function agUi(url, threadId, headers) {
  const { fetch, received } = tapped(headers);
  const agent = new HttpAgent({ url: `${url}/ag-ui/agent`, threadId, fetch });
  return agUiPage(agent, received, () => agent.runAgent());
}

function copilotKit(url, threadId, headers) {
  const runner = new ThreadwireRunner({ url, headers: () => headers ?? {} });
  const events = [];
  const agent = Object.assign(new HttpAgent({ url: "", threadId }), {
    connect: () => runner.connect({ threadId }),
    run: (input) =>
      runner.run({
        threadId,
        input,
        agent: Object.assign(runner.agent("agent").clone(), { threadId, messages: input.messages }),
      }),
  });
  agent.subscribe({ onEvent: ({ event }) => void events.push(event) });
  return agUiPage(
    agent,
    () => JSON.stringify(events),
    () => agent.connectAgent(),
  );
}

const plain = ({ type, content, tool_calls, status, artifact }) => ({ type, content, tool_calls, status, artifact });

/** The class behind `useStream` of `@langchain/react`. */
function useStream(url, threadId, headers) {
  const { fetch, received } = tapped(headers);
  const client = clientOf(url, { callerOptions: { maxRetries: 0, fetch } });
  const controller = new StreamController({ assistantId: "agent", client, threadId, fetch });
  controller.activate();
  onTestFinished(() => controller.dispose());
  const shown = () => controller.rootStore.getSnapshot();
  const over = () => expect.poll(() => shown().isLoading).toBe(false);
  return {
    received,
    async say(text) {
      await controller.hydrationPromise;
      await controller.submit(saying(text)).catch(() => {});
      await over();
    },
    load: () => controller.hydrationPromise.then(over),
    messages: () => shown().messages.map(plain),
    error: () => shown().error?.message,
  };
}

/** The class behind the SDK's older `useStream`. */
function olderUseStream(url, threadId, headers) {
  const { fetch, received } = tapped(headers);
  const client = clientOf(url, { callerOptions: { maxRetries: 0, fetch } });
  const accessors = { getClient: () => client, getAssistantId: () => "agent", getMessagesKey: () => "messages" };
  const hook = new StreamOrchestrator({ assistantId: "agent", fetchStateHistory: true }, accessors);
  hook.trackStreamMode("values", "messages-tuple", "updates");
  onTestFinished(() => hook.dispose());
  async function open() {
    hook.initThreadId(threadId);
    await expect.poll(() => hook.isThreadLoading).toBe(false);
  }
  return {
    received,
    async say(text) {
      await client.threads.create({ threadId, ifExists: "do_nothing" });
      await open();
      await hook.submit(saying(text)).catch(() => {});
      await expect.poll(() => hook.isLoading).toBe(false);
    },
    async load() {
      await open();
      const [run] = await client.runs.list(threadId, { status: "running" });
      if (run) await hook.joinStream(run.run_id);
    },
    messages: () => hook.messages.map(plain),
    error: () => hook.error?.message,
  };
}

export const PAGES = {
  useChat,
  "AG-UI": agUi,
  CopilotKit: copilotKit,
  useStream,
  "the older useStream": olderUseStream,
};

/** Each page, with whether its graph is open. Only LangGraph's API reads an open graph in another way. */
export const SETUPS = Object.keys(PAGES).flatMap((name) =>
  name.includes("useStream") ? [false, true].map((open) => [name, open]) : [[name, false]],
);

export const textOn = (page) => JSON.stringify(page.messages());
