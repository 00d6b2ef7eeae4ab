import { EventType, type BaseEvent } from "@ag-ui/client";
import { catchError, concatMap, defer, EMPTY, of, repeat, takeWhile, timer, type Observable } from "rxjs";
import { errorSchema } from "../protocol/errors.ts";
import { isFields } from "../protocol/parse.ts";
import type { Fields } from "../protocol/view.ts";

/** With pauses that double from 100 ms to 5 s, this is about half a minute. */
const MAX_TRIES = 12;
const PASSING_STATUSES = [429, 502, 503, 504];
const UNREACHABLE = runError("unavailable", "The agent cannot be reached. A run that has started goes on.");

/** What the client throws. A failure of the network has no status. */
interface Failure {
  status?: number;
  payload?: unknown;
}

/** For each event that opens something, the event that closes it and the field that names it. */
const CLOSERS: Partial<Record<EventType, [EventType, string]>> = {
  TEXT_MESSAGE_START: [EventType.TEXT_MESSAGE_END, "messageId"],
  REASONING_START: [EventType.REASONING_END, "messageId"],
  REASONING_MESSAGE_START: [EventType.REASONING_MESSAGE_END, "messageId"],
  TOOL_CALL_START: [EventType.TOOL_CALL_END, "toolCallId"],
  STEP_STARTED: [EventType.STEP_FINISHED, "stepName"],
};

/**
 * One run's events, from as many connections as it takes. `open` is called again whenever one breaks, with the
 * gateway's id of the run once that is known.
 */
export function rejoining(open: (run: string | undefined) => Observable<BaseEvent>): Observable<BaseEvent> {
  return defer(() => {
    const splice = new Splice();
    let tries = 0;
    const connection = defer(() => (++tries <= MAX_TRIES ? open(splice.run) : of(UNREACHABLE)));
    return connection.pipe(
      catchError((error: Failure) => refusalIn(error, tries === MAX_TRIES)),
      concatMap((event) => {
        if (event.type === EventType.MESSAGES_SNAPSHOT) tries = 0;
        return splice.pass(event);
      }),
      repeat({ delay: () => timer(Math.min(100 * 2 ** tries, 5000)) }),
      takeWhile(({ type }) => type !== EventType.RUN_FINISHED && type !== EventType.RUN_ERROR, true),
    );
  });
}

/** A refusal ends the run with the gateway's own words, unless it may pass. Any other error only ends the connection. */
function refusalIn({ status, payload }: Failure, lastTry: boolean): Observable<BaseEvent> {
  if (status === undefined || (PASSING_STATUSES.includes(status) && !lastTry)) return EMPTY;
  const refusal = errorSchema.safeParse(isFields(payload) && payload.error).data;
  return of(runError(refusal?.code ?? "internal", refusal?.message ?? `The gateway answered with ${status}.`));
}

function runError(code: string, message: string): BaseEvent {
  return { type: EventType.RUN_ERROR, code, message };
}

/** Each stream of a rejoin starts the run anew. This joins them into one stream that a client's verifier accepts. */
class Splice {
  run: string | undefined;
  #start: BaseEvent | undefined;
  /** The events that would close what is open, innermost last. */
  readonly #closers = new Map<string, BaseEvent>();
  /** A sub-agent can start only once, so it stays open from one stream to the next. */
  readonly #subagents = new Map<unknown, "running" | "ended">();

  pass(event: BaseEvent): BaseEvent[] {
    const { type, subagentRunId } = event;
    switch (type) {
      case EventType.RUN_STARTED: {
        this.run = (event.metadata as Fields | undefined)?.run_id as string | undefined;
        const events = this.#start ? [...this.#closers.values()].reverse() : [event];
        this.#start ??= event;
        this.#closers.clear();
        return events;
      }
      case EventType.RUN_ERROR:
        return event.code === "disconnected" ? [] : [event];
      case EventType.RUN_FINISHED: {
        const left = [...this.#subagents].filter(([, state]) => state === "running").reverse();
        const ends = left.map(([id]) => ({ type: EventType.SUBAGENT_FINISHED, subagentRunId: id }) as BaseEvent);
        return [...ends, { ...event, runId: this.#start?.runId }];
      }
      case EventType.SUBAGENT_STARTED:
        if (this.#subagents.has(subagentRunId)) return [];
        this.#subagents.set(subagentRunId, "running");
        return [event];
      case EventType.SUBAGENT_FINISHED:
      case EventType.SUBAGENT_ERROR:
        if (this.#subagents.get(subagentRunId) !== "running") return [];
        this.#subagents.set(subagentRunId, "ended");
        return [event];
      default:
        this.#track(event);
        return [event];
    }
  }

  #track(event: BaseEvent): void {
    const key = (type: EventType) => `${type} ${String(event.messageId ?? event.toolCallId ?? event.stepName)}`;
    this.#closers.delete(key(event.type));
    const [type, field] = CLOSERS[event.type] ?? [];
    if (type && field)
      this.#closers.set(key(type), { type, [field]: event[field], subagentRunId: event.subagentRunId });
  }
}
