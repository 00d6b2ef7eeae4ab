// What each provider refuses to be sent, as a function from a request's body to the error's message. The rules are those
// of the providers' API references and error messages; no real provider is asked.

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

function typeOf(dataUrl) {
  return /^data:([^;,]*)/.exec(dataUrl)?.[1];
}

function check(holds, problem) {
  if (!holds) throw new Error(problem);
}

function checkPicture(type, known = PICTURES) {
  check(known.includes(type), "You uploaded an unsupported image.");
}

/** Each call has a result right after it, and each result a call. `turns` are `{ calls, results }`, with ids. */
function checkPairs(turns) {
  let open = [];
  for (const { calls = [], results = [] } of turns) {
    for (const id of results) check(open.includes(id), `No call precedes the result ${id}.`);
    open = open.filter((id) => !results.includes(id));
    if (results.length > 0) continue;
    check(open.length === 0, `The call ${open[0]} is not followed by its result.`);
    open = calls;
  }
  check(open.length === 0, `The call ${open[0]} is not followed by its result.`);
}

function partsOf(content) {
  return Array.isArray(content) ? content : [{ type: "text", text: content ?? "" }];
}

export function openai({ messages }) {
  checkPairs(
    messages.map(({ tool_calls, tool_call_id }) => ({
      calls: tool_calls?.map(({ id }) => id),
      results: tool_call_id && [tool_call_id],
    })),
  );
  for (const { type, ...part } of messages.flatMap(({ content }) => partsOf(content))) {
    check(["text", "image_url", "input_audio", "file"].includes(type), `Invalid value for a part's type: ${type}.`);
    check(Object.keys(part).join() === type, `Unknown parameter in a part: ${Object.keys(part).join()}.`);
    if (type === "image_url") checkPicture(typeOf(part.image_url.url));
    if (type === "file") check(typeOf(part.file.file_data) === "application/pdf", "Invalid file data.");
  }
}

export function responses({ input }) {
  const ids = (type) => input.filter((item) => item.type === type).map(({ call_id }) => call_id);
  const [calls, results] = [ids("function_call"), ids("function_call_output")];
  for (const id of calls) check(results.includes(id), `No tool output found for function call ${id}.`);
  for (const id of results) check(calls.includes(id), `No tool call found for function call output ${id}.`);
  for (const [index, { type, content }] of input.entries()) {
    const next = input[index + 1];
    if (type === "reasoning")
      check(next && next.role !== "user", "An item of type 'reasoning' lacks its required following item.");
    for (const part of Array.isArray(content) ? content : []) {
      check(/^(input_(text|image|file)|output_text)$/.test(part.type), `Invalid value: ${part.type}.`);
      if (part.type === "input_image") checkPicture(typeOf(part.image_url));
    }
  }
}

export function mistral(body) {
  openai(body);
  for (const [index, { role, content, tool_calls }] of body.messages.entries()) {
    check(role !== "user" || body.messages[index - 1]?.role !== "tool", "Unexpected role 'user' after role 'tool'");
    check(role !== "assistant" || content?.length || tool_calls, "Assistant message must have content or tool_calls.");
    for (const { id } of tool_calls ?? [])
      check(/^[a-zA-Z0-9]{9}$/.test(id), "A call's id must be 9 letters or digits.");
  }
}

/** With the chat template of Mistral's or Gemma's models, which vLLM applies to calls whose arguments it has parsed. */
export function vllm(body) {
  openai(body);
  for (const call of body.messages.flatMap(({ tool_calls }) => tool_calls ?? [])) JSON.parse(call.function.arguments);
  const spoken = body.messages.filter(
    ({ role, tool_calls }) => role === "user" || (role === "assistant" && !tool_calls),
  );
  for (const [index, { role }] of spoken.entries())
    check((role === "user") === (index % 2 === 0), "Conversation roles must alternate user/assistant/user/assistant.");
}

export function anthropic({ messages }) {
  check(!/\\ud[89a-f]/.test(JSON.stringify(messages)), "The request body is not valid JSON: no low surrogate.");
  const ids = (content, type, key) => partsOf(content).flatMap((part) => (part.type === type ? part[key] : []));
  checkPairs(
    messages.map(({ content }) => ({
      calls: ids(content, "tool_use", "id"),
      results: ids(content, "tool_result", "tool_use_id"),
    })),
  );
  for (const { content } of messages) {
    const parts = partsOf(content);
    for (const id of ids(content, "server_tool_use", "id"))
      check(
        parts.some(({ tool_use_id }) => tool_use_id === id),
        `messages.1: The call ${id} has no result block.`,
      );
    check(parts.length > 0, "All messages must have non-empty content.");
    check(parts.at(-1).type !== "thinking", "The final block in an assistant message cannot be `thinking`.");
    for (const { type, text, source, input } of parts) {
      if (type === "text") check(/\S/.test(text), "Text content blocks must contain non-whitespace text.");
      if (type === "tool_use") check(typeof input === "object", "tool_use.input: Input should be a valid dictionary.");
      if (type === "image") checkPicture(source.media_type);
      if (type === "document") check(source.media_type === "application/pdf", "document.source.media_type is wrong.");
    }
  }
}

export function gemini({ contents }) {
  const names = (parts, key) => parts.flatMap((part) => part[key]?.name ?? []);
  checkPairs(
    contents.map(({ parts }) => ({ calls: names(parts, "functionCall"), results: names(parts, "functionResponse") })),
  );
  for (const [index, { parts }] of contents.entries()) {
    check(parts.length > 0, "contents.parts must not be empty.");
    if (names(parts, "functionCall").length > 0)
      check(contents[index - 1]?.role === "user", "A function call turn must come right after a user turn.");
    for (const type of parts.flatMap(({ inlineData }) => inlineData?.mimeType ?? []))
      check(
        [...PICTURES, "application/pdf", "audio/mp3", "video/mp4"].includes(type),
        `Unsupported MIME type: ${type}`,
      );
  }
}

/** Ollama is given no media type, and goes by the bytes. */
export function ollama({ messages }) {
  for (const data of messages.flatMap(({ images }) => images ?? []))
    check(atob(data).startsWith("\x89PNG"), "failed to process inputs: image: unknown format");
}
