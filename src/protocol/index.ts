export type { Command, CommandType, Params, Result } from "./commands.ts";
export { ProtocolError, type ErrorCode } from "./errors.ts";
export type { Envelope, EventType, Payload, ThreadEvent } from "./events.ts";
export type { Reply, ServerFrame, Snapshot, Unsubscribed } from "./frames.ts";
export type { ListFrame, ListScope, ThreadSummary } from "./list.ts";
export { reduce } from "./reduce.ts";
export type { Usage, UsageDay } from "./usage.ts";
export type { Citation, Message, RunView, Schedule, ThreadView } from "./view.ts";
