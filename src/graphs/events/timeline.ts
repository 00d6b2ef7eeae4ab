import type { Fields } from "../../protocol/view.ts";
import { errorFields } from "./error-fields.ts";
import { abridged, toJson } from "./json.ts";
import type { RunPort } from "../port.ts";

/** Every model call is given all of a conversation's files, which the log would otherwise store again each time. */
const LONGEST_TEXT = 64 * 1024;

type Kind = "node" | "model" | "tool";

/** Writes the debug log: every node, model call and tool as it starts and ends, with nothing held back. */
export class Timeline {
  readonly #port: RunPort;
  readonly #spans = new Map<string, { kind: Kind; name: string; started: number }>();
  readonly #thrown = new Set<unknown>();

  constructor(port: RunPort) {
    this.#port = port;
  }

  start(kind: Kind, span_id: string, name: string, parent_span_id: string | undefined, fields: Fields): void {
    this.#spans.set(span_id, { kind, name, started: performance.now() });
    this.#write(`${kind}.started`, { span_id, name, parent_span_id }, fields);
  }

  /** Every node is given much the same state, so the log keeps only enough of each to see what it was working on. */
  startNode(span_id: string, name: string, parent_span_id: string | undefined, ids: Fields, input: unknown): void {
    this.start("node", span_id, name, parent_span_id, { ...ids, input: abridged(input) });
  }

  fail(span_id: string, thrown: unknown): void {
    this.#thrown.add(thrown);
    this.end(span_id, "failed", errorFields(thrown));
  }

  /** For a failure that no span has had, such as two nodes writing one field, or too many steps. */
  failRun(thrown: unknown): void {
    if (!this.#thrown.has(thrown)) this.#write("run.failed", {}, errorFields(thrown));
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
    const given = Object.entries(fields).filter(([, value]) => value !== undefined);
    this.#port.debug(type, {
      ...span,
      ...Object.fromEntries(given.map(([key, value]) => [key, toJson(value, LONGEST_TEXT)])),
    });
  }
}
