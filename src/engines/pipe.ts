// What the gateway and an engine's process send each other: lines of JSON in UTF-8, both ways, on file descriptor 3.
// The pipe has a descriptor of its own because graphs print. Standard output and error are the gateway's own.
//
// The process ignores SIGINT, SIGTERM and SIGHUP, as a terminal or a supervisor sends those to a whole group while the
// gateway still needs its engines to drain. It ends when the pipe closes, even if a graph is blocking its event loop.

import type { Fields } from "../protocol/view.ts";
import type { Loaded, VisitFact, VisitRequest } from "./engine.ts";
import type { PlainError } from "./facts.ts";

export const PIPE = 3;
/** An engine that cannot write to the pipe while its event loop is blocked writes its `Blame` frames here. */
export const SIDE_PIPE = 4;

/**
 * A visit's frames, with the replies to its requests, keep their order. But once a side has written this many characters for one
 * visit, it holds the rest until the other side has answered a `caughtUp`. Other visits' frames, and those that belong to no visit,
 * go ahead meanwhile. Python's writes wait while the pipe is full, so no queue builds up there, and it holds nothing back.
 *
 * A longer frame is cut into pieces of this length. Each piece has a line of its own, which begins with the visit's number and
 * then "+", or "." for the last piece. With "!" an engine drops a frame that it has begun, as its visit has been closed.
 */
export const SHARE = 128 * 1024;
/** What each line counts for beside its characters, as it takes time to handle however short it is. */
export const FRAME_COST = 1024;
/** While nothing is held, every visit gets a new share this often. So an ordinary run never waits. */
export const SHARE_MS = 100;

/** Either side numbers its own requests. A request that has `visit` belongs to that visit. */
export interface RequestFrame {
  id: number;
  name: string;
  sent: unknown;
  visit?: number | undefined;
}

export type ReplyFrame = { reply: number; result?: unknown } | { reply: number; error: PlainError };

/** The frames that go both ways. With `cancel`, the reader of one of the other side's bodies wants no more of it. */
export type SharedFrame = RequestFrame | ReplyFrame | { cancel: number };

/**
 * The first request is "load", whose `sent` is a `Project` and whose result is a `LoadedProject`. The message of its error is
 * shown to the user as it is. Nothing else is sent before its reply.
 *
 * The gateway may give a visit up while a request of it is under way, as it does when a stopped run has not answered in
 * time. It then sends "stop" and `close`, ignores the visit's facts, and answers each of its questions with an error.
 */
export type ToEngine =
  | SharedFrame
  /** `traceparent` is the W3C header of the span that the graph's own spans belong under. */
  | { visit: number; begin: VisitRequest; traceparent?: string | undefined }
  | { visit: number; signal: "stop" | "drain" }
  | { visit: number; close: { keep: boolean } }
  | { forget: string }
  /** The event loop that runs the graphs answers this with `pong`. No other thread may answer for it. */
  | { ping: true };

/**
 * A request with no visit is one of the `GatewayRequests` or `PipeRequests`. An exception that a run's code leaves
 * uncaught needs no frame: the engine stops that run, and gives the exception as the error of its "run" request.
 */
export type FromEngine =
  | SharedFrame
  | { visit: number; facts: VisitFact[] }
  /** `busy` is the share of the time since the last pong in which the process was computing, where 1 is one core. */
  | { pong: true; busy: number; residentBytes?: number | undefined; cpuSeconds?: number | undefined }
  | Blame
  | LogLine
  /** Nothing caught an exception that belongs to no run. The process gets no more visits, and is ended after its last. */
  | { unsound: true }
  /** Files of the project that the process has read, for `--watch`. They are sent even if loading then fails. */
  | { files: string[] };

/**
 * Names the visit whose code has been blocking the event loop for about a second, or is ending the process. It holds until
 * the next pong. An engine that cannot tell sends none, and the gateway then finds the run by trying the suspects apart.
 */
export interface Blame {
  blame: number;
  exits?: boolean | undefined;
}

export interface LogLine {
  log: "fatal" | "error" | "warn" | "info" | "debug";
  message: string;
  /** `thread_id`, `run_id` and `node` where the line has a run, and the author's own fields under `data`. */
  fields?: Fields | undefined;
  error?: PlainError | undefined;
}

/** What an engine's process loads. Its environment already has the project's variables. */
export interface Project {
  /** The path of `langgraph.json`. */
  manifest: string;
  /** By name, the references of this engine's graphs, such as "./agent.py:graph". */
  graphs: Record<string, string>;
  /**
   * A token that follows a token of the same model call may be held for this long, and joined with those that come after
   * it. Any other fact, question or reply of its visit takes the waiting text with it. With 0, nothing is held.
   */
  paceMs: number;
  /** The lowest level that the gateway logs, or "silent". */
  logLevel: string;
}

/** The result of "load". */
export interface LoadedProject extends Loaded {
  /** The option `store` is an `InMemoryStore`. */
  storeInMemory?: boolean | undefined;
}

export interface PipeRequests {
  /** Either side may ask this. It is answered as soon as it is read, which shows that all lines before it have been read. */
  caughtUp: [null, void];
  /**
   * Either side may ask this. It gives the next piece of a body that the other side has offered, in base64, or `null` at
   * its end. A side numbers its own bodies, and forgets one at its end, at its error or at `cancel`.
   */
  read: [{ body: number }, string | null];
  /** An engine's request to the gateway's own API. `caller` is the one that its visit, or its HTTP request, was given. */
  fetch: [{ caller: unknown; request: WireRequest }, WireResponse];
}

export interface WireRequest {
  method: string;
  /** In a request to the gateway, only the path and the query count. LangGraph's API is under "/langgraph". */
  url: string;
  headers: [name: string, value: string][];
  body?: WireBody | undefined;
}

export interface WireResponse {
  status: number;
  headers: [name: string, value: string][];
  body?: WireBody | undefined;
}

/** A whole body in base64, or the number of a body to `read` piece by piece. */
export type WireBody = string | number;
