import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/**
 * A model provider on loopback. `script(body, number)` gives the server-sent events that answer each request, or an
 * object to send whole.
 */
export async function startProvider(script) {
  const requests = [];
  async function answer(request, response) {
    const body = await json(request);
    requests.push({ path: request.url, headers: request.headers, body });
    const events = script(body, requests.length);
    if (!events[Symbol.iterator] && !events[Symbol.asyncIterator])
      return response.setHeader("content-type", "application/json").end(JSON.stringify(events));
    response.setHeader("content-type", "text/event-stream");
    for await (const event of events)
      response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
    return response.end();
  }
  const server = createServer((request, response) => void answer(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}

/** OpenAI's chat completions: a chunk for each delta, or for each piece of text. */
export function completion(...deltas) {
  const base = { id: `chatcmpl-${crypto.randomUUID()}`, object: "chat.completion.chunk", created: 1, model: "test" };
  const chunk = (delta, finish_reason = null) => ({ ...base, choices: [{ index: 0, delta, finish_reason }] });
  return [
    chunk({ role: "assistant", content: "" }),
    ...deltas.map((delta) => chunk(typeof delta === "string" ? { content: delta } : delta)),
    chunk({}, deltas.some((delta) => delta.tool_calls) ? "tool_calls" : "stop"),
    { ...base, choices: [], usage: { prompt_tokens: 10, completion_tokens: 5, total_tokens: 15 } },
  ];
}

/** A delta of a completion that opens a tool call, or with no name goes on with its arguments. */
export function callDelta(index, text, name?) {
  const opening = name && { id: `call_${index}`, type: "function" };
  return { tool_calls: [{ index, ...opening, function: { name, arguments: text } }] };
}

/** OpenAI's Responses API. Each item is `{ reasoning }` (parts, in pieces), `{ text }` or `{ call, args }`. */
export function responseEvents(...items) {
  const response = { id: `resp_${crypto.randomUUID()}`, object: "response", model: "test", output: [] };
  const events = [{ type: "response.created", response: { ...response, status: "in_progress" } }];
  const output = items.map(({ reasoning, text, call, args }, output_index) => {
    const id = `item_${output_index}`;
    const add = (type, fields) => events.push({ type: `response.${type}`, output_index, item_id: id, ...fields });
    let item;
    if (reasoning) {
      add("output_item.added", { item: { id, type: "reasoning", summary: [] } });
      for (const [summary_index, pieces] of reasoning.entries()) {
        add("reasoning_summary_part.added", { summary_index, part: { type: "summary_text", text: "" } });
        for (const delta of pieces) add("reasoning_summary_text.delta", { summary_index, delta });
      }
      item = {
        id,
        type: "reasoning",
        summary: reasoning.map((part) => ({ type: "summary_text", text: part.join("") })),
      };
    } else if (text) {
      item = { id, type: "message", role: "assistant", content: [] };
      add("output_item.added", { item });
      for (const delta of text) add("output_text.delta", { content_index: 0, delta });
      item = { ...item, content: [{ type: "output_text", text: text.join(""), annotations: [] }] };
    } else {
      item = { id, type: "function_call", call_id: `call_${output_index}`, name: call, arguments: "" };
      add("output_item.added", { item });
      for (const delta of args) add("function_call_arguments.delta", { delta });
      item = { ...item, arguments: args.join("") };
    }
    add("output_item.done", { item });
    return item;
  });
  const usage = { input_tokens: 10, output_tokens: 5, total_tokens: 15 };
  return [...events, { type: "response.completed", response: { ...response, status: "completed", output, usage } }];
}

/** Anthropic's Messages API. Each block is its opening followed by its deltas. */
export function anthropicEvents(...blocks) {
  const usage = { input_tokens: 10, output_tokens: 0 };
  const message = { id: `msg_${crypto.randomUUID()}`, type: "message", role: "assistant", content: [], usage };
  const stop_reason = blocks.some(([opening]) => opening.type === "tool_use") ? "tool_use" : "end_turn";
  return [
    { type: "message_start", message: { ...message, model: "test" } },
    ...blocks.flatMap(([content_block, ...deltas], index) => [
      { type: "content_block_start", index, content_block },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: 5 } },
    { type: "message_stop" },
  ];
}

export const block = {
  text: (...pieces) => [{ type: "text", text: "" }, ...pieces.map((text) => ({ type: "text_delta", text }))],
  thinking: (...pieces) => [
    { type: "thinking", thinking: "" },
    ...pieces.map((thinking) => ({ type: "thinking_delta", thinking })),
    { type: "signature_delta", signature: "signed" },
  ],
  tool: (type, id, name, ...pieces) => [
    { type, id, name, input: {} },
    ...pieces.map((partial_json) => ({ type: "input_json_delta", partial_json })),
  ],
};
