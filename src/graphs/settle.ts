import { AIMessage, BaseMessage, ToolMessage, type MessageContent } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { END, Overwrite } from "@langchain/langgraph";
import { isFields } from "../protocol/parse.ts";
import type { Fields, Message } from "../protocol/view.ts";
import { SCHEDULING } from "./checkpoints.ts";
import { graphInput } from "./input.ts";
import { Journal, type ToolCall } from "./journal.ts";
import type { Job } from "./port.ts";
import { Saver, type SaverPort } from "./saver.ts";
import type { Compiled } from "./shape.ts";

/** Writes under this task id are applied like a command's update: through the reducers, and past every router. */
const NO_TASK = "00000000-0000-0000-0000-000000000000";

const CANCELLED = "This call was cancelled before it returned a result. It may or may not have taken effect.";

export interface Unsettled {
  graph: Compiled;
  job: Job;
  port: SaverPort;
  journal: Journal;
  /** The run's own saver, closed. */
  saver: Saver;
  /** What the run has shown. */
  messages: Message[];
}

/**
 * Makes a checkpoint for a run that was cut short: nothing is left scheduled, and the history holds what the user saw
 * and a result for every tool call. It moves no head, so doing it twice is harmless.
 */
export async function settle(run: Unsettled): Promise<{ head: string; values: Fields }> {
  const { graph, job, journal } = run;
  const { checkpoints } = run.saver;
  const reached = journal.heads.get("");
  const tookInput =
    !job.input || (reached !== undefined && (await checkpoints.get(reached))?.metadata.source !== "input");
  const from = tookInput ? run.saver.head("") : job.start[0]?.checkpoint;

  // Only the root's head goes on, so a subgraph that keeps its state is back at where it stood before the step.
  const scratch = new Journal([]);
  for (const writes of tookInput ? journal.writesAt(from!) : []) scratch.add({ t: "writes", ...writes });
  const saver = await new Saver(run.port, scratch, checkpoints).startAt(from ? [{ ns: "", checkpoint: from }] : []);
  const config = lending(job.threadId, saver);
  const stateValues = async () => (await graph.getState(config)).values as Fields;
  const write = async (writes: [string, unknown][]) => {
    await saver.putWrites(
      { configurable: { thread_id: job.threadId, checkpoint_id: saver.head("") } },
      writes,
      NO_TASK,
    );
    await graph.updateState(config, null, END);
    return stateValues();
  };

  await graph.updateState(config, null, END);
  let values = tookInput ? await stateValues() : await write(Object.entries(graphInput(job.runId, job.input!)));
  const history = values.messages;
  if (Array.isArray(history) && history.every((message) => BaseMessage.isInstance(message))) {
    const lacking = [...(await inheritedMessages(run, history)), ...unstoredReplies(run)];
    const whole = withResults([...history, ...lacking], journal);
    const appended = history.every((message, index) => whole[index] === message);
    if (whole.length > history.length) {
      values = await write([["messages", appended ? whole.slice(history.length) : new Overwrite(whole)]]);
    }
  }

  // A half-filled join would make the next turn run its node early.
  const settled = (await checkpoints.get(saver.head("")!))!;
  const kept = Object.entries(settled.values).filter(([channel]) => !SCHEDULING.test(channel));
  checkpoints.put({ ...settled, values: Object.fromEntries(kept) });
  return { head: settled.checkpoint.id, values };
}

/** The config that makes a graph use this saver in place of its own. */
export function lending(threadId: string, saver: Saver): RunnableConfig {
  return { configurable: { thread_id: threadId, __pregel_checkpointer: saver } };
}

/** A regenerate can start inside a subgraph, whose earlier messages are on show and have not reached the root. */
async function inheritedMessages({ job, journal, saver }: Unsettled, history: BaseMessage[]): Promise<BaseMessage[]> {
  const [root, ...inner] = job.start;
  const finished =
    journal.heads.has("") ||
    inner.some(({ ns }) =>
      journal.writesAt(root!.checkpoint).some(({ task }) => ns.includes(task) && journal.finished(task)),
    );
  if (inner.length === 0 || finished) return [];
  const packed = (await saver.checkpoints.get(inner.at(-1)!.checkpoint))?.values.messages;
  const messages = packed && (await saver.checkpoints.values.unpack(packed));
  const known = new Set(history.map((message) => message.id));
  return (Array.isArray(messages) ? messages : []).filter(
    (message): message is BaseMessage =>
      (AIMessage.isInstance(message) || ToolMessage.isInstance(message)) && !known.has(message.id),
  );
}

/** AI messages, as the user saw them, from tasks whose output never reached the root graph. */
function unstoredReplies({ journal, messages }: Unsettled): AIMessage[] {
  const replies = new Map<string, { id: string; content: string; calls: ToolCall[] }>();
  for (const message of messages) {
    const note = journal.messages.get(message.id);
    if (!note?.reply || journal.finished(note.steps[0]!.task)) continue;
    const reply = replies.get(note.reply) ?? { id: message.id, content: "", calls: [] };
    replies.set(note.reply, reply);
    if (message.kind === "text" && message.channel === "answer") reply.content += message.text;
    if (message.kind === "tool") reply.calls.push(journal.calls.get(message.id)!);
  }
  return [...replies.values()]
    .filter(({ content, calls }) => content.trim() !== "" || calls.length > 0)
    .map(({ id, content, calls }) => {
      const tool_calls = calls.map((call) => ({
        id: call.id,
        name: call.name,
        args: isFields(call.args) ? call.args : {},
      }));
      return new AIMessage({ id, content, tool_calls });
    });
}

/** Providers demand that each call's result follows its AI message directly. */
function withResults(history: BaseMessage[], journal: Journal): BaseMessage[] {
  const noted = [...journal.calls.values()].filter((call) => !call.nested);
  const whole: BaseMessage[] = [];
  // From the end, so that where a model reuses an id the latest call takes the latest note.
  let results: ToolMessage[] = [];
  for (const message of history.toReversed()) {
    if (ToolMessage.isInstance(message)) {
      results.unshift(message);
      continue;
    }
    for (const { id = "", name } of AIMessage.isInstance(message) ? (message.tool_calls ?? []) : []) {
      const index = noted.findLastIndex((call) => call.id === id);
      const [call] = index < 0 ? [] : noted.splice(index, 1);
      if (results.some((result) => result.tool_call_id === id)) continue;
      const { content, status } = call?.result ?? { content: CANCELLED, status: "error" as const };
      results.push(
        new ToolMessage({
          id: `${message.id}:${id}`,
          tool_call_id: id,
          name,
          content: content as MessageContent,
          status,
        }),
      );
    }
    whole.push(...results.reverse(), message);
    results = [];
  }
  return [...results, ...whole.reverse()];
}
