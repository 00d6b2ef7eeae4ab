// The seam between the rules of a run, which are in `graphs`, and LangGraph in any language. An engine reports facts
// and applies writes. It never sees a rule, a client's event, the journal or the store. All that crosses is JSON, so an
// engine works the same in the gateway's process and behind a pipe.
//
// Each table below maps a name to what is sent and to what comes back.

import type { Goto } from "../protocol/commands.ts";
import type { Fields } from "../protocol/view.ts";
import type { CheckpointFact, CheckpointQuestions, Next } from "./checkpoints.ts";
import type { Answer, Fact, HearingRequest, PlainError, Question } from "./facts.ts";
import type { PlainMessage } from "./messages.ts";
import type { Problem, Schemas, Shape } from "./shape.ts";
import type { WireValue } from "./values.ts";

export type Language = "js" | "python";

/** Sends one of a table's requests. It rejects with what the other side threw. */
export type Requester<Table> = <Name extends keyof Table>(
  name: Name,
  sent: Sent<Table[Name]>,
) => Promise<Received<Table[Name]>>;
export type Sent<Row> = Row extends [infer Given, unknown] ? Given : never;
export type Received<Row> = Row extends [unknown, infer Result] ? Result : never;

/** A function for each of a table's requests. */
export type Answerers<Table> = {
  [Name in keyof Table]: (sent: Sent<Table[Name]>) => Received<Table[Name]> | Promise<Received<Table[Name]>>;
};

/** Answers requests in this process. Each function starts at once, so requests keep their order among the facts. */
export function requester<Table>(answerers: Answerers<Table>): Requester<Table> {
  return async (name, sent) => answerers[name](sent);
}

/** The graphs of one language, loaded. */
export interface Engine {
  readonly language: Language;
  readonly loaded: Loaded;
  request: Requester<EngineRequests>;
  /** If the graph cannot be made, as when its factory throws, the visit's requests reject with that error. */
  visit(request: VisitRequest, host: VisitHost): Visit;
  /** Drops what the engine keeps of an erased thread. */
  forget(thread: string): void;
  close(): Promise<void>;
}

export interface Loaded {
  graphs: Record<string, LoadedGraph>;
  /** The version of LangGraph. */
  version: string;
}

export interface LoadedGraph {
  /** It is missing if the graph is made by a factory that fails without a run. `error` is then what that threw. */
  shape?: Shape | undefined;
  error?: PlainError | undefined;
  /** A hash of the content of the project's own loaded files. It is the same on every pod of one deploy. */
  fingerprint: string;
}

export interface EngineRequests {
  /** Asks the graph's schema for input or for context. */
  check: [{ graph: string; what: "input" | "context"; value: Fields }, Problem[]];
  /** For each of the graph's tools that has this name, the first problem with each value as its arguments. */
  checkArguments: [{ graph: string; tool: string; values: unknown[] }, (Problem | null)[][]];
  schemas: [{ graph: string }, Schemas];
  /** The graph's nodes and edges, as LangGraph draws them in JSON. */
  drawing: [{ graph: string; xray: boolean | number }, Fields];
  subgraphs: [{ graph: string; namespace?: string | undefined; recurse: boolean }, Record<string, Schemas>];
  /** Embeds texts with the embedder that a `MemoryIndex` names. */
  embed: [{ index: string; texts: string[]; query: boolean }, number[][]];
}

/** What the gateway does for an engine outside any visit. A graph's code can go on using these after its run has ended. */
export interface GatewayRequests {
  /** Operations on long-term memory, in the form that `Memory.batch` takes and gives. */
  memory: [{ operations: Fields[]; owner?: string | undefined; index?: MemoryIndex | undefined }, unknown[]];
}

/** The index of a graph's own `InMemoryStore`, which the gateway's memory has taken the place of. */
export interface MemoryIndex {
  /** The engine's name for its embedder. It is the same in every process of the engine. */
  name: string;
  fields?: string[] | undefined;
}

