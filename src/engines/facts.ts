// What an engine tells the gateway while it runs a graph. All of it is JSON, and it is the same in every language.
// An engine only reports what happens. `graphs/events` decides what clients see of it, and which tools may run.
//
// A task, a model call and a tool are each a span, which starts once and ends at most once. Its `id` is that of
// LangChain's run. Facts, questions and checkpoints travel in one ordered stream, because each message that clients see
// notes the checkpoint at which it was opened.

import type { Fields } from "../protocol/view.ts";
import type { PlainMessage } from "./messages.ts";

export type Fact =
  TaskStart | TaskEnd | ModelStart | Token | Chunk | Thought | ModelEnd | Failed | Paused | Custom | Pushed | Unheard;

/**
 * What an engine asks before it lets the graph go on. The gateway may refuse any question, as it does once the run has
 * been stopped. The engine then throws the refusal where the graph was waiting.
 */
export type Question = ToolStart | ToolEnd | ToolPause | SubgraphEnd | ModelPermit;

/** Only a tool's start has an answer. The other questions are just waited for. */
export type Answer = ToolAnswer | undefined;

/** Where an engine sends what it hears. */
export interface Audience {
  fact(fact: Fact): void;
  ask(question: Question): Promise<Answer>;
}

/** What the request for a run tells the engine about hearing it. */
export interface HearingRequest {
  /** Fill the fields that only the debug log needs: inputs, prompts and outputs. */
  debug?: boolean | undefined;
  /** Ask a `ModelPermit` before each model call. */
  permits?: boolean | undefined;
  /**
   * Make an agent's model stream even where a guard checks its answers. Without this an engine does not ask such a model
   * to stream, because some clients then give blocks in place of a string, and `piiMiddleware` redacts only a string.
   */
  alwaysStream?: boolean | undefined;
}

/** Where in the run something happens. */
export interface Place {
  /**
   * The nearest span around it, looking through chains that are not tasks. If a run of a kind that is never reported,
   * such as a retriever, comes first, this is that run's id. It is missing for a task of the root graph.
   */
  parent?: string | undefined;
  /** The namespace of the innermost task, from the run's metadata: "outer:task id|node:task id". */
  taskNs?: string | undefined;
}

/**
 * What a node is for, if LangGraph or an agent's factory made it.
 * - "model" and "tools" are the two nodes of `createAgent`. A hand-made node of the same name has no role.
 * - The four hooks are the nodes of an agent's middleware.
 * - "call" is a `task()` of the functional API.
 * - "error_handler" runs after its node has failed.
 */
export type Role = "model" | "tools" | HookRole | "call" | "error_handler";
export type HookRole = "before_agent" | "before_model" | "after_model" | "after_agent";

/**
 * A hook of the middleware that LangChain ships to redact or moderate, which is switched on for this run. An engine that
 * cannot tell whether such a hook is on reports it.
 */
export interface Guard {
  /** The hook's node. */
  node: string;
  checks: "answers" | "results";
}

/**
 * A node starts. A node that is retried starts again as a new span of the same task, and one that has timed out may never
 * end. A node whose writes come from LangGraph's cache is reported as a start and an end, when those writes arrive.
 * Taking in the graph's input is not reported.
 */
export interface TaskStart extends Place {
  t: "task";
  id: string;
  taskNs: string;
  /** LangGraph's id of the task, which its writes have too. */
  task: string;
  node: string;
  role?: Role | undefined;
  /** The run of the graph that has the node, and the name that its author gave that graph. */
  graph?: { id: string; name?: string | undefined } | undefined;
  /** The agent's name in the run's metadata, which may be that of an agent around this one. */
  agent?: string | undefined;
  /** Of a hook: the name of its agent's "model" node. */
  modelNode?: string | undefined;
  /** Of an agent's "model" and "tools" nodes: that agent's guards. The agent may be one that a tool or a node invokes. */
  guards?: Guard[] | undefined;
  /** Of a "tools" node: middleware wraps each call, so the node may return something other than what the tool did. */
  wrapsTools?: boolean | undefined;
  /** Debug: the node's input, abridged. */
  input?: unknown;
}

