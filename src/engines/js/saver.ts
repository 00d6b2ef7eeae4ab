import type { RunnableConfig } from "@langchain/core/runnables";
import { BaseCheckpointSaver } from "@langchain/langgraph";
import type { Checkpoint, CheckpointMetadata, CheckpointTuple, Send } from "@langchain/langgraph";
import { Mutex } from "../../async/mutex.ts";
import { nodeTriggeredBy, SENDS, takesInput } from "../channels.ts";
import type { NewCheckpoint, Next, WireCheckpoint } from "../checkpoints.ts";
import type { VisitHost } from "../engine.ts";
import type { WireValue } from "../values.ts";
import { restartIfStale } from "./internals/config.ts";
import { Values, type Parsed } from "./values.ts";

type Address = { thread_id?: string; checkpoint_ns?: string; checkpoint_id?: string };
type PendingWrite = NonNullable<CheckpointTuple["pendingWrites"]>[number];

/** The checkpointer that a graph is lent for one request of a visit. The gateway does all but the serialising. */
export class Saver extends BaseCheckpointSaver {
  readonly values: Values;
  /** Hears each task's writes as LangGraph hands them over. */
  onWrites: ((ns: string, task: string, path: string, writes: [string, unknown][]) => void) | undefined;
  /** Is told when the gateway wants the graph to end before its next step. */
  onDrain: (() => void) | undefined;
  /** Is true while the gateway need not answer a checkpoint. See `RunRequest.fresh`. */
  fresh = false;
  /** Hears each checkpoint of the root graph that is read, or that there is none, before the graph can change it. */
  onRead: ((checkpoint: Checkpoint | undefined) => void) | undefined;
  readonly #host: VisitHost;
  /** Serialising is asynchronous, and the gateway must get the writes in the order in which they were made. */
  readonly #order = new Mutex();
  #closed = false;

  constructor(host: VisitHost, values?: Values | Parsed) {
    super();
    this.#host = host;
    this.values = values instanceof Values ? values : new Values(host, this.serde, values);
  }

  /** Resolves once all writes so far have been passed on, with whether later ones still count. */
  caughtUp(): Promise<boolean> {
    return this.#order.take(async () => !this.#closed);
  }