/** Why a graph is visited, in the words that LangGraph's server gives a factory. */
export type Purpose = "threads.create_run" | "threads.update" | "threads.read";

/** A visit is one graph, made once, at one thread: an attempt at a run, or a look at the state, or a change to it. */
export interface VisitRequest {
  graph: string;
  thread: string;
  purpose: Purpose;
  config: GraphConfig;
  /** The engine may use the parsed items that it kept from the thread's last visit, if that had the same `numbering`. */
  numbering: string;
  /** Whose long-term memory the graph uses. It is missing where the gateway has no auth. */
  owner?: string | undefined;
  /** Opaque. It goes with each request that the graph makes to its own gateway. */
  caller?: unknown;
}

/** What the graph, and the factory that makes it, is told. */
export interface GraphConfig {
  configurable: Fields;
  metadata?: Fields | undefined;
  /** If it is missing, the graph gets the context that it was bound to, or else what its language gives by default. */
  context?: Fields | undefined;
  tags?: string[] | undefined;
  recursionLimit?: number | undefined;
  /** These take the place of the root graph's own. */
  interruptBefore?: "*" | string[] | undefined;
  interruptAfter?: "*" | string[] | undefined;
}

/** A visit has one request under way at a time, apart from `next` and `decode`, which may come at any time. */
export interface Visit {
  request: Requester<VisitRequests>;
  /**
   * "stop" aborts the run, which answers at once, whatever the graph's own code goes on doing. After that answer the
   * engine sends nothing more of that run, and starts none of its tools. "drain" ends it before its next step.
   */
  signal(signal: "stop" | "drain"): void;
  /** With `keep`, the engine may keep the thread's parsed items for its next visit. */
  close(keep: boolean): void;
}

export interface VisitRequests {
  /** Makes the graph, and gives its shape. That of a factory's graph can differ from visit to visit. */
  open: [Record<string, never>, { shape: Shape }];
  /** Runs the graph from its heads. It rejects with what the graph threw. */
  run: [RunRequest, RunEnd];
  /** Stores a checkpoint that has the update, by the usual `put`. No node runs, and no fact of a task is reported. */
  update: [UpdateRequest, null];
  /** One checkpoint, by default the root's head, or with `history` many, latest first. */
  state: [StateRequest, Snapshot[]];
  /** Where the graph and its unfinished subgraphs stand, for finding their static interrupts. */
  stops: [Record<string, never>, Stops | null];
  /** What the checkpoint's next step runs. */
  next: [{ values: Record<string, WireValue> }, Next];
  /** Stored values as JSON. A delta channel's snapshot gives the value inside it, and an interrupt is `{id, value}`. */
  decode: [{ values: WireValue[] }, unknown[]];
  /**
   * The messages of the root's state, or of `value`, which is a list of them or has one in `messages`. Whatever LangChain
   * can make a message of counts as one. The answer is `null` if there is anything else there.
   */
  messages: [{ value?: WireValue | undefined }, PlainMessage[] | null];
  /** `value` with its messages edited. With no value it is a new list. It serves an entrypoint, which has no state. */
  rewrite: [{ value?: WireValue | undefined; edits: MessageEdit[] }, WireValue];
}

/** Values to go through the graph's reducers. The engine makes LangChain's messages of those in `values.messages`. */
export interface Update {
  values: Fields;
  /** Fields whose value replaces the state's, and passes no reducer. */
  overwrite?: string[] | undefined;
  /** The state's messages are replaced by this list. */
  edits?: MessageEdit[] | undefined;
}

/** A new message, or so many of the old ones from an index on. The old ones stay the very objects that they are. */
export type MessageEdit = PlainMessage | [from: number, count: number];

