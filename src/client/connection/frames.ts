import * as z from "zod/mini";
import { envelopeSchema, payloadSchemas, type Envelope, type EventType } from "../../protocol/events.ts";
import {
  replySchema,
  unsubscribedSchema,
  type Reply,
  type Snapshot,
  type Unsubscribed,
} from "../../protocol/frames.ts";
import { listFrameSchemas, listScopeSchema, type ListFrame } from "../../protocol/list.ts";
import { messageSchema, threadViewSchema, type Message } from "../../protocol/view.ts";

/** A frame of one log. It is "unreadable" if the view needs it, but this version does not know its shape. */
export type LogFrame = { thread_id: string; log?: "debug" | undefined } & (
  | { is: "event" | "unknown"; event: Envelope }
  | { is: "snapshot"; snapshot: Snapshot }
  | { is: "unsubscribed"; code: Unsubscribed["code"] }
  | { is: "unreadable"; type: string }
);

export type GatewayFrame = { is: "reply"; reply: Reply } | { is: "list"; change: ListFrame } | LogFrame;

const headSchema = z.object({ type: z.string(), thread_id: z.string(), log: z.optional(z.literal("debug")) });

/** Parses and validates. What passes is kept whole, with any fields that a newer gateway has added. */
export function readFrame(text: string): GatewayFrame | undefined {
  let frame: { type?: unknown; view?: unknown; payload?: unknown; scope?: unknown } | null;
  try {
    frame = JSON.parse(text) as typeof frame;
  } catch {
    return undefined;
  }
  if (frame?.type === "reply") return { is: "reply", reply: replyIn(frame) };
  if (Object.hasOwn(listFrameSchemas, frame?.type as string)) {
    const valid = listFrameSchemas[frame!.type as ListFrame["type"]].safeParse(frame).success;
    const scope = listScopeSchema.safeParse(frame!.scope).data;
    return { is: "list", change: valid ? (frame as ListFrame) : { type: "relist", scope } };
  }
  const head = headSchema.safeParse(frame).data;
  if (!frame || !head) return undefined;
  const unreadable = { ...head, is: "unreadable" } as const;
  if (head.type === "unsubscribed") {
    return { ...head, is: "unsubscribed", code: unsubscribedSchema.safeParse(frame).data?.code ?? "forbidden" };
  }
  if (head.type === "snapshot") {
    dropUnknownMessages(frame.view);
    const valid = threadViewSchema.safeParse(frame.view).success;
    return valid ? { ...head, is: "snapshot", snapshot: frame as Snapshot } : unreadable;
  }
  if (!envelopeSchema.safeParse(frame).success) return undefined;
  const event = frame as Envelope;
  if (head.log || !Object.hasOwn(payloadSchemas, head.type)) return { ...head, is: "unknown", event };
  const valid = payloadSchemas[head.type as EventType].safeParse(frame.payload).success;
  return valid ? { ...head, is: "event", event } : unreadable;
}

/** A reply that cannot be read, such as one with a new error code, must still settle its command. */
function replyIn(frame: object): Reply {
  const { id = null, error } = frame as { id?: Reply["id"]; error?: { message?: unknown } };
  const message = typeof error?.message === "string" ? error.message : "The gateway's reply could not be read.";
  return replySchema.safeParse(frame).data ?? { type: "reply", id, ok: false, error: { code: "internal", message } };
}

export function knownMessages(messages: unknown[]): Message[] {
  return messages.filter((message): message is Message => messageSchema.safeParse(message).success);
}

function dropUnknownMessages(view: unknown): void {
  const holder = view as { messages?: unknown } | undefined;
  if (Array.isArray(holder?.messages)) holder.messages = knownMessages(holder.messages);
}