/** A node returns, or throws a `Command` for its parent graph. Its conditional edges have run by then. */
export interface TaskEnd extends Changes {
  t: "task.end";
  id: string;
  /** The state fields that it writes. */
  fields: string[];
  /** It writes an agent's structured output. */
  structured?: boolean | undefined;
  /** Debug: what it returned. */
  output?: unknown;
}

/**
 * What a task's writes to `messages` do to the messages of its input. A node may return the whole conversation, so the
 * engine compares, and reports only the difference. A task whose input has no messages counts as having those of the
 * task around it.
 *
 * Only the input's newest exchange is watched for changes: its last AI message, and the messages after that. Graphs edit
 * messages in place, so the engine notes their content when the task starts.
 */
export interface Changes {
  /**
   * The returned messages that come after the input's last message and are not in the input. For a task that runs one
   * tool call, they also come after the AI message with that call. An engine gives a message object its id if it has none,
   * as the reducer would. A message that was returned as a plain object with no id is reported with none.
   */
  added: PlainMessage[];
  /** Messages of the newest exchange that are returned with another content, artifact, status or set of calls, as they are now. */
  replaced?: PlainMessage[] | undefined;
  /** The ids of messages of the newest exchange that a `RemoveMessage` or an `Overwrite` takes out. */
  removed?: string[] | undefined;
  /** With either of those: what becomes of the last human message before the exchange, if there is one. */
  userMessage?: "stays" | "removed" | undefined;
}

/** A chat model is called. */
export interface ModelStart extends Place {
  t: "model";
  id: string;
  /** The provider's name for the model, or else the name of its class. */
  name: string;
  /**
   * Why the call may not be meant for the user.
   * - "nostream": it has that tag. Python reports such a call as "middleware", since LangGraph shows it there when returned.
   * - "structured": `withStructuredOutput` makes it.
   * - "edge": a conditional edge makes it.
   * - "middleware": middleware makes it by itself inside an agent's "model" node, as it does for a summary. It is still
   *   shown if the node returns its message, so a wrong guess only costs streaming.
   */
  aside?: "nostream" | "structured" | "edge" | "middleware" | undefined;
  /** The length of the prompt's text. It gives an estimate for a call that ends before its provider reports usage. */
  promptChars: number;
  /** Debug: the prompt. */
  messages?: unknown;
}

/** A piece of a model's answer that is only text. Neighbouring tokens of one call may be joined, as `joinToken` does. */
export interface Token {
  t: "token";
  id: string;
  text: string;
}

/** Any other piece of a model's message, as its client gave it. The first piece that has a message id is always a chunk. */
export interface Chunk {
  t: "chunk";
  id: string;
  chunk: Pick<PlainMessage, "id" | "content" | "additional_kwargs"> & { tool_call_chunks?: CallChunk[] | undefined };
}

export interface CallChunk {
  index?: number | null | undefined;
  id?: string | null | undefined;
  name?: string | null | undefined;
  args?: string | null | undefined;
}

/** The model is thinking, but its client gives the thought's text only with the finished message. */
export interface Thought {
  t: "thought";
  id: string;
}

export interface ModelEnd {
  t: "model.end";
  id: string;
  /** The first choice, whole. */
  message?: PlainMessage | undefined;
  /** LangChain's `generation_info`, where some clients say why the answer ended. */
  info?: Fields | undefined;
}

/** A tool has checked its arguments, and is about to run. The span starts with this question. */
export interface ToolStart extends Place {
  t: "tool";
  id: string;
  name: string;
  /** The id that a model gave the call, if one did. */
  callId?: string | undefined;
  /** Without the arguments that LangChain injects. */
  args: unknown;
  /** The tool only reads, or says that repeating it changes nothing. */
  harmless?: boolean | undefined;
}

/** One of a graph's values, in the form in which values pass between an engine and the gateway. No rule looks into it. */
export type WireValue = unknown;