  /** Ignores later writes, which an aborted graph can still make. Resolves when the earlier ones have been passed on. */
  async close(): Promise<void> {
    this.#closed = true;
    await this.caughtUp();
  }

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const { thread_id, checkpoint_ns: ns = "", checkpoint_id } = (config.configurable ?? {}) as Address;
    if (!thread_id || !(await this.caughtUp())) return undefined;
    const stored = await this.#host.ask("get", { ns, id: checkpoint_id || undefined });
    if (stored && ns) restartIfStale(config, stored.metadata.parents);
    const tuple = stored ? await this.#tuple(thread_id, ns, stored) : undefined;
    if (!ns) this.onRead?.(tuple?.checkpoint);
    return tuple;
  }

  async *list(
    config: RunnableConfig,
    options: Parameters<BaseCheckpointSaver["list"]>[1] = {},
  ): AsyncGenerator<CheckpointTuple> {
    const { thread_id, checkpoint_ns: ns, checkpoint_id: id } = (config.configurable ?? {}) as Address;
    const before = (options.before?.configurable as Address | undefined)?.checkpoint_id;
    if (!(await this.caughtUp())) return;
    for (const found of await this.#host.ask("list", {
      ns,
      id,
      before,
      metadata: options.filter,
      limit: options.limit,
    }))
      yield await this.#tuple(thread_id!, found.ns, (await this.#host.ask("get", found))!);
  }

  async put(
    config: RunnableConfig,
    { channel_values: current, ...checkpoint }: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: Checkpoint["channel_versions"],
  ): Promise<RunnableConfig> {
    const { thread_id, checkpoint_ns: ns = "", checkpoint_id: parent } = addressOf(config, "thread_id");
    const saved = { configurable: { thread_id, checkpoint_ns: ns, checkpoint_id: checkpoint.id } };
    if (this.#closed) return saved;
    // The next step's tasks may start before the write, and their messages record the head.
    this.#host.fact({ t: "head", ns, id: checkpoint.id });
    const { drain } = await this.#order.take(async (release) => {
      const values: NewCheckpoint["values"] = {};
      for (const [channel, value] of Object.entries(current))
        values[channel] = channel in newVersions ? await this.values.pack(value, "state", nameOf(channel)) : null;
      const sent = { ns, parent, checkpoint, metadata, values, next: nextOf(current) };
      if (this.fresh) return (this.#host.fact({ t: "put", ...sent }), { drain: false });
      const answer = this.#host.ask("put", sent);
      release();
      return answer;
    });
    if (drain) this.onDrain?.();
    return saved;
  }

  async putWrites(
    config: RunnableConfig,
    given: Parameters<BaseCheckpointSaver["putWrites"]>[1],
    task: string,
    path = "",
  ): Promise<void> {
    const { checkpoint_ns: ns = "", checkpoint_id } = addressOf(config, "thread_id", "checkpoint_id");
    if (this.#closed) return;
    this.fresh &&= takesInput(path);
    this.onWrites?.(ns, task, path, given);
    await this.#order.take(async () => {
      const writes: [string, WireValue][] = [];
      for (const [channel, value] of given)
        writes.push([channel, await this.values.pack(value, "write", nameOf(channel))]);
      this.#host.fact({ t: "writes", ns, checkpoint: checkpoint_id!, task, path, writes });
    });
  }

  override async getDeltaChannelHistory({
    config,
    channels,
  }: Parameters<BaseCheckpointSaver["getDeltaChannelHistory"]>[0]): ReturnType<
    BaseCheckpointSaver["getDeltaChannelHistory"]
  > {
    const { checkpoint_ns: ns = "", checkpoint_id: id } = (config.configurable ?? {}) as Address;
    if (!(await this.caughtUp())) throw new Error("The run has been stopped.");
    const histories = Object.entries(await this.#host.ask("deltas", { ns, id, channels })).map(
      async ([channel, { seed, writes }]) => {
        const history = { writes: await this.#unpacked(writes.map(([task, value]) => [task, channel, value])) };
        return [channel, { ...history, ...(seed && { seed: await this.values.unpack(seed) }) }] as const;
      },
    );
    return Object.fromEntries(await Promise.all(histories));
  }

  deleteThread(): Promise<void> {
    return Promise.reject(new Error("A graph cannot delete its thread. Send the gateway a delete command."));
  }

  async #tuple(thread_id: string, ns: string, stored: WireCheckpoint): Promise<CheckpointTuple> {
    const at = (checkpoint_id: string) => ({ configurable: { thread_id, checkpoint_ns: ns, checkpoint_id } });
    const channel_values: Checkpoint["channel_values"] = {};
    for (const [channel, value] of Object.entries(stored.values))
      channel_values[channel] = await this.values.unpack(value);
    const checkpoint = { ...structuredClone(stored.checkpoint), channel_values };
    if (checkpoint.v < 4 && stored.parent) {
      // The saver interface asks for this: before version 4, sends were pending writes of the parent.
      const { writes = [] } = (await this.#host.ask("get", { ns, id: stored.parent })) ?? {};
      const sends = await this.#unpacked(writes.filter(([, channel]) => channel === SENDS));
      channel_values[SENDS] = sends.map(([, , send]) => send);
      checkpoint.channel_versions[SENDS] = Math.max(1, ...Object.values(checkpoint.channel_versions).map(Number));
    }
    return {
      config: at(checkpoint.id),
      checkpoint,
      metadata: stored.metadata as CheckpointMetadata,
      ...(stored.parent && { parentConfig: at(stored.parent) }),
      pendingWrites: await this.#unpacked(stored.writes),
    };
  }

  #unpacked(writes: WireCheckpoint["writes"]): Promise<PendingWrite[]> {
    return Promise.all(
      writes.map(async ([task, channel, value]): Promise<PendingWrite> => [
        task,
        channel,
        await this.values.unpack(value),
      ]),
    );
  }
}

/** What the step after a checkpoint with these values runs. A deferred node's channel is there even when it is empty. */
export function nextOf(values: Record<string, unknown>): Next {
  const nodes = Object.keys(values).flatMap(
    (channel) => (values[channel] !== undefined && nodeTriggeredBy(channel)) || [],
  );
  return { nodes, sends: ([values[SENDS] ?? []].flat(2) as Send[]).map(({ node }) => node) };
}

function nameOf(channel: string): string {
  return `The field "${channel}"`;
}

function addressOf(config: RunnableConfig, ...required: (keyof Address)[]): Address {
  const address = (config.configurable ?? {}) as Address;
  const missing = required.find((field) => !address[field]);
  if (missing) throw new Error(`A checkpoint cannot be written without configurable.${missing}.`);
  return address;
}
