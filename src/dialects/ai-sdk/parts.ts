import { isFields } from "../../protocol/parse.ts";
import type { Fields, Message, MessageOf } from "../../protocol/view.ts";
import { digest } from "../../sessions/digest.ts";
import { withUrls } from "../attachments.ts";
import { argsOf, failureOf, resultBlocks } from "../calls.ts";
import { reviewsIn, type CallReview } from "../reviews.ts";
import { fileOf } from "./files.ts";

export interface TextPart {
  type: "text" | "reasoning";
  text: string;
  state: "streaming" | "done";
  /** The client keeps no other id on a text part. A text that replaces an earlier one has a revision after a `~`. */
  providerMetadata: { threadwire: { id: string; finishReason?: string } };
}

export interface ToolPart {
  type: `tool-${string}`;
  toolCallId: string;
  state:
    | "input-streaming"
    | "input-available"
    | "approval-requested"
    | "output-available"
    | "output-error"
    | "output-denied";
  /** Tells the client that the tool is not its to run. */
  providerExecuted: true;
  input?: unknown;
  rawInput?: string;
  output?: unknown;
  errorText?: string;
  approval?: { id: string; approved?: boolean; reason?: string };
}

export interface DataPart {
  type: `data-${string}`;
  id: string;
  data: unknown;
}

/** A source that an answer cites, or a file that the model made. Its chunk is the part itself. */
export type WholePart = Fields & {
  type: "source-url" | "source-document" | "file";
  providerMetadata: { threadwire: Fields & { id: string } };
};

export type UiPart = TextPart | ToolPart | DataPart | WholePart;

export function isText(part: UiPart): part is TextPart {
  return part.type === "text" || part.type === "reasoning";
}

export function isTool(part: UiPart): part is ToolPart {
  return part.type.startsWith("tool-");
}

/** An assistant message's parts, in order, by the id of the message that each stands for. */
export type UiParts = Map<string, UiPart>;

/** The parts for the messages that follow one user message. History and streams both come from here. */
export function partsOf(messages: Message[], attachments: string): UiParts {
  const reviews = reviewsIn(messages);
  const reviewed = new Set([...reviews.values()].map(({ approval }) => approval));
  const asking = [...reviewed].some(({ status }) => status === "pending");
  const lastPause = messages.findLastIndex(({ kind }) => kind === "approval");
  const parts: UiParts = new Map();
  for (const [index, message] of messages.entries()) {
    const { id } = message;
    if (message.parent_id && (message.kind === "text" || message.kind === "tool" || message.kind === "file"))
      parts.set(id, { type: "data-subagent", id, data: message });
    else if (message.kind === "text") {
      parts.set(id, textPart(message));
      for (const source of sourcesOf(message)) parts.set(source.providerMetadata.threadwire.id, source);
    } else if (message.kind === "tool") {
      const blocks = resultBlocks(message);
      const call = blocks ? { ...message, summary: withUrls(blocks, attachments) } : message;
      parts.set(id, toolPart(call, reviews.get(id), asking, index < lastPause));
      const data = { toolCallId: id, artifact: message.artifact };
      if (data.artifact !== undefined)
        parts.set(`${id}.artifact`, { type: "data-artifact", id: `${id}.artifact`, data });
    } else if (message.kind === "file") {
      const { mediaType, url } = fileOf({ ...message, type: "attachment" }, attachments)!;
      parts.set(id, { type: "file", mediaType, url, providerMetadata: { threadwire: { id } } });
    } else if (message.kind === "user") parts.set(id, { type: "data-steer", id, data: { text: message.text } });
    else if (message.kind === "custom") parts.set(id, { type: `data-${message.name}`, id, data: message.data });
    else if (message.kind === "approval" && !reviewed.has(message)) {
      const { value, status, response_schema, answer } = message;
      parts.set(id, { type: "data-interrupt", id, data: { value, status, response_schema, answer } });
    }
  }
  return parts;
}

export const CUT_OFF = { length: "length", content_filter: "content-filter" };

function textPart({ id, channel, text, status, finish_reason }: MessageOf<"text">): TextPart {
  return {
    type: channel === "answer" ? "text" : "reasoning",
    text,
    state: status === "streaming" ? "streaming" : "done",
    providerMetadata: { threadwire: { id, ...(finish_reason && { finishReason: CUT_OFF[finish_reason] }) } },
  };
}

/** The client's parts have no fields for the words that a source supports, so those are in its metadata. */
function sourcesOf({ id: textId, citations = [] }: MessageOf<"text">): WholePart[] {
  return citations.map((citation, index) => {
    const { url, title, ...span } = citation;
    const id = `${textId}.source.${index}.${digest(citation).slice(0, 6)}`;
    const source = { sourceId: id, providerMetadata: { threadwire: { id, textId, ...span } } };
    return url === undefined
      ? { type: "source-document", ...source, mediaType: "text/plain", title: title ?? "" }
      : { type: "source-url", ...source, url, ...(title !== undefined && { title }) };
  });
}

function toolPart(tool: MessageOf<"tool">, review: CallReview | undefined, asking: boolean, whole: boolean): ToolPart {
  // Models reuse their ids, and the client needs each to be unique.
  const call = { type: `tool-${tool.name}`, toolCallId: tool.id, providerExecuted: true } as const;
  if (tool.status === "pending" && !whole) return { ...call, state: "input-streaming", rawInput: tool.args_text ?? "" };

  const known = { ...call, input: inputOf(tool, review) };
  if (review?.approval.status === "pending")
    return { ...known, state: "approval-requested", approval: { id: review.id } };
  if (review?.decision?.type === "reject") {
    const approval = { id: review.id, approved: false, reason: review.decision.message };
    return { ...known, state: "output-denied", approval };
  }
  const failed = (errorText: string): ToolPart => ({ ...known, state: "output-error", errorText });
  switch (tool.status) {
    case "ok":
      return { ...known, state: "output-available", output: tool.summary ?? null };
    case "error":
    case "cancelled":
      return failed(failureOf(tool)!);
    case "pending":
    case "running":
      // The client sends its approvals only once every other call has an outcome, and this one cannot go on without them.
      return asking ? failed("Waiting for the approval of another call.") : { ...known, state: "input-available" };
  }
}

function inputOf(tool: MessageOf<"tool">, review: CallReview | undefined): unknown {
  return review ? { ...review.args, ...(isFields(tool.args) && tool.args) } : (argsOf(tool) ?? {});
}
