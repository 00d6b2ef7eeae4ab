import type { EventBody, Usage } from "../protocol/events.ts";
import type { Alternatives, Fields, Message } from "../protocol/view.ts";

export interface DocumentReader {
  documents(names: readonly string[]): Promise<(string | null)[]>;
  documentNames(prefix: string): Promise<string[]>;
}

/** What a run writes through. All of it is stored in the order written, and what one tick writes is stored together. */
export interface RunPort extends DocumentReader {
  emit(event: EventBody): void;
  debug(type: string, payload: Fields): void;
  note(note: string): void;
  put(name: string, body: string): void;
  /** Resolves when all that was written so far is stored, and rejects once the lease is lost. */
  stored(): Promise<void>;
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
  /** Root first. Empty for a thread's first run. */
  start: Head[];
  /** For a run that opens a branch: the first message of each older sibling. */
  siblings: string[] | undefined;
  notes: string[];
  /** What the run's earlier attempts have shown. */
  messages: Message[];
  values: Fields;
}

export interface Approval {
  approval_id: string;
  value: unknown;
  response_schema?: Fields | undefined;
  alternatives?: Alternatives | undefined;
  /** A static interrupt, whose only answer is `true`. */
  static?: true;
}

export interface Failure {
  status: "failed";
  code: string;
  /** Safe for an end user. */
  message: string;
  cause?: unknown;
}

export type Outcome =
  | { status: "completed"; usage: Usage | undefined }
  | { status: "paused"; approvals: Approval[] }
  | { status: "drained" }
  | { status: "aborted" }
  | Failure;
