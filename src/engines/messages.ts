import type { Fields } from "../protocol/view.ts";

/** A call of a tool, as a model's message asks for it. An invalid call has the text that was not JSON as its `args`. */
export interface PlainCall {
  id?: string | undefined;
  name?: string | undefined;
  args?: unknown;
}

/**
 * One of LangChain's messages as JSON. It has the same shape in every language, and it is the shape that LangGraph's
 * server gives its clients. Any field that is not named here is kept as it is.
 */
export interface PlainMessage {
  /** "human", "ai", "tool", "system" or "remove". A chunk of an AI message is "ai" too. */
  type: string;
  id?: string | undefined;
  name?: string | undefined;
  content: string | Fields[];
  additional_kwargs?: Fields | undefined;
  response_metadata?: Fields | undefined;
  tool_calls?: PlainCall[] | undefined;
  invalid_tool_calls?: PlainCall[] | undefined;
  usage_metadata?: Fields | undefined;
  tool_call_id?: string | undefined;
  status?: "success" | "error" | undefined;
  artifact?: unknown;
  [other: string]: unknown;
}
