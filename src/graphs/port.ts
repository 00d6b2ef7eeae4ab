// All that `sessions` knows of graphs. What passes through it, either way, is JSON, apart from a failure's `cause` for the log.

import type { Attachment } from "../protocol/attachments.ts";
import type { Goto, RunConfig } from "../protocol/commands.ts";
import type { EventBody } from "../protocol/events.ts";
import type { ModelUsage } from "../protocol/usage.ts";
import type { Alternatives, Fields, Message } from "../protocol/view.ts";

/** The graphs of one pod. What takes no graph also works for threads whose graph this pod lacks. */
export interface Graphs {
  readonly names: readonly string[];
  find(name: string): ServedGraph | undefined;
  /** Where the pod lacks the graph, the attempt fails when it is run. */
  attempt(graph: string, job: Job, port: RunPort, log: Log, steers?: SteerPort, meter?: MeterPort): RunAttempt;
  /** Drops what the pod keeps of an erased thread for its next turn. */
  forget(thread: string): void;
  factsIn(notes: string[]): RunFacts;
  /** Throws `not_found` unless it is a checkpoint of the root graph. */
  lineageOf(checkpoint: string, reader: DocumentReader): Promise<Lineage>;
  /** The messages that an accepted input adds to the transcript. There is at least one. */
  userMessages(runId: string, input: Fields): Message[];
  /** A run's input up to its message at `index`, with an edit on top. */
  forkedInput(input: Fields, index: number, edit: Fields | undefined): Fields;
  /** Throws `bad_request` for an answer that the graph could not use. */
  checkAnswer(graph: string, approval: Approval, answer: unknown): Promise<void>;
}

/** What a dialect may know of a graph: what its clients may send it, and how it is described to them. */
export interface GraphTerms {
  readonly open: boolean;
  readonly takesMessages: boolean;
  /** It has the rule `frontendTools`. */
  readonly frontendTools: boolean;
  /** Its runs may take steers. */
  readonly steerable: boolean;
  /** Whether clients may set this field of its state. */
  takes(field: string): boolean;
  /** Whether clients may set this field of its context. */
  takesContext(field: string): boolean;
  /** It has the rule `debug`. */
  readonly debug: boolean;
  /** Its JSON Schemas. Unless it is open, they have only the fields that clients may set or see. */
  schemas(): Promise<Fields>;
  /** Its nodes and edges, and its subgraphs' schemas. The caller decides who may have those. */
  drawing(xray: boolean | number): Promise<Fields>;
  subgraphs(namespace: string | undefined, recurse: boolean): Promise<Fields>;
  /** The recursion limit that a client asked for, if it is allowed. A limit that is too high is logged once. */
  allowedLimit(asked: number | undefined): number | undefined;
}

export interface ServedGraph extends GraphTerms {
  /** Some tool must not run twice. */
  readonly hasSideEffects: boolean;
  /** A step that a crash has cut short fails its run, and is not repeated. */
  readonly failsOnCrash: boolean;
  /** Clients see some of its state. */
  readonly showsValues: boolean;
  /** What a caller needs to use it at all. */
  readonly permission: string | undefined;
  /** Clients may schedule its runs. */
  readonly schedulable: boolean;
  /** It has a `stillValid` rule. */
  readonly checksQueuedRuns: boolean;
  /**
   * The input that a command's `text` or `input` stands for. Throws `bad_request` for what no rule lets through.
   * What is `trusted` comes from the author's own code, which may send whatever an open graph takes.
   */
  acceptInput(
    command: { type?: string; text?: string | undefined; input?: Fields | undefined },
    trusted?: boolean,
  ): Promise<Fields>;
  acceptContext(context: Fields | undefined, trusted?: boolean): Promise<Fields | undefined>;
  acceptConfig(config: RunConfig | undefined, trusted?: boolean): RunConfig | undefined;
  /** The values that a command may put into the state. An operator may set what an open graph's clients may. */
  acceptState(command: StateCommand, operator: boolean): Promise<Fields>;
  /** Writes a checkpoint that has the change, and moves no head. Throws `bad_request` if the graph refuses it. */
  setState(change: StateChange, documents: DocumentWriter): Promise<StateSet>;
  states(point: StatePoint, reader: DocumentReader, query: StateQuery): Promise<GraphState[]>;
  /** Asks the `stillValid` rule, with the state that the run would start from. */
  stillValid(run: QueuedRun, start: Head[], reader: DocumentReader): Promise<boolean>;
}

