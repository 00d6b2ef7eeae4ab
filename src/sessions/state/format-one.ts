import { ProtocolError } from "../../protocol/errors.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Draft } from "./draft.ts";

// During a rolling upgrade, the first commit to a thread shuts pods of format 1 out of it, so nothing else need care what
// they would make of new data. The exception is a thread that one of them is running, as it would lose its run.

/** All that such a pod's commands write while a run is active: each event with its fields, and each document. */
const EVENTS: Record<string, string[]> = {
  "thread.updated": ["title", "metadata", "archived", "graph"],
  "run.queued": ["input", "position", "key", "expires_at"],
  "run.edited": ["input"],
  "run.stopping": [],
  "run.cancelled": ["reason"],
};
const DOCUMENT = /^(request|ending|key):/;
const REQUEST = ["input", "context", "user"];
const MESSAGE = ["role", "content", "client_id"];

/**
 * Whether the draft must leave the thread to the older pod that is running it. Throws `unavailable` if the draft holds
 * something that this pod would misread, which can be sent again once the run has ended or been handed over.
 */
export function staysInFormatOne(draft: Draft): boolean {
  if (!draft.stored.formatOne || draft.live?.active?.state.is !== "running" || draft.lease) return false;
  if (draft.events.every(isOldEvent) && [...draft.documents].every(isOldDocument)) return true;
  const message = `A pod of the last release is running thread ${draft.thread}. Send this again when its run has ended.`;
  throw new ProtocolError("unavailable", message);
}

function isOldEvent(event: string): boolean {
  const [type = "", runId = ""] = event.split(" ", 2);
  return type in EVENTS && hasOnly(JSON.parse(event.slice(type.length + runId.length + 2)), EVENTS[type]!);
}

function isOldDocument([name, body]: [string, string | null]): boolean {
  if (!name.startsWith("request:") || body === null) return DOCUMENT.test(name);
  const request = JSON.parse(body) as { input?: { messages?: unknown[] } | null };
  const isUsers = (message: unknown) => isFields(message) && message.role === "user" && hasOnly(message, MESSAGE);
  return hasOnly(request, REQUEST) && [request.input?.messages ?? []].flat().every(isUsers);
}

function hasOnly(value: unknown, fields: string[]): boolean {
  return Object.keys(value as object).every((field) => fields.includes(field));
}
