export type { Params, Result } from "../protocol/commands.ts";
export type { ThreadSummary } from "../protocol/list.ts";
export { ProtocolError } from "../protocol/errors.ts";
export type { Envelope, ThreadEvent } from "../protocol/events.ts";
export type { Snapshot } from "../protocol/frames.ts";
export type { Citation, Message, MessageOf, RunView, Schedule } from "../protocol/view.ts";
export { createClient, type Client } from "./client.ts";
export type { ConnectionState } from "./connection/connection.ts";
export type { PendingCommand } from "./connection/pending.ts";
export type { Attachment } from "./threads/upload.ts";
export type { DebugState } from "./threads/debug-log.ts";
export { textOf } from "./threads/input.ts";
export type { ClientOptions } from "./options.ts";
export { reviewOf, type Decision, type Review } from "./threads/review.ts";
export type { Store } from "./store.ts";
export type { Submission } from "./threads/submissions.ts";
export type { ThreadFilter, ThreadList, ThreadListState } from "./threads/thread-list.ts";
export {
  outcomeOf,
  pendingApprovals,
  type Outcome,
  type Thread,
  type ThreadState,
  type View,
} from "./threads/thread.ts";
export type { UsageReport, UsageState } from "./usage.ts";