/** Whatever the answer is, the engine then reports the tool's end or failure as usual. */
export type ToolAnswer = {
  /** The task's `interrupt()` calls must pass over the answers at these places, which calls that are over have used. */
  skip: number[];
} & (
  | { does: "run" }
  /** Give the graph the `kept` result of an earlier try. That try had the call id `callId`, which may differ from this one's. */
  | { does: "return"; kept: WireValue; callId?: string | undefined }
  | { does: "throw"; name: string; message: string }
  /** Give the graph a tool message with this text. A call that has no id gets the text as an exception. */
  | { does: "tell"; message: string; status: "success" | "error" }
);

/** What every end of a tool says. */
interface LeftTool {
  /**
   * LangGraph matches a task's answers to its `interrupt()` calls by their order. These are the places in that order
   * which the tool has used, or has asked about.
   */
  answers?: number[] | undefined;
}

/** A tool returns, or throws a `Command` for a parent graph. The graph gets the result once the gateway has noted it. */
export interface ToolEnd extends LeftTool {
  t: "tool.end";
  id: string;
  /** The tool message that answers the call: the result itself, or the one in its `Command`. */
  message?: PlainMessage | undefined;
  /** The result as JSON, if there is no such message. */
  value?: unknown;
  /**
   * The whole result, for a later `ToolAnswer`. It is reported only for a tool that really ran and returned. It has
   * `message` in a list under the key `messages`, so that settling can read that message back.
   */
  kept?: WireValue;
  /** It has thrown a `Command` for a parent graph. */
  handsOver?: boolean | undefined;
  /** Debug: what it returned. */
  output?: unknown;
}

/** A task, a model call or a tool throws. */
export interface Failed extends LeftTool {
  t: "failed";
  id: string;
  error: PlainError;
  /** Of a tool: the graph has stopped waiting for it, and its function may still be running. */
  abandoned?: boolean | undefined;
  /** Of a model call: a message of the prompt, other than an AI's, has a block that is not text. */
  promptHasBlocks?: boolean | undefined;
}

export interface PlainError {
  /** The name of its class. It is missing if what was thrown is no error, and `message` then spells that value out. */
  name?: string | undefined;
  message: string;
  stack?: string | undefined;
  /** The HTTP status that a provider's client has put on it. */
  status?: number | undefined;
  /** Its cause, or the first error of a group, followed at most eight deep. */
  cause?: PlainError | undefined;
}

/** An interrupt or a drain leaves a task or a model call, which will start again. */
export interface Paused {
  t: "paused";
  id: string;
}

/**
 * An interrupt or a drain leaves a tool, whose span ends with this question. The answer comes when the task's other tools
 * have ended, as they would be cut short if the interrupt reached the task first.
 */
export interface ToolPause extends LeftTool {
  t: "tool.pause";
  id: string;
  /** The ids of the interrupts. The list is empty for a static interrupt, and missing for a drain. */
  interrupts?: string[] | undefined;
}

/**
 * A graph that runs inside a tool has returned or failed. `id` is the `graph.id` of its tasks. The tool's own function
 * goes on only once that is stored.
 */
export interface SubgraphEnd {
  t: "subgraph.end";
  id: string;
}

/** The model call with this id, whose start has just been reported, is about to reach its provider. */
export interface ModelPermit {
  t: "model.permit";
  id: string;
}

/** The graph has called its stream writer. */
export interface Custom extends Place {
  t: "custom";
  data: unknown;
}

/** The graph has called `pushMessage`. */
export interface Pushed extends Place {
  t: "pushed";
  message: PlainMessage;
}

/** The engine could not make a fact of something. The graph goes on, and the gateway logs the error. */
export interface Unheard {
  t: "unheard";
  error: PlainError;
}

/** Adds `next` to `last`, and returns true, if both are tokens of one model call. */
export function joinToken(last: Fact | undefined, next: Fact): boolean {
  if (last?.t !== "token" || next.t !== "token" || last.id !== next.id) return false;
  last.text += next.text;
  return true;
}
