import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { ChatAnthropic } from "@langchain/anthropic";
import { ChatDeepSeek } from "@langchain/deepseek";
import { ChatGoogleGenerativeAI } from "@langchain/google-genai";
import { ChatMistralAI } from "@langchain/mistralai";
import { ChatOllama } from "@langchain/ollama";
import { ChatOpenAI } from "@langchain/openai";
import { onTestFinished } from "vitest";
import { anthropicEvents, block, completion, responseEvents } from "../support/servers/providers.ts";
import * as refusals from "./refusals.ts";

// Each provider's real client, and its wire format for a reply: `{ thought?, text?, calls?, cut? }`. `text` is in pieces,
// a call is `[name, arguments as text]`, and `cut` is "length" or "content_filter".

const base = { model: "test", apiKey: "none", maxRetries: 0 };
const callId = () => crypto.randomUUID().replaceAll("-", "").slice(0, 9);
const compatible = (url, fields?) => ({ ...base, configuration: { baseURL: url }, ...fields });

function chunks({ thought, text = [], calls = [], cut }) {
  const called = calls.map(([name, args], index) => ({
    index,
    id: callId(),
    type: "function",
    function: { name, arguments: args },
  }));
  const events = completion(
    ...(thought ? [{ reasoning_content: thought }] : []),
    ...text,
    ...(called.length > 0 ? [{ tool_calls: called }] : []),
  );
  const [end, { usage }] = events.slice(-2);
  if (cut) end.choices[0].finish_reason = cut;
  return [...events.slice(0, -2), { ...end, usage }];
}

function responses({ thought, text, calls = [], cut }) {
  const events = responseEvents(
    ...(thought ? [{ reasoning: [[thought]] }] : []),
    ...(text ? [{ text }] : []),
    ...calls.map(([call, args]) => ({ call, args: [args] })),
  );
  const unique = JSON.parse(JSON.stringify(events).replaceAll('"call_id":"', `"call_id":"${callId()}`));
  if (!cut) return unique;
  const reason = cut === "length" ? "max_output_tokens" : cut;
  const response = { ...unique.at(-1).response, status: "incomplete", incomplete_details: { reason } };
  return unique.with(-1, { type: "response.incomplete", response });
}

function messages({ thought, text, calls = [], cut, searches }) {
  const events = anthropicEvents(
    ...(thought ? [block.thinking(thought)] : []),
    ...(text ? [block.text(...text)] : []),
    ...calls.map(([name, args]) => block.tool("tool_use", `toolu_${callId()}`, name, args)),
    ...(searches ? [block.tool("server_tool_use", `srvtoolu_${callId()}`, "web_search", "{}")] : []),
  );
  if (searches) events.at(-2).delta.stop_reason = "pause_turn";
  if (cut) events.at(-2).delta.stop_reason = cut === "length" ? "max_tokens" : "refusal";
  return events;
}

/** Gemini and Ollama send arguments as objects, so a call that their model botched never leaves the server. */
function parsed(calls) {
  return calls.flatMap(([name, args]) => (args === "{}" ? { name, args: {} } : []));
}

function candidates({ thought, text = [], calls = [], cut }) {
  const called = parsed(calls).map((functionCall) => ({ functionCall }));
  const pieces = [...(thought ? [[{ text: thought, thought: true }]] : []), ...text.map((each) => [{ text: each }])];
  const finishReason = { length: "MAX_TOKENS", content_filter: "SAFETY" }[cut] ?? "STOP";
  const candidate = (parts, rest?) => ({ candidates: [{ index: 0, content: { role: "model", parts }, ...rest }] });
  return [
    ...pieces.map((parts) => candidate(parts)),
    candidate(called.length > 0 ? called : [{ text: "" }], { finishReason }),
  ];
}

