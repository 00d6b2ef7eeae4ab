import type { Head } from "../../graphs/port.ts";
import type { Goto, RunConfig } from "../../protocol/commands.ts";
import type { Usage } from "../../protocol/usage.ts";
import type { Fields, Message, Origin, ThreadStatus } from "../../protocol/view.ts";
import type { TraceParent } from "../../telemetry/tracing.ts";
import { digest } from "../digest.ts";
import type { Budget, User } from "../hooks.ts";

/** Where a branch ends. */
export interface Tip {
  run: string;
  branch: number;
  /** How many messages the run added, and how many the branch has. */
  added: number;
  length: number;
  checkpoint: string | null;
  /** Higher for a run that ended later. */
  order: number;
  failed?: true;
}

/** Where a branch leaves another: before the message at that position. */
export interface ForkPoint {
  branch: number;
  at: number;
}

/** What a run builds on. */
export interface Base {
  /** The previous run on this branch, and how many of the previous run's messages this run keeps. */
  parent: { run: string; keep: number } | null;
  /** The last run of the turn before. */
  previous: string | null;
  /** How many messages come before its own. */
  offset: number;
  start: Head[];
  /** Set when it opens a branch, with the first message of each older sibling. */
  fork?: { from: ForkPoint; siblings: string[] };
}

export interface Queued {
  id: string;
  createdAt: number;
  expiresAt?: number;
  /** A fork knows its base from the start. Any other run builds on the tip that it finds. */
  base?: Base;
  /** The checkpoint that it starts from, in place of the tip's. */
  start?: Head[];
  /** The run that this one replaces. */
  rollback?: string;
  /** The active run may take it in. */
  steer?: true;
  /** The key of a receiver that hears of this run, whatever its `events`. */
  webhook?: string | undefined;
  /** The size of its request. */
  bytes?: number;
  trace?: TraceParent | undefined;
}

/** A run that starts later. What it will be asked is a document, which has the name of a run's request. */
export interface Scheduled {
  id: string;
  by: string;
  /** When it next fires. It is undefined while the schedule is switched off. */
  at: number | undefined;
  /** It is undefined for a schedule that fires once. */
  repeat?: Repeat | undefined;
  /** The run that it last queued. */
  lastRun?: string | undefined;
  /** For one that fires once and had to be put off: when it was first due. */
  dueSince?: number;
  createdAt: number;
  updatedAt: number;
  /** The size of its request. */
  bytes?: number;
}

export interface Repeat {
  cron: string;
  timezone: string;
  until?: number | undefined;
}

/** Where a run stands among the runs that other runs have started. */
export interface Descent {
  /** The run that a person or a schedule started, and that all the others come from. */
  root: string;
  depth: number;
}

/** An attachment that no message refers to yet. */
export interface Upload {
  id: string;
  bytes: number;
  /** How many documents hold it. */
  chunks: number;
  expiresAt: number;
}

export type Ending = "completed" | "failed" | "cancelled";

export type StopReason = "stop" | "interrupted" | "rolled_back";

/** Why a pod begins an attempt at a run: to start it, to go on after an answer, a deploy or a crash, or to settle it after a Stop. */
export type Occasion = "start" | "resume" | "handover" | "crash" | "stop";

export interface Active {
  id: string;
  base: Base;
  state:
    | { is: "running"; lease: string; occasion: Occasion }
    | { is: "paused"; approvals: string[] }
    | { is: "waiting"; occasion: Occasion };
  /** Who asked for it, where there is auth. */
  by?: string | undefined;
  stop?: { reason: StopReason; at: number; by?: string | undefined };
  /** The queued runs that it has taken in as steers. */
  steers?: string[];
  /** How often its lease has run out. */
  crashes: number;
  /** How often it was handed over after a crash, as it is when its engine's process is lost. */
  restarts?: number | undefined;
  /** How long its earlier attempts ran. */
  ranMs: number;
  queuedAt: number;
  webhook?: string | undefined;
  trace?: TraceParent | undefined;
}

/** A webhook that is still to be delivered. Its body is a document. */
export interface WebhookCall {
  id: string;
  /** The key of its receiver. */
  to: string;
  /** When it is next tried, and how many tries have failed. */
  at: number;
  tries: number;
}

/** The part of a record that outlives its thread, in the tombstone. */
export interface Outbox {
  calls?: readonly WebhookCall[] | undefined;
  writtenAt?: number;
}

