import type { AIMessageChunk, BaseMessage } from "@langchain/core/messages";
import type { ChatGeneration } from "@langchain/core/outputs";
import { getConfig } from "@langchain/langgraph";
import type { Fields } from "../../../protocol/view.ts";
import type { ModelStart } from "../../facts.ts";
import { toJson } from "../../json.ts";
import { hasNodeConfig } from "../internals/create-agent.ts";
import {
  asksForStructuredOutput,
  isTaggedNoStream,
  modelName,
  NO_STREAM,
  offersTools,
  stateIdOf,
  streamsBlankThoughts,
} from "../internals/models.ts";
import { taskNamespaceIn } from "../internals/tasks.ts";
import { charsIn, hasBlocks, heardChunk, heardMessage, onlyText } from "./plain.ts";
import type { Run, Runs, Surroundings } from "./runs.ts";

// Hears the calls of chat models.

/** What LangChain says of a call as it starts. */
interface Call {
  id: string;
  parentId: string | undefined;
  model: { id: string[] };
  prompt: BaseMessage[];
  extra: Fields | undefined;
  tags: string[] | undefined;
  metadata: Fields | undefined;
}

interface ModelRun extends Run {
  prompt: BaseMessage[];
  blankThoughts: boolean;
  /** A chunk has told the message's id. */
  named?: boolean;
  /** How many repeats of the last token are still to come. */
  repeatsDue?: number | undefined;
}

/** Whether the call that is being made in this async context is for an answer that a guard will check. */
export function isGuardedCall(runs: Runs): boolean {
  const { role, task } = runs.tasks.get(taskNamespaceIn(getConfig()?.metadata) ?? "") ?? {};
  return role === "model" && task?.agent?.guards.some(({ checks }) => checks === "answers") === true;
}

export function modelStarts(runs: Runs, call: Call): Promise<unknown> | undefined {
  const { id, parentId, model, prompt, metadata } = call;
  if (runs.isRepeat(id)) return undefined;
  const around = runs.around(parentId, metadata);
  const blankThoughts = streamsBlankThoughts(metadata);
  if (!runs.closed) runs.enter<ModelRun>(id, { ...around, kind: "model", span: id, prompt, blankThoughts });
  runs.report(() => ({
    t: "model",
    id,
    parent: around.span,
    taskNs: taskNamespaceIn(metadata),
    name: modelName(model, metadata),
    aside: asideOf(call, around),
    promptChars: charsIn(prompt),
    messages: runs.forDebug(prompt),
  }));
  return runs.options.permits ? runs.ask({ t: "model.permit", id }) : undefined;
}

/** Some clients report a token with no chunk. */
export function modelSays(runs: Runs, id: string, token: string, chunk: AIMessageChunk | undefined): void {
  const run = runs.get(id) as ModelRun | undefined;
  if (!run) return;
  if (run.repeatsDue) return void (run.repeatsDue -= 1);
  run.repeatsDue = run.repeats;
  const tellsId = !run.named && (run.named = Boolean(chunk?.id));
  const text = chunk ? (tellsId ? undefined : onlyText(chunk)) : token;
  if (text === undefined) runs.report(() => ({ t: "chunk", id, chunk: heardChunk(chunk!) }));
  else if (text !== "") runs.audience.fact({ t: "token", id, text });
  else if (!chunk && run.blankThoughts) runs.audience.fact({ t: "thought", id });
}

export function modelEnds(runs: Runs, id: string, { message, generationInfo }: Partial<ChatGeneration> = {}): void {
  if (!runs.leave(id)) return;
  runs.report(() => {
    if (message) stateIdOf(message);
    const info = generationInfo && (toJson(generationInfo) as Fields);
    return { t: "model.end", id, message: message && heardMessage(message), info };
  });
}

export function modelThrows(runs: Runs, id: string, error: unknown): void {
  const run = runs.leave(id) as ModelRun | undefined;
  if (run) runs.reportThrown(id, error, { promptHasBlocks: run.prompt.some(hasBlocks) });
}

function asideOf(
  { parentId, prompt, extra, tags }: Call,
  { aside, role, task, span }: Surroundings,
): ModelStart["aside"] {
  if (isTaggedNoStream(tags)) return NO_STREAM;
  if (aside || asksForStructuredOutput(extra)) return aside ?? "structured";
  if (role !== "model" || !task?.agent?.probed) return undefined;
  // The agent's own call is given the node's config, and has the conversation or else the agent's tools.
  if (parentId === span && !hasNodeConfig(extra)) return "middleware";
  return task.agent.hasTools && !offersTools(extra) && !task.given.isIn(prompt) ? "middleware" : undefined;
}
