import { ProtocolError } from "../../../protocol/errors.ts";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields } from "../../../protocol/view.ts";
import type { DialectChannel } from "../../dialect.ts";

export function graphNamed(graphs: string[], id: string): string {
  if (graphs.includes(id)) return id;
  throw new ProtocolError("not_found", `There is no assistant ${id.slice(0, 200)}. Use one of: ${graphs.join(", ")}.`);
}

/**
 * A request for a run, as if the client had named the assistant's graph and sent the saved context and config itself.
 * So the graph's rules apply to all of it. What the request sets wins, and `saved` is the id of a saved assistant.
 */
export async function withAssistant(channel: DialectChannel, body: Fields): Promise<{ body: Fields; saved?: string }> {
  const id = body.assistant_id;
  if (typeof id !== "string" || channel.graphs.includes(id)) return { body };
  const assistant = await channel.assistants.get(id);
  const { configurable, ...config } = assistant.config;
  // Both context and configurable become the run's context, where the first wins, so all that is saved goes in the second.
  const saved = { ...config, configurable: { ...configurable, ...assistant.context } };
  return {
    body: { ...body, assistant_id: assistant.graph_id, config: merged(saved, body.config) },
    ...(assistant.assistant_id !== assistant.graph_id && { saved: assistant.assistant_id }),
  };
}

/** A config of the wrong type is passed on, for the request's schema to refuse. */
function merged(saved: Fields & { configurable: Fields }, given: unknown): unknown {
  if (!isFields(given)) return given ?? saved;
  const own = given.configurable ?? {};
  return { ...saved, ...given, configurable: isFields(own) ? { ...saved.configurable, ...own } : own };
}
