import { ProtocolError } from "../../protocol/errors.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { DialectChannel } from "../dialect.ts";

export function graphNamed(graphs: string[], id: string): string {
  if (graphs.includes(id)) return id;
  throw new ProtocolError("not_found", `There is no assistant ${id.slice(0, 200)}. Use one of: ${graphs.join(", ")}.`);
}

/**
 * A request for a run, as if the client had named the assistant's graph and sent the saved config itself. So the graph's
 * rules apply to all of it. `defaults` is the saved context, and `saved` is the id of a saved assistant.
 */
export async function withAssistant(
  channel: DialectChannel,
  body: Fields,
): Promise<{ body: Fields; defaults: Fields; saved?: string }> {
  const id = body.assistant_id;
  if (typeof id !== "string" || channel.graphs.includes(id)) return { body, defaults: {} };
  const assistant = await channel.assistants.get(id);
  const { configurable, ...saved } = assistant.config;
  // A config of the wrong type is passed on, for the request's schema to refuse.
  const config = isFields(body.config) ? { ...saved, ...body.config } : (body.config ?? saved);
  return {
    body: { ...body, assistant_id: assistant.graph_id, config },
    defaults: { ...configurable, ...assistant.context },
    ...(assistant.assistant_id !== assistant.graph_id && { saved: assistant.assistant_id }),
  };
}
