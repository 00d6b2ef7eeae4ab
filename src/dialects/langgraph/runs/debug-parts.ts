import type { Payload } from "../../../protocol/events.ts";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields } from "../../../protocol/view.ts";
import type { GraphState } from "../../../sessions/queries/states.ts";
import { FromState, type StreamPart } from "./stream-part.ts";

/** The stream mode `debug`, which is the modes `checkpoints` and `tasks` with a step and a time around each chunk. */
export class DebugParts {
  /** A task belongs to the step after its graph's last checkpoint. The root's is known by its id, and a subgraph's by its step. */
  #checkpoint: string | undefined;
  readonly #steps = new Map<string, unknown>();

  of({ mode, namespace = [], data, checkpoint_id }: Payload<"graph.chunk">, timestamp: string | null): StreamPart[] {
    const chunk = (type: string, step: unknown, payload: unknown) => ({ step, type, timestamp, payload });
    if (mode === "checkpoints" && checkpoint_id !== undefined) {
      this.#checkpoint = checkpoint_id;
      return [
        ["debug", new FromState(checkpoint_id, (state) => chunk("checkpoint", state.metadata.step, payloadOf(state)))],
      ];
    }
    if (!isFields(data)) return [];
    const graph = namespace.join("|");
    if (mode === "checkpoints") {
      this.#steps.set(graph, (data.metadata as Fields).step);
      return [["debug", chunk("checkpoint", this.#steps.get(graph), data)]];
    }
    if (mode !== "tasks") return [];
    const ofTask = (after: unknown) =>
      chunk("result" in data || "error" in data ? "task_result" : "task", Number(after) + 1, data);
    const known = graph === "" ? this.#checkpoint : undefined;
    return [
      ["debug", known ? new FromState(known, ({ metadata }) => ofTask(metadata.step)) : ofTask(this.#steps.get(graph))],
    ];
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