export interface StateCommand {
  values: Fields;
  as_node?: string | undefined;
  checkpoint_id?: string | undefined;
  goto?: Goto | undefined;
}

/** Where a thread stands: at the end of its branch, or where the notes of its active run say. */
export interface StatePoint {
  threadId: string;
  start: Head[];
  notes: string[];
  /** Who is asking, for a factory. */
  user: Fields | undefined;
}

export interface StateChange extends StatePoint {
  /** The ids of the messages that it adds begin with this. */
  id: string;
  /** With their files, and as they are stored. */
  values: Fields;
  stored: Fields;
  /**
   * A step makes a new checkpoint. To amend changes the one at which a run is paused. An import is a last step whose
   * values, apart from the messages, replace those of the state and pass no reducer.
   */
  how: "step" | "amend" | "import";
  /** With "amend": the namespace of the subgraph whose checkpoint is changed. The default is the root graph. */
  ns?: string | undefined;
  asNode?: string | undefined;
}

export interface StateSet {
  checkpoint: string;
  /** What clients see: the messages that were added, and all shown values. */
  messages: Message[];
  values: Fields;
  /** After an import: the whole state, as it was read back. */
  state?: Fields;
}

/** One state, by default the latest, or with `history` those of all branches, latest first. */
export interface StateQuery {
  checkpoint_id?: string | undefined;
  checkpoint_ns?: string | undefined;
  subgraphs?: boolean | undefined;
  history?: { limit: number; before?: string | undefined; metadata?: Fields | undefined };
}

/** A checkpoint in the form of LangGraph's server. */
export interface GraphState {
  values: unknown;
  next: string[];
  tasks: (Fields & { id: string; interrupts: unknown[] })[];
  metadata: Fields;
  created_at: string | null;
  checkpoint: (Fields & { thread_id: string; checkpoint_id?: string }) | null;
  parent_checkpoint: Fields | null;
}

export interface Lineage {
  /** The run that stored the checkpoint. Those of format 1 do not say. */
  run: string | undefined;
  /** The checkpoints from which that run made the steps that led to it. */
  earlier: string[];
  /** It holds an input that the graph has yet to read. */
  awaitsInput: boolean;
}

/** One pod's turn at a run: from its start, a resume or a takeover, until it pauses, ends or is handed over. */
export interface RunAttempt {
  /** The root checkpoint that the run has reached. */
  readonly head: string | undefined;
  facts(): RunFacts;
  /** Never rejects. On abort it resolves at once, whatever the graph's own code goes on doing. */
  run(signal: AbortSignal): Promise<Outcome>;
  /** Ends the attempt when its current step is done. */
  drain(): void;
  /** For a run that did not complete: returns a checkpoint that has these messages, for the next run to start from. */
  settle(messages: Message[]): Promise<string | undefined>;
  /** Lets go of the graph. Call it once, last. */
  close(): void;
}

/** What a run's notes say of it so far. */
export interface RunFacts {
  effects: Effect[];
  /** Running the unfinished tasks again could repeat an effect, so the run must fail instead. */
  effectAtRisk: boolean;
  /** By message: where it was made and, for a tool call, the checkpoint before the step in which the tool ran. */
  origins: Record<string, { steps: Step[]; ranAt?: string | undefined }>;
}

/** A started call of a tool that has side effects. */
export interface Effect {
  message_id: string;
  tool_call_id: string;
  name: string;
}

export interface QueuedRun {
  run_id: string;
  thread_id: string;
  input: Fields;
  created_at: string;
}

export interface DocumentReader {
  documents(names: readonly string[]): Promise<(string | null)[]>;
  documentNames(prefix: string): Promise<string[]>;
}

export interface DocumentWriter extends DocumentReader {
  put(name: string, body: string): void;
}

/** A file that a model or a tool has made. */
export interface InlineFile {
  base64: string;
  media_type: string;
  name?: string | undefined;
}

