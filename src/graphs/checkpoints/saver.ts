import type { RunnableConfig } from "@langchain/core/runnables";
import { BaseCheckpointSaver } from "@langchain/langgraph";
import type { Checkpoint, CheckpointMetadata, CheckpointTuple } from "@langchain/langgraph";
import { isDeepStrictEqual } from "node:util";
import { Checkpoints, type PendingWrite, type StoredCheckpoint } from "./checkpoints.ts";
import type { Journal } from "../execution/journal.ts";
import type { Head, RunPort } from "../port.ts";
import type { Packed } from "./values.ts";

const SENDS = "__pregel_tasks";

type Base = BaseCheckpointSaver;
type Address = { thread_id?: string; checkpoint_ns?: string; checkpoint_id?: string };
export type SaverPort = Pick<RunPort, "documents" | "documentNames" | "put" | "stored">;

/**
 * The checkpointer that one attempt of one run lends its graph. "The latest" is the run's own head, never the highest
 * id, and pending writes are the run's own, so branches and pods with skewed clocks cannot meet.
 */
export class Saver extends BaseCheckpointSaver {
  readonly checkpoints: Checkpoints;
  /** Hears each task's writes as LangGraph hands them over. */
  onWrites: ((ns: string, task: string, path: string, writes: [string, unknown][]) => void) | undefined;
  readonly #port: SaverPort;
  readonly #journal: Journal;
  readonly #heads = new Map<string, string>();
  #work: Promise<unknown> = Promise.resolve();
  #closed = false;
  /** Whether a task of the author's has finished since the last wait for the store. */
  #progressed = false;

  constructor(port: SaverPort, journal: Journal, checkpoints?: Checkpoints) {
    super();
    this.#port = port;
    this.#journal = journal;
    this.checkpoints = checkpoints ?? new Checkpoints(port, this.serde);
  }

  /** Sets where each namespace stands, unless the run has already moved it. */
  async startAt(heads: Head[]): Promise<this> {
    const deepest = heads.at(-1);
    const stored = deepest && (await this.checkpoints.get(deepest.checkpoint));
    // LangGraph would silently start from empty state.
    if (deepest && !stored) throw new Error(`The checkpoint ${deepest.checkpoint} is missing.`);
    const given = heads.map(({ ns, checkpoint }) => [ns, checkpoint] as const);
    for (const [ns, checkpoint] of [...Object.entries(stored?.lasting ?? {}), ...given, ...this.#journal.heads]) {
      this.#heads.set(ns, checkpoint);
    }
    return this;
  }

  get heads(): ReadonlyMap<string, string> {
    return this.#heads;
  }

  /** The heads of subgraphs that keep their state between calls. Their namespaces hold no task id. */
  get lasting(): Record<string, string> {
    return Object.fromEntries([...this.#heads].filter(([ns]) => ns && !ns.includes(":")));
  }

  head(ns: string): string | undefined {
    return this.#heads.get(ns);
  }

  /** Ignores later writes, which an aborted graph can still make. Resolves when the earlier ones have been passed on. */
  async close(): Promise<void> {
    this.#closed = true;
    await this.#work;
  }

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const { thread_id, checkpoint_ns = "", checkpoint_id } = (config.configurable ?? {}) as Address;
    await this.#work;
    const id = checkpoint_id || this.head(checkpoint_ns);
    const stored = thread_id ? await this.checkpoints.get(id) : undefined;
    if (stored?.ns !== checkpoint_ns) return undefined;
    // A graph that goes on without input tells its subgraphs to do the same. One that keeps its state from an earlier
    // step has nothing to go on with, and would return at once without reading its input.
    const { configurable = {} } = config;
    if (checkpoint_ns && !isDeepStrictEqual(stored.metadata.parents, configurable.checkpoint_map)) {
      delete configurable.__pregel_resuming;
    }
    return this.#tuple(thread_id!, stored);
  }

  async *list(config: RunnableConfig, options: Parameters<Base["list"]>[1] = {}): AsyncGenerator<CheckpointTuple> {
    const { thread_id, checkpoint_ns, checkpoint_id } = (config.configurable ?? {}) as Address;
    const before = (options.before?.configurable as Address | undefined)?.checkpoint_id;
    const filter = Object.entries(options.filter ?? {});
    let left = options.limit ?? Infinity;
    await this.#work;
    for (const id of (await this.checkpoints.ids()).sort().reverse()) {
      if ((before && id >= before) || (checkpoint_id && id !== checkpoint_id)) continue;
      const stored = (await this.checkpoints.get(id))!;
      if (checkpoint_ns !== undefined && stored.ns !== checkpoint_ns) continue;
      if (!filter.every(([key, value]) => isDeepStrictEqual(Reflect.get(stored.metadata, key), value))) continue;
      if (left-- <= 0) return;
      yield await this.#tuple(thread_id!, stored);
    }
  }

  async put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: Checkpoint["channel_versions"],
  ): Promise<RunnableConfig> {
    const { thread_id, checkpoint_ns: ns = "", checkpoint_id: parentId } = addressOf(config, "thread_id");
    const saved = { configurable: { thread_id, checkpoint_ns: ns, checkpoint_id: checkpoint.id } };
    if (this.#closed) return saved;
    // The step's tasks may start before this is written, and their messages note the head.
    this.#heads.set(ns, checkpoint.id);
    const { lasting } = this;
    await this.#inOrder(async () => {
      const { channel_values: current, ...rest } = checkpoint;
      const parent = await this.checkpoints.get(parentId);
      const values: Record<string, Packed> = {};
      for (const [channel, value] of Object.entries(current)) {
        const packed = channel in newVersions ? await this.checkpoints.values.pack(value) : parent?.values[channel];
        if (packed) values[channel] = packed;
      }
      const deltas = parent ? this.checkpoints.deltasAfter(parent, this.#journal.writesAt(parentId!), current) : {};
      this.checkpoints.put({ ns, parent: parentId, checkpoint: rest, metadata, values, deltas, lasting });
      this.#journal.add({ t: "head", ns, checkpoint: checkpoint.id });
    });
    // A step must be stored before the next begins. Taking in the input is no step, so the first token does not wait.
    if (this.#progressed) {
      this.#progressed = false;
      await this.#port.stored();
    }
    return saved;
  }

  async putWrites(
    config: RunnableConfig,
    writes: Parameters<Base["putWrites"]>[1],
    task: string,
    path = "",
  ): Promise<void> {
    const { checkpoint_ns = "", checkpoint_id } = addressOf(config, "thread_id", "checkpoint_id");
    const checkpoint = checkpoint_id!;
    if (this.#closed) return;
    this.onWrites?.(checkpoint_ns, task, path, writes);
    this.#progressed ||= !path.endsWith("__start__");
    await this.#inOrder(async () => {
      const packed: [string, Packed][] = [];
      for (const [channel, value] of writes) packed.push([channel, await this.checkpoints.values.pack(value)]);
      this.#journal.add({ t: "writes", checkpoint, task, path, writes: packed });
    });
  }