export interface ThreadRecord extends Outbox {
  graph: string;
  owner: string;
  title: string | null;
  /** The option `title` has been asked for one. */
  titled?: true;
  /** The start of the first user message, once a run has shown one. */
  preview?: string;
  metadata: Fields;
  /** The keys of the groups in whose lists it is entered. */
  groups?: string[] | undefined;
  /** The principals other than its owner who have changed it. */
  writers?: string[];
  archived: boolean;
  createdAt: number;
  activeAt: number;
  /** Whose `active_runs` it counts against while it is busy, if not its owner's. */
  guest?: string | undefined;
  writtenAt: number;
  /** Since when its next piece of work has waited for a pod. */
  readyAt: number;
  tip: Tip | null;
  queue: Queued[];
  active: Active | null;
  schedules?: Scheduled[] | undefined;
  /** It only holds a schedule whose runs each get a new thread. It is in no list, and nobody can open it. */
  hidden?: true;
  /** It is deleted as soon as it has no run and no schedule. */
  temporary?: true;
  uploads?: Upload[] | undefined;
  /** The size of its documents. */
  bytes?: number;
  /** The thread was made before `bytes` was counted, so that leaves out what it held then. */
  uncounted?: true;
  /** The most that a run would load for the files in its messages. */
  fileBytes?: number;
  /** The size of the large events, and those of commands, that were added since the log was last cut back. */
  loggedBytes?: number;
}

export interface Tombstone extends Outbox {
  deleted: true;
}

/** What a client asked a run to do. It is a document, as it can be large. */
export interface RunRequest {
  input: Fields | null;
  context?: Fields | undefined;
  user?: User | undefined;
  /** Its asker's budget, as it was when they last sent or resumed the run. */
  budget?: Budget | undefined;
  origin?: Origin | undefined;
  descent?: Descent | undefined;
  config?: RunConfig | undefined;
  goto?: Goto | undefined;
  /** The saved assistant that the run was sent to. The assistant's context and config are already merged into the run's. */
  assistantId?: string | undefined;
  /** They are erased when the run ends. */
  headers?: Fields | undefined;
  /** It repeats another principal's input, so `user` has only the permissions that both had. */
  borrowed?: true | undefined;
  /** Its input comes from the author's own code, and so may hold what a closed graph keeps from clients. */
  authored?: true | undefined;
  /** It stands for a `set_state`, and no graph ran. */
  setsState?: true;
}

/** What an active run has used so far. */
export interface RunUsage {
  total?: Usage | undefined;
}

export const documentNames = {
  request: (run: string) => `request:${run}`,
  /** How the run ended. */
  ending: (run: string) => `ending:${run}`,
  transcript: (run: string) => `transcript:${run}`,
  /** Its value and schema while it is pending. */
  approval: (id: string) => `approval:${id}`,
  key: (hash: string) => `key:${hash}`,
  /** The id of the run whose graph was started and has not come to rest between two steps. */
  midStep: "mid-step",
  /** The id of the run that was running when the thread was copied from another store. */
  copiedMidRun: "copied-mid-run",
  /** What the active run has used so far. */
  usage: (run: string) => `usage:${run}`,
  /** The context that the thread remembers for one principal. */
  remembered: (principal: string) => `remembered:${digest(principal)}`,
  crashes: (run: string) => `crashes:${run}`,
  webhook: (call: string) => `webhook:${call}`,
  branches: "branches",
};

/** The record of a thread that exists and is not deleted. */
export function liveRecord(stored: string | null): ThreadRecord | undefined {
  const record = stored === null ? undefined : (JSON.parse(stored) as ThreadRecord | Tombstone);
  return record && "graph" in record ? record : undefined;
}

export function outboxOf(stored: string | null): Outbox {
  return JSON.parse(stored ?? "{}") as Outbox;
}

export function isBusy(record: ThreadRecord | undefined): boolean {
  return record !== undefined && (record.active !== null || record.queue.length > 0);
}

export function statusOf({ active }: ThreadRecord): ThreadStatus {
  if (!active) return "idle";
  if (active.stop) return "stopping";
  return active.state.is === "paused" ? "paused" : "running";
}

/** The first 120 characters of the first user message, on one line. */
export function previewOf(messages: Message[]): string {
  const text = messages.find((message) => message.kind === "user")?.text ?? "";
  return /^.{0,120}/u.exec(text.trimStart().slice(0, 1000).replaceAll(/\s+/g, " "))![0].trimEnd();
}