/** What a run writes through. All of it is stored in the order written, and what one tick writes is stored together. */
export interface RunPort extends DocumentWriter {
  emit(event: EventBody): void;
  debug(type: string, payload: Fields): void;
  note(note: string): void;
  /** Stores a file as an attachment of the thread. What is written after this call is stored after the file. */
  attach(file: InlineFile): Attachment;
  /** Resolves when all that was written so far is stored, and rejects once the lease is lost. */
  stored(): Promise<void>;
  /** Like `stored`, but also waits until it would outlive the loss of the store's weakest part, such as Redis. */
  durable(): Promise<void>;
}

/** A user's messages that join a run while it goes on. Their ids begin with `id`. */
export interface Steer {
  id: string;
  input: Fields;
}

/** How a run gets its steers. */
export interface SteerPort {
  /** Whether the queue holds one that the run may take. With `justStored`, an append has only now been acknowledged. */
  waits(justStored: boolean): Promise<boolean>;
  /** Moves at most so many of those from the queue into the transcript. From then on the graph must get them. */
  take(most: number): Promise<void>;
  /** The run's steers that are in the transcript, in order, apart from those with these ids. */
  taken(delivered: string[]): Promise<Steer[]>;
}

/** What one model call used. `estimated` says that it was cut short, and that its tokens were counted from its text. */
export interface ModelCall extends ModelUsage {
  model: string;
  estimated?: true;
}

/** How a run accounts for its model calls, hidden ones and those of sub-agents too. */
export interface MeterPort {
  /** The run has a budget, so each model call must wait for `mayCall`. */
  readonly budgeted: boolean;
  /** Reports a call, once, as it ends. A call that is cut short is reported before `run` or `settle` resolves. */
  used(call: ModelCall): void;
  /** Asked before each model call, unless the run has no budget. A failure ends the run, and the call must not start. */
  mayCall(): Promise<Failure | undefined> | undefined;
}

export interface Log {
  warn(fields: object, message: string): void;
}

/** The checkpoint that a graph or subgraph stands at. The root graph's namespace is "". */
export interface Head {
  ns: string;
  checkpoint: string;
  /** Where a regenerate starts: the task that made the message. */
  task?: string;
}

/** One level of where a message was made: a task, and the head of its graph before the task's step. */
export interface Step extends Head {
  task: string;
}

export interface Job {
  threadId: string;
  runId: string;
  /** `null` regenerates from `start`. */
  input: Fields | null;
  context: Fields | undefined;
  /** Who asked for the run, as graphs read it. */
  user: Fields | undefined;
  config?: RunConfig | undefined;
  /** If it is set, the graph goes on from `start` and to these nodes, and `input` is an update of its state. */
  goto?: Goto | undefined;
  /** Those headers of the request that graphs may read. */
  headers?: Fields | undefined;
  /** The saved assistant that the run was asked of. The default is the graph's name. */
  assistantId?: string | undefined;
  /** What the option `credentials` gave for this attempt. It is never stored, traced or sent to a client. */
  credentials?: unknown;
  /** The run must fail with this, and its graph must not start. */
  refusal?: Failure | undefined;
  /** The principal as which the graph's requests to its own gateway are made. */
  caller?: unknown;
  /** The thread's. */
  metadata?: Fields;
  /** One more than the crashes that the run has been through. */
  attempt?: number;
  /** Root first. Empty for a thread's first run. */
  start: Head[];
  /** For a run that opens a branch: the first message of each older sibling. */
  siblings: string[] | undefined;
  notes: string[];
  /** What the run's earlier attempts have shown. */
  messages: Message[];
  values: Fields;
  /** An earlier turn has held text for a guard, so the state may have text that never passed. Set for runs that record chunks. */
  holds?: boolean | undefined;
}

export interface Approval {
  approval_id: string;
  value: unknown;
  response_schema?: Fields | undefined;
  alternatives?: Alternatives | undefined;
  parent_id?: string | undefined;
  /** A static interrupt, whose only answer is `true`. */
  static?: true;
}

export interface Failure {
  status: "failed";
  code: string;
  /** Safe for an end user. */
  message: string;
  /** On an open graph: the name of the error that the graph threw. */
  name?: string | undefined;
  cause?: unknown;
}

export type Outcome =
  | { status: "completed" }
  | { status: "paused"; approvals: Approval[] }
  | { status: "drained" }
  | { status: "aborted" }
  /** The engine's process has ended or was given up. With `guilty`, this run was found to be the cause. */
  | { status: "lost"; guilty: boolean; cause: unknown }
  | Failure;
