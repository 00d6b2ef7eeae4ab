import type { EventBody, ThreadEvent } from "../../protocol/events.ts";
import { runOf } from "../../protocol/ids.ts";
import type { Entry, LogName } from "../../store/store.ts";

// An event is stored as `<type> <run id, or -> <payload>`, and a delta, which most are, as `+<message id> <text>`.
// Payload and text are JSON, so a frame is made by joining strings.

/** One frame for a client, as JSON. Events also have what server-sent events need to name them. */
export interface Frame {
  type: string;
  text: string;
  event?: { id: string; occurredAt: string };
}

export function encodeEvent(runId: string | null, type: string, payload: object): string {
  if (type !== "text.delta") return `${type} ${runId ?? "-"} ${JSON.stringify(payload)}`;
  const { message_id, text } = payload as { message_id: string; text: string };
  return `+${message_id} ${JSON.stringify(text)}`;
}

/** Adds a delta's text to the one before it, if both are of one message and the first is shorter than `limit`. */
export function joinDelta(before: EventBody | undefined, event: EventBody, limit = Infinity): boolean {
  if (before?.type !== "text.delta" || event.type !== "text.delta") return false;
  if (before.payload.message_id !== event.payload.message_id || before.payload.text.length >= limit) return false;
  before.payload.text += event.payload.text;
  return true;
}

function split(event: string): { type: string; runId: string | null; payload: string } {
  const space = event.indexOf(" ");
  if (event.startsWith("+")) {
    const id = event.slice(1, space);
    return { type: "text.delta", runId: runOf(id), payload: `{"message_id":"${id}","text":${event.slice(space + 1)}}` };
  }
  const second = event.indexOf(" ", space + 1);
  const runId = event.slice(space + 1, second);
  return { type: event.slice(0, space), runId: runId === "-" ? null : runId, payload: event.slice(second + 1) };
}

let lastSecond = { at: -1, prefix: "" };

/** `toISOString` costs as much as the rest of a frame, so it is asked once for each second. */
function isoTime(at: number): string {
  const ms = at % 1000;
  if (lastSecond.at !== at - ms) lastSecond = { at: at - ms, prefix: new Date(at).toISOString().slice(0, -4) };
  return `${lastSecond.prefix}${String(ms).padStart(3, "0")}Z`;
}

/** Thread ids, run ids and types hold nothing that JSON would escape. */
export function framesOf(thread: string, log: LogName, entries: readonly Entry[]): Frame[] {
  const end = log === "debug" ? ',"log":"debug"}' : "}";
  return entries.map(({ seq, at, event }) => {
    const occurredAt = isoTime(at);
    const { type, runId, payload } = split(event);
    const id = `${runId ?? thread}:${seq}`;
    const run = runId === null ? "null" : `"${runId}"`;
    const text = `{"id":"${id}","version":1,"type":"${type}","run_id":${run},"thread_id":"${thread}","seq":${seq},"occurred_at":"${occurredAt}","payload":${payload}${end}`;
    return { type, text, event: { id, occurredAt } };
  });
}

export function eventsOf(thread: string, entries: readonly Entry[]): ThreadEvent[] {
  return framesOf(thread, "user", entries).map(({ text }) => JSON.parse(text) as ThreadEvent);
}

export function enveloped(
  thread_id: string,
  run_id: string | null,
  seq: number,
  occurred_at: string,
  body: EventBody,
): ThreadEvent {
  return { id: "", version: 1, run_id, thread_id, seq, occurred_at, ...body };
}
