import type { EventBody } from "../../protocol/events.ts";
import type { Fields } from "../../protocol/view.ts";
import { storedSizeOf } from "../attachments/stand-in.ts";

/** The event, or else what is left of it without the graph's own data, and an `error` that says so. */
export function withinLimit(event: EventBody, bytes: number): EventBody[] {
  const rest = withoutData(event);
  if (!rest || Buffer.byteLength(JSON.stringify(event.payload)) <= bytes) return [event];
  const message = `The data of a ${event.type} event was left out: event_bytes is ${bytes}.`;
  return [...rest, { type: "error", payload: { code: "limit", message } }];
}

/** The payload of a debug event that is too large, with a note in place of each long field. */
export function debugWithinLimit(payload: Fields, bytes: number): Fields {
  const most = Math.max(1000, bytes / Object.keys(payload).length);
  const note = `(left out: event_bytes is ${bytes})`;
  return Object.fromEntries(
    Object.entries(payload).map(([key, value]) => [key, storedSizeOf(value) > most ? note : value]),
  );
}

function withoutData(event: EventBody): EventBody[] | undefined {
  switch (event.type) {
    case "custom":
      return [{ ...event, payload: { ...event.payload, data: null } }];
    case "tool.start":
      return [{ ...event, payload: { ...event.payload, args: undefined } }];
    case "tool.result":
      return [{ ...event, payload: { ...event.payload, summary: undefined, artifact: undefined } }];
    case "text.end":
      return event.payload.citations && [{ ...event, payload: { ...event.payload, citations: undefined } }];
    case "values.changed":
    case "graph.chunk":
      return [];
    default:
      return undefined;
  }
}
