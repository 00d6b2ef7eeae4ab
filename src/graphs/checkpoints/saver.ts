import type { RunnableConfig } from "@langchain/core/runnables";
import { BaseCheckpointSaver, START } from "@langchain/langgraph";
import type { Checkpoint, CheckpointMetadata, CheckpointTuple } from "@langchain/langgraph";
import { isDeepStrictEqual } from "node:util";
import { Checkpoints, type PendingWrite, type StoredCheckpoint } from "./checkpoints.ts";
import type { Journal } from "../execution/journal.ts";
import type { Head, RunPort } from "../port.ts";
import { Values, type Packed } from "./values.ts";
import { SENDS } from "../internals/channels.ts";
import { restartIfStale } from "../internals/config.ts";
import { isLasting } from "../internals/namespaces.ts";
import { nodeInPath } from "../internals/tasks.ts";

type Address = { thread_id?: string; checkpoint_ns?: string; checkpoint_id?: string };
export type SaverPort = Pick<RunPort, "documents" | "documentNames" | "put" | "stored">;

/**
 * The checkpointer that one attempt of one run lends its graph. Asked for the latest checkpoint, it gives the run's own
 * head. The highest id would be wrong: it may belong to another branch, and ids come from clocks that differ between
 * pods. Pending writes are kept in the run's journal, so two runs from one checkpoint do not see each other's.
 */
export class Saver extends BaseCheckpointSaver {
  readonly checkpoints: Checkpoints;
  /** Hears each task's writes as LangGraph hands them over. */
  onWrites: ((ns: string, task: string, path: string, writes: [string, unknown][]) => void) | undefined;
  /** Is told when a step of the root graph has been stored, and so shown. The next step waits for it. */
  onStep: (() => Promise<void>) | undefined;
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
    this.checkpoints = checkpoints ?? new Checkpoints(port, new Values(port, this.serde));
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

  /** The heads of subgraphs that keep their state between calls. */
  get lasting(): Record<string, string> {
    return Object.fromEntries([...this.#heads].filter(([ns]) => isLasting(ns)));
  }

  head(ns: string): string | undefined {
    return this.#heads.get(ns);
  }

  /** Resolves once all writes so far have been passed on, with whether later ones still count. */
  async caughtUp(): Promise<boolean> {
    await this.#work;
    return !this.#closed;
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
    if (checkpoint_ns) restartIfStale(config, stored.metadata.parents);
    return this.#tuple(thread_id!, stored);
  }

  async *list(
    config: RunnableConfig,
    options: Parameters<BaseCheckpointSaver["list"]>[1] = {},
  ): AsyncGenerator<CheckpointTuple> {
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
    // The head moves at once: the next step's tasks may start before the write, and their messages record the head.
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
    // A step must be stored before the next begins, or a crash would repeat it. Taking in the input is safe to repeat,
    // so the first token does not wait for the store.
    if (this.#progressed) {
      this.#progressed = false;
      await this.#port.stored();
    }
    if (ns === "") await this.onStep?.();
    return saved;
  }

  async putWrites(
    config: RunnableConfig,
    writes: Parameters<BaseCheckpointSaver["putWrites"]>[1],
    task: string,
    path = "",
  ): Promise<void> {
    const { checkpoint_ns = "", checkpoint_id } = addressOf(config, "thread_id", "checkpoint_id");
    const checkpoint = checkpoint_id!;
    if (this.#closed) return;
    this.onWrites?.(checkpoint_ns, task, path, writes);
    this.#progressed ||= nodeInPath(path) !== START;
    await this.#inOrder(async () => {
      const packed: [string, Packed][] = [];
      for (const [channel, value] of writes) packed.push([channel, await this.checkpoints.values.pack(value, "write")]);
      this.#journal.add({ t: "writes", checkpoint, task, path, writes: packed });
    });
  }

  override async getDeltaChannelHistory({
    config,
    channels,
  }: Parameters<BaseCheckpointSaver["getDeltaChannelHistory"]>[0]): ReturnType<
    BaseCheckpointSaver["getDeltaChannelHistory"]
  > {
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

function addressOf(config: RunnableConfig, ...required: (keyof Address)[]): Address {
  const address = (config.configurable ?? {}) as Address;
  const missing = required.find((field) => !address[field]);
  if (missing) throw new Error(`A checkpoint cannot be written without configurable.${missing}.`);
  return address;
}
