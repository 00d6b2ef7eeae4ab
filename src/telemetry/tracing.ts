import {
  context,
  isSpanContextValid,
  ROOT_CONTEXT,
  SpanStatusCode,
  trace,
  type Context,
  type SpanOptions,
} from "@opentelemetry/api";

/** Does nothing until the application registers an OpenTelemetry SDK. */
export const tracer = trace.getTracer("threadwire");

/** The span of the command that made a run. It is stored, so that the run joins that trace on any pod. */
export interface TraceParent {
  traceId: string;
  spanId: string;
  traceFlags: number;
}

export function currentTrace(): TraceParent | undefined {
  const span = trace.getSpanContext(context.active());
  return span && isSpanContextValid(span)
    ? { traceId: span.traceId, spanId: span.spanId, traceFlags: span.traceFlags }
    : undefined;
}

/** The active span as a W3C `traceparent`, for another process to go on from. */
export function currentTraceparent(): string | undefined {
  const span = currentTrace();
  return span && `00-${span.traceId}-${span.spanId}-${span.traceFlags.toString(16).padStart(2, "0")}`;
}

/** Does the work under a span of another process. */
export function underTraceparent<Result>(traceparent: string | undefined, work: () => Result): Result {
  if (!traceparent) return work();
  const [, traceId, spanId, flags] = traceparent.split("-") as [string, string, string, string];
  const parent = { traceId, spanId, traceFlags: parseInt(flags, 16), isRemote: true };
  return context.with(trace.setSpanContext(ROOT_CONTEXT, parent), work);
}

export function inSpan<Result>(
  name: string,
  options: SpanOptions,
  parent: Context,
  work: () => Promise<Result>,
): Promise<Result> {
  return tracer.startActiveSpan(name, options, parent, (span) => work().finally(() => span.end()));
}

/** One span for each pod's turn at a run. What the graph traces nests under it. */
export function inRunSpan(
  parent: TraceParent | undefined,
  { thread, run, graph, occasion }: Record<"thread" | "run" | "graph" | "occasion", string>,
  work: () => Promise<void>,
): Promise<void> {
  const attributes = {
    "threadwire.thread_id": thread,
    "threadwire.run_id": run,
    "threadwire.graph": graph,
    "threadwire.occasion": occasion,
    // What Phoenix and other backends group a conversation's traces by.
    "session.id": thread,
  };
  const under = parent ? trace.setSpanContext(ROOT_CONTEXT, { ...parent, isRemote: true }) : ROOT_CONTEXT;
  return inSpan("threadwire.run", { attributes }, under, work);
}

export function markFailed(code: string): void {
  trace.getActiveSpan()?.setStatus({ code: SpanStatusCode.ERROR, message: code });
}