function lines({ thought, text = [], calls = [], cut }) {
  const tool_calls = parsed(calls).map(({ name, args }) => ({ function: { name, arguments: args } }));
  const line = (message, rest?) => ({
    model: "test",
    message: { role: "assistant", content: "", ...message },
    ...rest,
  });
  return [
    ...(thought ? [line({ thinking: thought })] : []),
    ...text.map((content) => line({ content })),
    ...(tool_calls.length > 0 ? [line({ tool_calls })] : []),
    line({}, { done: true, done_reason: cut ?? "stop" }),
  ];
}

const serverSent = (event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`;

const providers = {
  OpenAI: { client: (url) => new ChatOpenAI(compatible(url)), events: chunks, check: refusals.openai },
  "OpenAI's Responses": {
    client: (url) => new ChatOpenAI(compatible(url, { useResponsesApi: true })),
    events: responses,
    check: refusals.responses,
  },
  Anthropic: {
    client: (url) => new ChatAnthropic({ ...base, anthropicApiUrl: url }),
    events: messages,
    check: refusals.anthropic,
  },
  Gemini: {
    client: (baseUrl) => new ChatGoogleGenerativeAI({ ...base, model: "gemini-2.5-flash", baseUrl }),
    events: candidates,
    check: refusals.gemini,
  },
  Mistral: {
    client: (serverURL) => new ChatMistralAI({ ...base, serverURL }),
    events: chunks,
    check: refusals.mistral,
  },
  vLLM: { client: (url) => new ChatOpenAI(compatible(url)), events: chunks, check: refusals.vllm },
  DeepSeek: { client: (url) => new ChatDeepSeek(compatible(url)), events: chunks, check: refusals.openai },
  Ollama: {
    client: (baseUrl) => new ChatOllama({ ...base, baseUrl }),
    events: lines,
    check: refusals.ollama,
    frame: (event) => `${JSON.stringify(event)}\n`,
    refusing: 500,
  },
};

export const PROVIDERS = Object.keys(providers);

/**
 * A provider on loopback, with its client as `model`. It gives what `next()` returns: a reply, or `{ status, words? }` to fail.
 * A reply with `hangs` never gets to its end, and one with `breaks` loses its connection there.
 */
export async function startStrict(name, next) {
  const { client, events, check, frame = serverSent, refusing = 400 } = providers[name];
  const [accepted, refused] = [[], []];
  async function answer(request, response) {
    const body = await json(request);
    const fail = (status, message) =>
      response
        .writeHead(status, { "content-type": "application/json" })
        .end(JSON.stringify({ error: name === "Ollama" ? message : { message } }));
    try {
      check(body);
    } catch (error) {
      refused.push(error.message);
      return fail(refusing, error.message);
    }
    accepted.push(body);
    const reply = next();
    if (reply.status) return fail(reply.status, reply.words ?? "Overloaded.");
    const all = events(reply).map(frame);
    response.writeHead(200, { "content-type": "text/event-stream" });
    if (!reply.hangs && !reply.breaks) return response.end(all.join(""));
    return response.write(all.slice(0, -1).join(""), () => reply.breaks && response.destroy());
  }
  const server = createServer((request, response) => void answer(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  return { url, model: client(url), accepted, refused };
}

/** A provider that gives these replies in turn, and then says "Fine.". */
export function startReplying(name, ...replies) {
  return startStrict(name, () => replies.shift() ?? { text: ["Fine."] });
}

function fileOf(mediaType, filename, bytes) {
  return {
    type: "file",
    mediaType,
    filename,
    url: `data:${mediaType};base64,${Buffer.from(bytes).toString("base64")}`,
  };
}

/** As `useChat` sends them. */
export const files = {
  png: fileOf("image/png", "cat.png", Buffer.from("\x89PNG\r\n\x1a\n a cat", "latin1")),
  tiff: fileOf("image/tiff", "scan.tiff", "II*\0 a scan"),
  pdf: fileOf("application/pdf", "bill.pdf", "%PDF-1.7 a bill"),
  mp3: fileOf("audio/mpeg", "memo.mp3", "ID3 a memo"),
  mp4: fileOf("video/mp4", "clip.mp4", "ftyp a clip"),
  csv: fileOf("text/csv", "towns.csv", "\ufefftown;rain\r\nTromsø;1031\r\n"),
};
