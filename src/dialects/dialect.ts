import type { HttpBindings } from "@hono/node-server";
import type { Context, Hono } from "hono";
import type { Params, Result } from "../protocol/commands.ts";
import type { ProtocolError } from "../protocol/errors.ts";
import type { ThreadEvent } from "../protocol/events.ts";
import type { Snapshot, Unsubscribed } from "../protocol/frames.ts";
import type { Fields, ThreadView } from "../protocol/view.ts";
import type { DialectParams } from "../sessions/commands/dialect.ts";
import type { Ending } from "../sessions/state/record.ts";
import type { Sessions, ThreadCommand } from "../sessions/sessions.ts";
import type { Recent } from "./recent.ts";
import type { DialectAssistants, DialectCrons, DialectMemory } from "./resources.ts";
import type { RunDetails } from "../sessions/queries/run-details.ts";
import type { GraphState, StateQuery } from "../sessions/queries/states.ts";

/** What a subscription to a thread sends. */
export type ThreadFrame = ThreadEvent | Snapshot | Unsubscribed;

/** Lets a slow reader hold back whatever feeds it. */
export interface Backpressure {
  readonly full: boolean;
  /** Resolves when there is room again, or the reader has closed. */
  drained(): Promise<void>;
}

export interface FrameReceiver extends Backpressure {
  /** Other subscribers get the same objects, so they must not be changed. */
  receive(frames: readonly ThreadFrame[]): void;
}

/**
 * One caller's way to threads, already authenticated. Commands are parsed, limited and permitted as on the gateway's
 * own socket, and everything here rejects only with a `ProtocolError`. It closes with its request or socket.
 */
export interface DialectChannel {
  /** The graphs that the caller may use. */
  readonly graphs: string[];
  /** Whether the caller may use the graph as on LangGraph's own server. */
  isOpen(graph: string): boolean;
  /** The caller is the author's own code, which may send a closed graph any input. */
  readonly authored: boolean;
  readonly assistants: DialectAssistants;
  /** What the pod keeps of threads between two requests. A socket keeps its own view, and has none. */
  readonly recent?: Recent | undefined;
  readonly crons: DialectCrons;
  readonly memory: DialectMemory;
  /** A dialect's commands have a few more fields than the protocol's, which their schemas explain. */
  command<Type extends ThreadCommand["type"]>(type: Type, params: DialectParams<Type>): Promise<Result<Type>>;
  /** Begins a new answer: what was read before no longer counts against `answer_bytes`. */
  view(threadId: string): Promise<ThreadView>;
  /** For an answer that is made of many threads: from now on every read counts against `answer_bytes`. */
  keepAll(): void;
  /** Counts a value that the answer repeats, as if it had been read again. */
  repeat(value: unknown): Promise<unknown>;
  /** The graph's own checkpoints, which only an open graph gives. They may have text that the graph holds for a guard. */
  states(threadId: string, query: StateQuery): Promise<GraphState[]>;
  /** Makes the caller a thread with the id `to` and all that an idle thread of an open graph holds. */
  copy(threadId: string, to: string): Promise<void>;
  runDetails(threadId: string, runId: string): Promise<RunDetails>;
  /** The shown values as a run that has ended left them. */
  valuesAfter(threadId: string, runId: string): Promise<Fields>;
  /** The context that the thread remembers for the caller. */
  remembered(threadId: string): Promise<Fields>;
  /** How a run that is neither active nor queued ended. It takes only the right to read. */
  ending(threadId: string, runId: string): Promise<{ status: Ending }>;
  /**
   * Replaces an earlier subscription to that thread. Nothing is received before `start`. Dialects use it through
   * `follow` in follower.ts, which also keeps the view.
   */
  subscribe(params: Params<"subscribe">, receiver: FrameReceiver): Promise<{ head: number; start(): void }>;
  unsubscribe(target: Params<"unsubscribe">): void;
}

/** An open response or socket. The gateway keeps it alive, and ends it when the token expires or the pod drains. */
export interface Wire extends Backpressure {
  /** Raw text on a response; one text frame on a socket. */
  write(text: string): void;
  end(): void;
}

export interface DialectEnv {
  Bindings: HttpBindings;
  Variables: { channel: DialectChannel };
}

export type GraphTerms = ReturnType<Sessions["termsOf"]>;

/** What the gateway lends a dialect. */
export interface DialectHost {
  /** Whether any client may use the long-term store. */
  servesMemory: boolean;
  graphs: string[];
  terms(graph: string): GraphTerms;
  /** The request's JSON object, within the gateway's limits. An empty body is `{}`. */
  body(c: Context<DialectEnv>): Promise<Fields>;
  /**
   * Begins a response of server-sent events. The route must return `response`.
   * `cutShort` gives the last text of one that the gateway ends, because the token has expired or the pod is going away.
   */
  stream(
    c: Context<DialectEnv>,
    headers?: Record<string, string>,
    cutShort?: (expired: boolean) => string,
  ): { wire: Wire; response: Response };
  /** Begins a JSON response that may take long. It is a connection like a stream; if the gateway ends it, its body is `unanswered`. */
  answer(
    c: Context<DialectEnv>,
    headers: Record<string, string>,
    unanswered: object,
  ): { send: (body: object) => void; response: Response };
  /** The refusal that stands for anything thrown, and its HTTP status. A fault is logged. */
  refusal(error: unknown): { error: ProtocolError; status: number };
}

/** Takes each frame of a socket: its JSON object, or why it was refused. The promise settles when it is handled. */
export type FrameHandler = (
  frame: { id: string | number | null } & ({ fields: Fields } | { refusal: ProtocolError }),
) => Promise<void>;

/** Another client's protocol, as a translator over the gateway's commands and events. */
export interface Dialect {
  /** Such as "/langgraph". Routes and socket paths are relative to it. */
  prefix: string;
  routes: Hono<DialectEnv>;
  /** What serves a WebSocket at this path, if anything does. */
  socket?(path: string): ((wire: Wire, channel: DialectChannel) => FrameHandler) | undefined;
}
