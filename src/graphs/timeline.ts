import type { Fields } from "../protocol/view.ts";
import { toJson } from "./json.ts";
import type { RunPort } from "./port.ts";

type Kind = "node" | "model" | "tool";

/** Writes the debug log: every node, model call and tool as it starts and ends, with nothing held back. */
export class Timeline {
  readonly #port: RunPort;
  readonly #spans = new Map<string, { kind: Kind; name: string; started: number }>();

  constructor(port: RunPort) {
    this.#port = port;
  }

  start(kind: Kind, span_id: string, name: string, fields: Fields): void {
    this.#spans.set(span_id, { kind, name, started: performance.now() });
    this.#write(`${kind}.started`, { span_id, name }, fields);
  }

  end(span_id: string, how: "completed" | "failed" | "interrupted", fields: Fields): void {
    const span = this.#spans.get(span_id);
    if (!span) return;
    this.#spans.delete(span_id);
    const duration_ms = Math.round((performance.now() - span.started) * 10) / 10;
    this.#write(`${span.kind}.${how}`, { span_id, name: span.name, duration_ms }, fields);
  }

  #write(type: string, span: Fields, fields: Fields): void {
    try {
      this.#port.debug(type, { ...span, ...(toJson(fields) as Fields) });
    } catch {
      this.#port.debug(type, { ...span, unserialisable: true });
    }
  }
}
