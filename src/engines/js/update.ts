import {
  Command,
  END,
  isGraphDrained,
  Overwrite,
  RunControl,
  type LangGraphRunnableConfig,
} from "@langchain/langgraph";
import type { Fields } from "../../protocol/view.ts";
import { NO_TASK } from "../channels.ts";
import type { Update, UpdateRequest } from "../engine.ts";
import { errorText } from "../json.ts";
import type { PlainMessage } from "../messages.ts";
import type { Shape } from "../shape.ts";
import { durable, lending, withSaver } from "./internals/config.ts";
import { hasReducer, type Compiled } from "./internals/shape.ts";
import { untraced } from "./internals/tracing.ts";
import { edited, graphMessage } from "./messages.ts";
import type { Saver } from "./saver.ts";

/** A graph that stands at a thread. `config` is what the graph is told, without the saver. */
export interface Opened {
  graph: Compiled;
  shape: () => Shape;
  thread: string;
  config: LangGraphRunnableConfig;
  saver: Saver;
}

/**
 * The config with which the graph uses the saver. A graph that is lent a saver takes itself for the graph of the
 * namespace, so for a subgraph the saver must come from `withSaver` alone.
 */
export function configAt({ thread, config, saver }: Opened, ns = "", checkpoint?: string): LangGraphRunnableConfig {
  const own = ns ? { thread_id: thread } : { ...config.configurable, ...lending(thread, saver).configurable };
  return {
    ...config,
    configurable: { ...own, ...(ns && { checkpoint_ns: ns }), ...(checkpoint && { checkpoint_id: checkpoint }) },
  };
}

export async function stateOf(opened: Opened): Promise<unknown> {
  return (await withSaver(opened.graph, opened.saver).getState(configAt(opened))).values;
}

/** The update as the graph takes it. */
export async function valuesOf(opened: Opened, { values, overwrite = [], edits }: Update): Promise<Fields> {
  const update = { ...values };
  if (Array.isArray(update.messages)) update.messages = (update.messages as PlainMessage[]).map(graphMessage);
  if (edits) update.messages = edited(await stateOf(opened), edits);
  for (const field of edits ? [...overwrite, "messages"] : overwrite) {
    if (field in update && hasReducer(opened.graph, field)) update[field] = new Overwrite(update[field]);
  }
  return update;
}

export async function applyUpdate(opened: Opened, request: UpdateRequest): Promise<void> {
  const update = await valuesOf(opened, request);
  if (request.as === "between") return between(opened, update, request.node);
  if (request.as === "end") return endWith(opened, update, request);
  const values = Object.keys(update).length > 0 ? update : null;
  try {
    await withSaver(opened.graph, opened.saver).updateState(configAt(opened), values, request.node);
  } catch (error) {
    // Settling a run leaves no one node as the last.
    if (request.node !== undefined || !errorText(error).startsWith("Ambiguous update")) throw error;
    await endWith(opened, update, request);
  }
}

/** Writes under the id of no task go through the reducers and past every edge. */
async function endWith(opened: Opened, update: Fields, { ns, head }: UpdateRequest): Promise<void> {
  const end = () => withSaver(opened.graph, opened.saver).updateState(configAt(opened, ns), null, END);
  if (Object.keys(update).length > 0) {
    const at = head ? configAt(opened, ns, head) : await end();
    await opened.saver.putWrites(at, Object.entries(update), NO_TASK);
  }
  await end();
}

/** A command leaves the next step scheduled, and a control that is already drained keeps that step from running. */
async function between(
  { graph, thread, config, saver }: Opened,
  update: Fields,
  goto: string | undefined,
): Promise<void> {
  const control = new RunControl();
  control.requestDrain();
  const silent = durable({ ...lending(thread, saver), context: config.context, control, callbacks: untraced() });
  await graph.invoke(new Command({ update, goto }), silent).catch((error: unknown) => {
    if (!isGraphDrained(error)) throw error;
  });
}
