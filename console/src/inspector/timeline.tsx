import type { Envelope, ProtocolError } from "threadwire/client";
import { useDebugLog, useThread, useThreadState } from "threadwire/react";
import { wordsOf } from "../messages/content.ts";
import { brief, Data, FieldList, isFields, type Fields } from "../parts/data.tsx";
import { Fold } from "../parts/fold.tsx";
import { wordsFor } from "../parts/refusals.ts";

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

export function debugRefusal(error: ProtocolError): string {
  return error.code === "forbidden" ? "You may not see this thread's debug log." : wordsFor(error);
}

export function Timeline({ id }: { id: string }) {
  const { events, status, error } = useDebugLog(id);
  const { run } = useThread(id);
  if (error) return <p className="problem">{debugRefusal(error)}</p>;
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
      thread={id}
      events={events.filter((event) => event.run_id === run_id)}
      running={run?.run_id === run_id && run.status === "running"}
    />
  ));
}

/** The last thing that a user said in a node's input, which names a run that the transcript does not show. */
function questionIn(input: unknown): string {
  const messages: unknown[] = isFields(input) && Array.isArray(input.messages) ? input.messages : [];
  const asked = messages.findLast((message) => isFields(message) && message.type === "human");
  return asked ? wordsOf({ input: { messages: [asked] } }) : brief(input);
}

function Run({ thread, events, running }: { thread: string; events: Envelope[]; running: boolean }) {
  const { run_id, occurred_at } = events[0]!;
  const spans = spansOf(events);
  const asked = useThreadState(thread, ({ view }) =>
    view?.messages.filter((message) => message.kind === "user").find((message) => message.run_id === run_id),
  );
  // A node that failed and was tried again has not failed its run.
  const lastTries = new Map(
    events.filter(({ type }) => type === "node.started").map(({ payload }) => [payload.task_id, payload.span_id]),
  );
  const failed = spans.find(
    ({ id, depth, outcome }) => depth === 0 && outcome === "failed" && [...lastTries.values()].includes(id),
  );
  const failure = events.find(({ type }) => type === "run.failed")?.payload ?? (running ? undefined : failed?.fields);
  const total = Math.max(1, ...spans.map(({ start, duration = 0 }) => start + duration));
  const share = (ms: number) => `${(100 * ms) / total}%`;
  return (
    <section className="run">
      <h2>
        <span dir="auto">{asked ? wordsOf(asked) : questionIn(spans[0]?.fields.input) || "A run"}</span>
        {lasting(total)}
      </h2>
      <small className="muted">
        {new Date(occurred_at).toLocaleTimeString()} · <code>{run_id}</code>
      </small>
      {failure && <Failure fields={failure} />}
      {spans.map(({ id, kind, name, depth, start, duration, outcome, fields }) => {
        const { error, stack: _stack, cause: _cause, ...rest } = fields;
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
            {error !== undefined && <Failure fields={fields} />}
            <FieldList fields={{ [kind]: name, outcome, ...rest }} />
          </Fold>
        );
      })}
    </section>
  );
}

function Failure({ fields: { error, stack, cause }, caused = false }: { fields: Fields; caused?: boolean }) {
  return (
    <div className="failure">
      <p className="plain">{`${caused ? "Caused by " : ""}${String(error)}`}</p>
      {stack !== undefined && (
        <Fold className="line" summary="Stack">
          <Data value={stack} />
        </Fold>
      )}
      {isFields(cause) && <Failure fields={cause} caused />}
    </div>
  );
}

function lasting(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(2)} s`;
}
