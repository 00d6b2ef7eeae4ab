import type { Role } from "../../engines/facts.ts";
import type { PlainMessage } from "../../engines/messages.ts";
import type { Payload } from "../../protocol/events.ts";
import type { Fields, FinishReason } from "../../protocol/view.ts";
import type { Packed } from "../values/values.ts";
import type { Refusal } from "../history/flaws.ts";
import type { Effect, Step } from "../port.ts";
import type { NodeRule } from "../rules.ts";

// What a run's journal stores. A note is JSON, so a field that a later note clears is set to `null`.

export interface TaskWrites {
  checkpoint: string;
  task: string;
  /** LangGraph applies a step's writes in the order of these. */
  path: string;
  writes: [channel: string, value: Packed][];
}

export interface MessageNote {
  id: string;
  steps: Step[];
  /** Shared by the messages that stand for one AI message of the root model's history, which a sub-agent's never do. */
  reply?: string | undefined;
  /** The tool message inside which it happened. */
  parent?: string | undefined;
  /** The `id` that a custom write gave itself. */
  custom?: string | undefined;
  /** What an approval answers: an interrupt's id, or a key for a static one. */
  interrupt?: string | undefined;
  asked?: Asked | undefined;
}

/** What an approval's answer counts for. */
export interface Asked {
  /** The fingerprint of the graph's code when it asked, and a hash of its question. */
  code: string;
  question: string;
  /** For a review of several calls: the earlier decision on each call that the person was not asked about again. */
  decided?: unknown[] | undefined;
}

export interface ToolCall {
  message: string;
  id: string;
  name: string;
  ns: string;
  /** Made by an agent inside another tool. */
  nested?: boolean;
  /** That tool's message. */
  parent?: string | undefined;
  /** The checkpoint before the step in which the tool ran. */
  ranAt?: string | undefined;
  args?: unknown;
  /** Middleware has taken it out of its message, and it stays on show all the same. */
  setAside?: true;
  result?: NotedResult;
}

/** The result that the model gets for a call. Settling puts it into a history that the graph has not written it to yet. */
export interface NotedResult {
  status: "success" | "error";
  /** The id of its message in the graph's state. */
  id?: string | undefined;
  /** A long result that a tool gave is not noted again. `keptBy` is then the key of the try that has it. */
  content: unknown;
  keptBy?: string;
  /** Stands for the content and the artifact, if clients see anything of them, so that a change is noticed. */
  digest?: string | undefined;
  marks?: Pick<Told, "rejected" | "interrupted">;
}

/** What clients are told of a result. */
export type Told = Omit<Payload<"tool.result">, "message_id" | "tool_call_id">;

/** The inside of one run of a tool. */
export interface Nest {
  /** The tool's message. It is missing inside something that has none, such as a retriever. */
  parent: string | undefined;
  /** Clients see the text and the nodes in it. Its tools, approvals and custom writes they see either way. */
  speaks: boolean;
}

/** As much of a task as it takes to show a message as that task's, also after the task has ended. */
export interface Speaker {
  role: Role | undefined;
  /** The namespace of the graph that runs it. */
  ns: string;
  /** The tasks around it, outermost first, and itself. While they run, each one's checkpoint is the head of its graph. */
  path: { ns: string; id: string; nest: Nest | undefined; checkpoint?: string }[];
  identity: { node: string };
  rule: { text?: NodeRule["text"]; maxChars?: number | undefined };
  /** The innermost tool that it runs inside. */
  nest: Nest | undefined;
  /** The name of the agent that it is part of. */
  agent: string | undefined;
}

/** An AI message of the graph's state that is on show. */
export interface Answer {
  /** Its id in the state. */
  id: string | undefined;
  /** The key of its reply, the messages of the transcript that show it, and the one of those that has its answer. */
  key: string;
  messages: string[];
  text: string | undefined;
  /** Stands for the text and the files of its answer, so that a change is noticed. */
  digest: string;
  speaker: Speaker;
}

/** What a model's client says of a finished call, which the call's message may lack or lose. */
export interface Ending {
  cutOff: FinishReason | undefined;
  /** Gemini's sources. */
  grounding: Fields | undefined;
}

/** A message that waits for the graph to check it, or has waited. `events/holds.ts` says when it passes. */
export type Held = HeldAnswer | HeldResult;

interface Holding {
  key: string;
  /** Its id in the state. */
  id: string | undefined;
  speaker: Speaker;
  state: "held" | "passed" | "blocked";
  /** The nodes of the guards that have yet to run. */
  awaits: string[];
  /** It is blocked, and not passed, if the graph ends without those guards. */
  strict: boolean;
  /** The last task that changed it. */
  revisedBy?: string | null;
}

export interface HeldAnswer extends Holding {
  message: PlainMessage;
  ending: Ending | undefined;
  /** It was held for a guard, and not only by the rule. */
  guarded: boolean;
  /** Its tool calls had to be shown before its text. */
  callsShown?: boolean;
}

export interface HeldResult extends Holding {
  /** The message of its call. */
  call: string;
  /** It is `null` if clients see only the status, which they have been told. */
  told: Told | null;
}

/** The last try at one call of a tool. `events/tool-tries.ts` says how a call is known, and what each state leads to. */
export interface Try {
  key: string;
  /** The same for all calls of one tool with equal arguments. */
  signature: string;
  /** The id that the model gave the call, and the message that shows it. */
  id: string | undefined;
  message: string;
  /** The tasks around the call, outermost first. */
  tasks: string[];
  /** How many steers the run had taken when the call started. */
  steers: number;
  /** A try that is still "started" when nothing runs it was cut short. "delegated" means that a subgraph is running. */
  state: "started" | "delegated" | "paused" | "returned" | "threw";
  repeatable?: true;
  sideEffect?: true;
  /** A model chose the call in the same task, so a repeat of that task would choose anew. */
  chosen?: true;
  /** The places of the answers that the call has used, among those of its task. */
  answers?: number[];
  result?: Packed;
  error?: { name: string; message: string };
}

export type Note =
  | { t: "head"; ns: string; checkpoint: string }
  | ({ t: "writes" } & TaskWrites)
  | ({ t: "message" } & MessageNote)
  | ({ t: "call"; message: string } & Partial<ToolCall>)
  | { t: "effect"; effect: Effect; tasks: string[] }
  | ({ t: "try"; key: string } & Partial<Try>)
  /** The graph has paused or was drained, so nothing of it was cut short. */
  | { t: "rested" }
  | ({ t: "answer" } & Answer)
  /** A held message is "dropped" when it has left the state, or when its task starts over. */
  | ({ t: "held"; key: string } & (Partial<Held> | { state: "dropped" }))
  | { t: "asker"; node: string }
  | { t: "steer"; id: string; messages: string[]; after: string }
  | { t: "task"; task: string; node: string }
  | { t: "seen"; keys: string[]; as: string | null }
  | { t: "flawed" }
  | { t: "refused"; task: string; refusal?: Refusal };
