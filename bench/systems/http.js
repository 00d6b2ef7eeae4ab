// Clients of the interfaces that stream over HTTP. Each gives a `chat(onText, graph)`, as a system does.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { request } from "node:http";
import { createInterface } from "node:readline";
import { json, text } from "node:stream/consumers";

/** What `useStream` asks for when a page reads the messages and the state. */
export const HOOK_MODES = ["messages-tuple", "values"];

function sender(url, headers) {
  return async (path, body, method = "POST") => {
    const sent = request(url + path, { method, headers: { "content-type": "application/json", ...headers } });
    const [response] = await once(sent.end(body && JSON.stringify(body)), "response");
    if (response.statusCode >= 300) throw new Error(`${path} gave ${response.statusCode}: ${await text(response)}`);
    return response;
  };
}

/** Calls `take` with each server-sent event's name and its data, unparsed. */
async function readEvents(response, take) {
  let event;
  for await (const line of createInterface(response)) {
    if (line.startsWith("event: ")) event = line.slice(7);
    else if (line.startsWith("data: ")) take(event, line.slice(6));
  }
}

/** By default it asks for the mode that sends the least of those that carry tokens. */
export function langgraphChat(url, { headers, modes = ["messages-tuple"], prefix = "" } = {}) {
  const post = sender(url, headers);
  return async (onText, graph = "chat") => {
    const { thread_id } = await json(await post("/threads", {}));
    let response;
    return {
      async run(script) {
        const input = { messages: [{ role: "user", content: JSON.stringify(script) }] };
        const body = { assistant_id: prefix + graph, input, stream_mode: modes };
        response = await post(`/threads/${thread_id}/runs/stream`, body);
        await readEvents(response, (event, data) => {
          const [message] = event === "messages" ? JSON.parse(data) : [];
          if (/^ai/i.test(message?.type)) onText(message.content);
        });
      },
      cancel: async () => (await post(`${response.headers["content-location"]}/cancel`, {})).resume(),
      close() {},
    };
  };
}

/** `useChat` and AG-UI's agent both send the whole conversation with each message, and so do these. */
function wholeConversation(post, path, { body, message, textIn, idIn }) {
  return (onText, graph = "chat") => {
    const [thread, messages] = [randomUUID(), []];
    return {
      async run(script) {
        messages.push(message(randomUUID(), "user", JSON.stringify(script)));
        let [id, answer] = [undefined, ""];
        await readEvents(await post(`${path}/${graph}`, body(thread, messages)), (_, data) => {
          const event = data === "[DONE]" ? {} : JSON.parse(data);
          id = idIn(event) ?? id;
          const piece = textIn(event);
          if (piece) onText(((answer += piece), piece));
        });
        messages.push(message(id, "assistant", answer));
      },
      close() {},
    };
  };
}

export function aiSdkChat(url, headers) {
  return wholeConversation(sender(url, headers), "/ai-sdk", {
    body: (id, messages) => ({ id, messages, trigger: "submit-message" }),
    message: (id, role, text) => ({ id, role, parts: [{ type: "text", text }] }),
    textIn: ({ type, delta }) => type === "text-delta" && delta,
    idIn: ({ type, messageId }) => (type === "start" ? messageId : undefined),
  });
}

export function agUiChat(url, headers) {
  return wholeConversation(sender(url, headers), "/ag-ui", {
    body: (threadId, messages) => ({ threadId, runId: randomUUID(), messages, tools: [], context: [] }),
    message: (id, role, content) => ({ id, role, content }),
    textIn: ({ type, delta }) => type === "TEXT_MESSAGE_CONTENT" && delta,
    idIn: ({ type, messageId }) => (type === "TEXT_MESSAGE_START" ? messageId : undefined),
  });
}

/** Threadwire's own protocol without a socket: commands are posted, and one stream has the thread's events. */
export function sseChat(url, headers) {
  const send = sender(url, headers);
  const command = async (body) => (await json(await send("/v1/commands", body))).result;
  return async (onText, graph = "chat") => {
    const { thread_id } = await command({ type: "create", graph });
    const response = await send(`/v1/threads/${thread_id}/events?after_seq=1`, undefined, "GET");
    let ended;
    readEvents(response, (_, data) => {
      const { type, payload } = JSON.parse(data);
      if (type === "text.delta") onText(payload.text);
      else if (type === "run.completed" || type === "run.failed") ended();
    }).catch(() => {});
    return {
      run: (script) =>
        Promise.all([
          new Promise((resolve) => (ended = resolve)),
          command({ type: "enqueue", thread_id, text: JSON.stringify(script) }),
        ]),
      close: () => response.destroy(),
    };
  };
}
