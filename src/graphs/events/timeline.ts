import type { PlainError } from "../../engines/facts.ts";
import type { Fields } from "../../protocol/view.ts";
import type { RunPort } from "../port.ts";

type Kind = "node" | "model" | "tool";

/** Writes the debug log: every node, model call and tool as it starts and ends, with nothing held back. */
export class Timeline {
  readonly #port: RunPort;
  readonly #spans = new Map<string, { kind: Kind; name: string; started: number }>();
  readonly #thrown = new Set<string>();

  constructor(port: RunPort) {
    this.#port = port;
  }

  start(kind: Kind, span_id: string, name: string, parent: string | undefined, fields: Fields): void {
    const parent_span_id = parent && this.#spans.has(parent) ? parent : undefined;
    this.#spans.set(span_id, { kind, name, started: performance.now() });
    this.#write(`${kind}.started`, { span_id, name, parent_span_id }, fields);
  }

  fail(span_id: string, error: PlainError): void {
    this.#thrown.add(error.stack ?? error.message);
    this.end(span_id, "failed", errorFields(error));
  }

  /** For a failure that no span has had, such as two nodes writing one field, or too many steps. */
  failRun(error: PlainError): void {
    if (!this.#thrown.has(error.stack ?? error.message)) this.#write("run.failed", {}, errorFields(error));
  }

  end(span_id: string, how: "completed" | "failed" | "interrupted", fields: Fields = {}): void {
    const span = this.#spans.get(span_id);
    if (!span) return;
    this.#spans.delete(span_id);
    const duration_ms = Math.round((performance.now() - span.started) * 10) / 10;
    this.#write(`${span.kind}.${how}`, { span_id, name: span.name, duration_ms }, fields);
  }

  /** Ends what is still running, innermost first. */
  close(): void {
    for (const span_id of [...this.#spans.keys()].reverse()) this.end(span_id, "interrupted");
  }

  #write(type: string, span: Fields, fields: Fields): void {
    this.#port.debug(type, { ...span, ...fields });
  }
}

/** What the debug log says of something thrown: `error` as text and, where it has them, its `stack` and its `cause`. */
function errorFields({ name, message, stack, cause }: PlainError): Fields {
  return { error: [name, message].filter(Boolean).join(": "), stack, cause: cause && errorFields(cause) };
}
