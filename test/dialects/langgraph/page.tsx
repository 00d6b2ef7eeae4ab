// A page on either of LangChain's hooks. It shows what the hook gives it, and lets a test call the hook as `chat`.
import { useStream as useOlderStream } from "@langchain/langgraph-sdk/react";
import { useMessageMetadata, useStream, useSubmissionQueue, useMessages, useToolCalls } from "@langchain/react";
import { useState } from "react";
import { createRoot } from "react-dom/client";
import { line } from "./line.ts";

const address = new URL(location.href);
const { hook, token, ...given } = JSON.parse(address.searchParams.get("options"));
const options = { assistantId: "agent", reconnectDelayMs: () => 100, maxReconnectAttempts: 600, ...given };
const authorization = { Authorization: `Bearer ${token}` };
if (token && options.transport === "websocket") {
  options.webSocketFactory = (url) => new WebSocket(url, ["threadwire.v1", `bearer.${token}`]);
  options.callerOptions = {
    fetch: (url, init) => fetch(url, { ...init, headers: { ...init.headers, ...authorization } }),
  };
} else if (token) options.defaultHeaders = authorization;

const parents = {};
const heard = [];
const connections = [];
options.onConnected = ({ kind }) => void connections.push(kind);
Object.assign(window, { parents, heard, connections });

function useThreadInAddress() {
  const [threadId, setThreadId] = useState(address.searchParams.get("thread"));
  function onThreadId(id) {
    address.searchParams.set("thread", id);
    history.replaceState(null, "", address);
    setThreadId(id);
  }
  return { threadId, onThreadId };
}

function Shown({ stream, ...more }) {
  const { messages, isLoading, interrupts, error, values } = stream;
  const shown = {
    lines: messages.map(line),
    loading: isLoading,
    interrupts: interrupts.map(({ value }) => value),
    error: error?.message ?? null,
    turns: values.turns,
    ...more,
  };
  return <pre>{JSON.stringify(shown)}</pre>;
}

function Parent({ stream, id, index }) {
  parents[index] = useMessageMetadata(stream, id)?.parentCheckpointId;
  return null;
}

function Subagent({ stream, agent }) {
  const tools = useToolCalls(stream, agent).map(({ name, status }) => `${name} ${status}`);
  return <samp>{JSON.stringify([agent.name, agent.status, ...useMessages(stream, agent).map(line), ...tools])}</samp>;
}

function Current() {
  const stream = useStream({ ...options, ...useThreadInAddress(), onCompleted: ({ reason }) => heard.push(reason) });
  const queue = useSubmissionQueue(stream);
  Object.assign(window, { chat: stream, queue });
  const tools = stream.toolCalls.map(({ name, args, status, output }) => ({ name, args, status, output }));
  return (
    <>
      <Shown stream={stream} tools={tools} queued={queue.size} />
      {stream.messages.map(({ id }, index) => (
        <Parent key={id} stream={stream} id={id} index={index} />
      ))}
      {[...stream.subagents.values()].map((agent) => (
        <Subagent key={agent.id} stream={stream} agent={agent} />
      ))}
    </>
  );
}

function Older() {
  const stream = useOlderStream({ ...options, ...useThreadInAddress(), onCustomEvent: (data) => heard.push(data) });
  Object.assign(window, { chat: stream });
  const tools = stream.toolCalls.map(({ call, state }) => ({ name: call.name, args: call.args, state }));
  const branches = stream.messages.map((message) => stream.getMessagesMetadata(message)?.branchOptions?.length ?? 0);
  return (
    <>
      <Shown stream={stream} tools={tools} branches={branches} />
      {[...stream.subagents.values()].map(({ id, toolCall, status, messages }) => (
        <samp key={id}>{JSON.stringify([toolCall.args.subagent_type, status, ...messages.map(line)])}</samp>
      ))}
    </>
  );
}

createRoot(document.querySelector("main")).render(hook === "older" ? <Older /> : <Current />);
