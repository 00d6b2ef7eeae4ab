import type { Envelope } from "threadwire/client";
import { useDebugLog, useThread } from "threadwire/react";
import { FieldList, type Fields } from "../parts/data.tsx";
import { Fold } from "../parts/fold.tsx";

interface Span {
  id: string;
  kind: string;
  name: string;
  depth: number;
  children: string[];
  /** Milliseconds of work since the run began. A wait for an approval is left out. */
  start: number;
  duration?: number;
  outcome?: string;
  fields: Fields;
}

const RUNS_SHOWN = 10;

function spansOf(events: Envelope[]): Span[] {
  const spans = new Map<string, Span>();
  let origin = Date.parse(events[0]!.occurred_at);
  let pausedAt: number | undefined;
  for (const { type, payload, occurred_at } of events) {
    const [kind = "", outcome] = type.split(".");
    const { span_id, parent_span_id, task_id: _, parent_task_id: __, name, duration_ms, ...fields } = payload;
    const id = String(span_id);
    const at = Date.parse(occurred_at);
    const span = spans.get(id);
    if (outcome === "started") {
      origin += at - (pausedAt ?? at);
      pausedAt = undefined;
      const parent = spans.get(String(parent_span_id));
      const depth = parent ? parent.depth + 1 : 0;
      parent?.children.push(id);
      spans.set(id, { id, kind, name: String(name), depth, children: [], start: at - origin, fields });
    } else if (span) {
      spans.set(id, { ...span, outcome, duration: Number(duration_ms), fields: { ...span.fields, ...fields } });
      if (outcome === "interrupted") pausedAt = at;
    }
  }
  const withChildren = (span: Span): Span[] => [span, ...span.children.flatMap((id) => withChildren(spans.get(id)!))];
  return [...spans.values()].filter(({ depth }) => depth === 0).flatMap(withChildren);
}

export function Timeline({ id }: { id: string }) {
  const { events, status, error } = useDebugLog(id);
  const { run } = useThread(id);
  if (error) return <p className="problem">{error.message}</p>;
  if (events.length === 0) {
    return (
      status === "live" && (
        <p className="muted">
          Nothing is recorded. Runs appear here when their graph has <code>debug: true</code> in{" "}
          <code>threadwire.config</code>.
        </p>
      )
    );
  }
  const runs = [...new Set(events.map(({ run_id }) => run_id))].slice(-RUNS_SHOWN).reverse();
  return runs.map((run_id) => (
    <Run
      key={run_id}
      id={run_id ?? ""}
      spans={spansOf(events.filter((event) => event.run_id === run_id))}
      running={run?.run_id === run_id && run.status === "running"}
    />
  ));
}

function Run({ id, spans, running }: { id: string; spans: Span[]; running: boolean }) {
  const total = Math.max(1, ...spans.map(({ start, duration = 0 }) => start + duration));
  const share = (ms: number) => `${(100 * ms) / total}%`;
  return (
    <section className="run">
      <h2>
        <span>
          Run <code>{id}</code>
        </span>
        {lasting(total)}
      </h2>
      {spans.map(({ id, kind, name, depth, start, duration, outcome, fields }) => {
        const summary = (
          <>
            <span className="name" title={`${kind} ${name}`} style={{ paddingLeft: depth * 10 }}>
              {name}
            </span>
            <span className="track">
              <i
                data-kind={kind}
                data-outcome={outcome}
                style={{ left: share(start), width: share(duration ?? total - start) }}
              />
            </span>
            <span className="duration">{duration === undefined ? (running ? "…" : "lost") : lasting(duration)}</span>
          </>
        );
        return (
          <Fold key={id} className="span" summary={summary}>
            <FieldList fields={{ [kind]: name, outcome, ...fields }} />
          </Fold>
        );
      })}
    </section>
  );
}

function lasting(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(2)} s`;
}
