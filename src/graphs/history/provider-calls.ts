import type { PlainMessage } from "../../engines/messages.ts";
import type { Fields } from "../../protocol/view.ts";
import { asPlainText, blocksOf, isAnyThought, outputItemsOf } from "./blocks.ts";

// A provider's own tools, such as its web search, are called and answered inside the model's reply. A reply that was
// paused or cut off can hold a call with no result, and the provider then refuses every history that has this reply.

const CALL_TYPE = /^(server|mcp)_tool_(use|call)/;
const UNFINISHED_STATUSES: unknown[] = [
  "in_progress",
  "incomplete",
  "searching",
  "interpreting",
  "generating",
  "calling",
];

/** Whether the reply holds a call of a provider's own tool, and not its result. */
export function leavesCallOpen(reply: PlainMessage): boolean {
  return withoutOpenCalls([reply])[0] !== reply;
}

/** The history without the calls that have no result, and the results that have no call. They may be in two replies. */
export function withoutOpenCalls(history: PlainMessage[]): PlainMessage[] {
  const blocks = history.filter(({ type }) => type === "ai").flatMap(blocksOf);
  const called = new Set(blocks.map(({ id }) => id));
  const answered = new Set(blocks.map(callAnsweredBy));
  const isUnpaired = (block: Fields) => {
    if (CALL_TYPE.test(String(block.type))) return !answered.has(block.id) && block.status !== "completed";
    const call = callAnsweredBy(block);
    return call !== undefined && !called.has(call);
  };
  return history.map((message) => {
    if (message.type !== "ai") return message;
    if (hasOpenItem(message)) return asPlainText(message);
    const unpaired = blocksOf(message).filter(isUnpaired);
    return unpaired.length > 0 ? without(message, unpaired) : message;
  });
}

/** The id of the call that a block is the result of, in Anthropic's form or in LangChain's form for either language. */
function callAnsweredBy({ tool_use_id, toolCallId, tool_call_id }: Fields): unknown {
  return tool_use_id ?? toolCallId ?? tool_call_id;
}

/** OpenAI marks a call that it did not finish. One with a `call_id` waits for an output, which only a tool can give. */
function hasOpenItem(reply: PlainMessage): boolean {
  const items = [...outputItemsOf(reply), ...blocksOf(reply)];
  const given = [...(reply.tool_calls ?? []), ...(reply.invalid_tool_calls ?? [])].map(({ id }) => id);
  const outputs = items.filter(({ type }) => String(type).endsWith("_output")).map(({ call_id }) => call_id);
  return items
    .filter(({ type }) => String(type).endsWith("_call"))
    .some(({ call_id, status }) =>
      call_id ? ![...given, ...outputs].includes(call_id) : UNFINISHED_STATUSES.includes(status),
    );
}

function without(reply: PlainMessage, unpaired: Fields[]): PlainMessage {
  // A streamed call's arguments follow it in blocks of their own, which have the call's index.
  const indexes = new Set(unpaired.map(({ index }) => index));
  const isArguments = ({ type, index }: Fields) => type === "input_json_delta" && indexes.has(index);
  const kept = blocksOf(reply).filter((block) => !unpaired.includes(block) && !isArguments(block));
  // Anthropic refuses a reply that ends in a thought.
  return { ...reply, content: kept.slice(0, kept.findLastIndex((block) => !isAnyThought(block)) + 1) };
}
