import type { Payload } from "../../../protocol/events.ts";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields } from "../../../protocol/view.ts";
import type { GraphState } from "../../../sessions/queries/states.ts";
import { FromState, type StreamPart } from "./stream-part.ts";

/** The stream mode `debug`, which is the modes `checkpoints` and `tasks` with a step and a time around each chunk. */
export class DebugParts {
  /** The step of each task that has started. Its result does not say. */
  readonly #steps = new Map<unknown, unknown>();

  of({ mode, data, checkpoint_id }: Payload<"graph.chunk">, timestamp: string | null): StreamPart[] {
    const ofCheckpoint = (payload: Fields) => ({
      step: (payload.metadata as Fields).step,
      type: "checkpoint",
      timestamp,
      payload,
    });
    if (mode === "checkpoints" && checkpoint_id !== undefined)
      return [["debug", new FromState(checkpoint_id, (state) => ofCheckpoint(payloadOf(state)))]];
    if (!isFields(data)) return [];
    if (mode === "checkpoints") return [["debug", ofCheckpoint(data)]];
    if (mode !== "tasks") return [];
    if (isFields(data.metadata)) this.#steps.set(data.id, data.metadata.langgraph_step);
    const type = "result" in data || "error" in data ? "task_result" : "task";
    return [["debug", { step: this.#steps.get(data.id), type, timestamp, payload: data }]];
  }
}

function payloadOf({ values, metadata, next, tasks, checkpoint, parent_checkpoint }: GraphState): Fields {
  const { source, step, parents } = metadata;
  return {
    config: { configurable: checkpoint },
    values,
    metadata: { source, step, parents },
    next,
    // The chunk is from before the step, and the state is read once its tasks may have ended.
    tasks: tasks.map(({ id, name, path }) => ({ id, name, path, interrupts: [] })),
    checkpoint,
    parent_checkpoint,
    parent_config: parent_checkpoint ? { configurable: parent_checkpoint } : undefined,
  };
}
