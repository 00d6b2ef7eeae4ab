import { ToolMessage, type BaseMessage } from "@langchain/core/messages";
import { isGraphBubbleUp, isGraphInterrupt, isParentCommand } from "@langchain/langgraph";
import type { Fields } from "../../../protocol/view.ts";
import type { ToolAnswer } from "../../facts.ts";
import { parsedIfJson, toJson } from "../../json.ts";
import { stateIdOf } from "../internals/models.ts";
import { taskNamespaceIn } from "../internals/tasks.ts";
import { wrappedCall, type WrappedCall } from "../internals/tools.ts";
import { keptResult, revivedResult, type KeptResult } from "../tool-results.ts";
import { messagesIn, updatesOf } from "./changes.ts";
import { heardMessage } from "./plain.ts";
import type { Run, Runs } from "./runs.ts";

// Hears the calls of tools, and does with each what the gateway answers.

/** What LangChain says of a call as it starts. */
interface Call {
  id: string;
  parentId: string | undefined;
  tool: object;
  name: string;
  callId: string | undefined;
  input: string;
  metadata: Fields | undefined;
}

interface ToolRun extends Run {
  callId: string | undefined;
  /** Missing for a tool of another copy of LangChain. */
  wrapped: WrappedCall | undefined;
  /** The tool's own function was let run. */
  ran?: boolean;
}

export async function toolStarts(
  runs: Runs,
  { id, parentId, tool, name, callId, input, metadata }: Call,
): Promise<void> {
  runs.refuseIfClosed();
  if (runs.isRepeat(id)) return;
  const { span: parent, task } = runs.around(parentId, metadata);
  const wrapped = wrappedCall(tool);
  const run = runs.enter<ToolRun>(id, { kind: "tool", span: id, task, inTool: true, callId, wrapped });
  const call = { id, name, callId, args: parsedIfJson(input), harmless: wrapped?.harmless };
  const answer = (await runs.ask({ t: "tool", parent, taskNs: taskNamespaceIn(metadata), ...call }))!;
  wrapped?.skipAnswers(answer.skip);
  if (answer.does === "run") run.ran = true;
  else if (wrapped) wrapped.instead = await substitute(runs, answer, name, callId);
  else {
    // The tool is of another copy of LangChain, so an error is the only way to keep it from running.
    const error = new Error("message" in answer ? answer.message : "This call has already been made.");
    await toolThrows(runs, id, error);
    throw error;
  }
}

export async function toolEnds(runs: Runs, id: string, output: unknown, handsOver = false): Promise<void> {
  const run = runs.leave(id) as ToolRun | undefined;
  if (!run) return;
  const isResult = (each: BaseMessage) => ToolMessage.isInstance(each) && each.tool_call_id === run.callId;
  const message = ToolMessage.isInstance(output) ? output : messagesIn(updatesOf(output)).findLast(isResult);
  // The message gets its id first, so that the result is kept with it.
  if (message) stateIdOf(message);
  const keeping = run.ran && !handsOver ? runs.options.pack(keptResult(output, message)) : undefined;
  const kept = await keeping?.catch((error: unknown) => runs.unheard(error));
  if (runs.closed) return;
  const result = message ? { message: heardMessage(message) } : { value: toJson(output) };
  const told = { kept, handsOver, answers: run.wrapped?.answers, output: runs.forDebug(output) };
  await runs.audience.ask({ t: "tool.end", id, ...result, ...told });
}

export async function toolThrows(runs: Runs, id: string, error: Error): Promise<void> {
  if (isParentCommand(error)) return toolEnds(runs, id, error.command, true);
  const run = runs.leave(id) as ToolRun | undefined;
  if (!run) return;
  const { answers, signal } = run.wrapped ?? {};
  if (!isGraphBubbleUp(error)) return runs.reportThrown(id, error, { answers, abandoned: signal?.aborted });
  const interrupts = isGraphInterrupt(error) ? error.interrupts.flatMap((each) => each.id ?? []) : undefined;
  await runs.audience.ask({ t: "tool.pause", id, interrupts, answers });
}

/** The function that is called in place of the tool's own. */
async function substitute(
  runs: Runs,
  answer: Exclude<ToolAnswer, { does: "run" }>,
  name: string,
  id: string | undefined,
) {
  if (answer.does === "return") {
    const kept = (await runs.options.unpack(answer.kept)) as KeptResult;
    return () => revivedResult(kept, { old: answer.callId, now: id });
  }
  return () => {
    if (answer.does === "throw") throw Object.assign(new Error(answer.message), { name: answer.name });
    if (!id) throw new Error(answer.message);
    return new ToolMessage({ tool_call_id: id, name, status: answer.status, content: answer.message });
  };
}