export interface RunRequest extends HearingRequest {
  /** "nothing" goes on from the heads. A "command" is an update of the state, and then goes on or to `goto`. */
  with:
    | { is: "input"; update: Update }
    | { is: "command"; update: Update; goto: Goto }
    | { is: "answers"; answers: Record<string, unknown> }
    | { is: "nothing" };
  /**
   * The gateway has nothing to say about the checkpoints that take in the input. So until the first of the author's tasks
   * has written, each checkpoint is sent as the fact `put`, which spares the graph a round trip.
   */
  fresh?: boolean | undefined;
  /** The id of the graph's own span in a trace. */
  traceId?: string | undefined;
  /** The state fields to report after each step, in the fact `values`. */
  watch: string[];
  /** LangGraph's own stream modes, to report in the fact `stream`. */
  stream?: { modes: string[]; subgraphs: boolean } | undefined;
}

/** With `refusal`, a node's schema for its answer has refused that answer, in these words, and it can be asked again. */
export type RunEnd = { ended: "returned" | "drained" | "stopped"; refusal?: string | undefined };

export interface UpdateRequest extends Update {
  /**
   * - "end" folds in the pending writes of finished tasks, applies the update past every edge, and leaves nothing to run.
   * - "node" is LangGraph's `updateState`, as `node` or else as the last node to run.
   * - "between" leaves the next step as it is, and adds `node` to it if there is one.
   */
  as: "end" | "node" | "between";
  node?: string | undefined;
  /** With "end": the subgraph to update. The default is the root graph. */
  ns?: string | undefined;
  /** The checkpoint that this graph stands at, unless it has none yet. */
  head?: string | undefined;
}

export interface StateRequest {
  ns?: string | undefined;
  id?: string | undefined;
  /** Give each task the state of its subgraph. */
  subgraphs?: boolean | undefined;
  /** The only fields of the state to give. */
  fields?: string[] | undefined;
  /** The page ends once its states have about `chars` characters of JSON. */
  history?: { limit: number; before?: string | undefined; metadata?: Fields | undefined; chars: number } | undefined;
}

export interface Address {
  checkpoint_ns: string;
  checkpoint_id?: string | undefined;
  checkpoint_map?: Record<string, string> | null | undefined;
}

/** LangGraph's `StateSnapshot`. */
export interface Snapshot {
  values: unknown;
  next: string[];
  tasks: {
    id: string;
    name: string;
    path?: unknown;
    error: string | null;
    interrupts: (Fields & { id?: string | undefined })[];
    /** The namespace of the task's subgraph, where its state was not asked for. */
    ns?: string | undefined;
    state?: Snapshot | undefined;
    result: unknown;
  }[];
  metadata: Fields;
  created_at: string | null;
  checkpoint: Address | null;
  parent_checkpoint: Address | null;
}

export interface Stops {
  ns: string;
  checkpoint: string;
  parent?: string | undefined;
  next: string[];
  /** This graph's `interruptBefore` and `interruptAfter`. */
  before: "*" | string[];
  after: "*" | string[];
  /** The subgraphs that its next step has started. */
  inside: { task: string; stops: Stops }[];
}

/** What a run reports beside the facts of its tasks. */
export type RunFact =
  /** The watched fields that the root's state has, after a step. */
  | { t: "values"; values: Fields }
  /**
   * A chunk of a stream mode, as the event `graph.chunk` has it. The root's "values" and "checkpoints" have only the id
   * of a checkpoint that has been put. A chunk that holds an interrupt is left out, unless its mode is "tasks".
   */
  | { t: "stream"; mode: string; namespace?: string[] | undefined; data?: unknown; checkpoint_id?: string | undefined };

export type VisitFact = Fact | CheckpointFact | RunFact;

export interface VisitQuestions extends CheckpointQuestions {
  /** A question about a tool or a model call. */
  may: [Question, Answer];
}

/** The gateway's side of a visit. Its facts and questions arrive in the order in which the engine sent them. */
export interface VisitHost {
  fact(fact: VisitFact): void;
  ask: Requester<VisitQuestions>;
}

/** The process that had a visit has ended, or has been given up. The work can be tried again in a new visit. */
export class EngineLost extends Error {
  override readonly name = "EngineLost";
  /** The visit has been found to be what ends or stalls processes, so it must not be tried again. */
  readonly guilty: boolean;

  constructor(message: string, guilty = false) {
    super(message);
    this.guilty = guilty;
  }
}