  override async getDeltaChannelHistory({
    config,
    channels,
  }: Parameters<Base["getDeltaChannelHistory"]>[0]): ReturnType<Base["getDeltaChannelHistory"]> {
    const { checkpoint_ns = "", checkpoint_id = this.head(checkpoint_ns) } = (config.configurable ?? {}) as Address;
    await this.#work;
    const histories = channels.map(
      async (channel) => [channel, await this.checkpoints.deltaHistory(checkpoint_id, channel)] as const,
    );
    return Object.fromEntries(await Promise.all(histories));
  }

  deleteThread(): Promise<void> {
    return Promise.reject(new Error("A graph cannot delete its thread. Send the gateway a delete command."));
  }

  #inOrder(work: () => Promise<void>): Promise<void> {
    const done = this.#work.then(work);
    this.#work = done.catch(() => {});
    return done;
  }

  async #tuple(thread_id: string, stored: StoredCheckpoint): Promise<CheckpointTuple> {
    const at = (checkpoint_id: string) => ({ configurable: { thread_id, checkpoint_ns: stored.ns, checkpoint_id } });
    const entries = Object.entries(stored.values).map(async ([channel, packed]) => [
      channel,
      await this.checkpoints.values.unpack(packed),
    ]);
    const channel_values = Object.fromEntries(await Promise.all(entries)) as Checkpoint["channel_values"];
    const checkpoint = { ...structuredClone(stored.checkpoint), channel_values };
    if (checkpoint.v < 4 && stored.parent) {
      // The saver interface asks for this: before version 4, sends were pending writes of the parent.
      const sends = (await this.#pendingWrites(stored.parent)).filter(([, channel]) => channel === SENDS);
      channel_values[SENDS] = sends.map(([, , send]) => send);
      checkpoint.channel_versions[SENDS] = Math.max(1, ...Object.values(checkpoint.channel_versions).map(Number));
    }
    return {
      config: at(checkpoint.id),
      checkpoint,
      metadata: stored.metadata,
      ...(stored.parent && { parentConfig: at(stored.parent) }),
      pendingWrites: await this.#pendingWrites(checkpoint.id),
    };
  }

  #pendingWrites(checkpoint: string): Promise<PendingWrite[]> {
    return Promise.all(
      this.#journal
        .writesAt(checkpoint)
        .flatMap(({ task, writes }) =>
          writes.map(async ([channel, value]): Promise<PendingWrite> => [
            task,
            channel,
            await this.checkpoints.values.unpack(value),
          ]),
        ),
    );
  }
}

export function depthOf(ns: string): number {
  return ns === "" ? 0 : ns.split("|").length;
}

function addressOf(config: RunnableConfig, ...required: (keyof Address)[]): Address {
  const address = (config.configurable ?? {}) as Address;
  const missing = required.find((field) => !address[field]);
  if (missing) throw new Error(`A checkpoint cannot be written without configurable.${missing}.`);
  return address;
}
