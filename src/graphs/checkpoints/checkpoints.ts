import { BaseMessage } from "@langchain/core/messages";
import type { Checkpoint, CheckpointMetadata, CheckpointTuple } from "@langchain/langgraph";
import type { TaskWrites } from "../execution/journal.ts";
import type { RunPort } from "../port.ts";
import type { List, Packed, Values } from "./values.ts";
import { isSchedulingChannel } from "../internals/channels.ts";
import { withoutSnapshot } from "../internals/markers.ts";

const PREFIX = "checkpoint:";

export function isCheckpointName(document: string): boolean {
  return document.startsWith(PREFIX);
}

/** A checkpoint as it is stored. It is complete in itself: reading it never walks its ancestors. */
export interface StoredCheckpoint {
  ns: string;
  /** The run that stored it, since format 2. */
  run?: string | undefined;
  parent: string | undefined;
  checkpoint: Omit<Checkpoint, "channel_values">;
  metadata: CheckpointMetadata;
  values: Record<string, Packed>;
  /** For each channel that stores no value, as a delta channel does: its last value and the writes since. */
  deltas: Record<string, { seed?: Packed | undefined; writes: List }>;
  /** The heads of subgraphs that keep their state between calls (`checkpointer: true`). */
  lasting: Record<string, string>;
  /** The messages of an entrypoint's stopped turns, if it had saved no history to add them to. Its next input gets them. */
  unread?: Packed;
}

export type PendingWrite = NonNullable<CheckpointTuple["pendingWrites"]>[number];

type DocumentPort = Pick<RunPort, "documents" | "documentNames" | "put">;

/** What a completed run leaves for the thread's next turn: the messages that it has parsed, and its last checkpoint. */
export interface WarmState {
  values: Values;
  head: string;
}

/** A thread's checkpoints. They do not change while a run is under way, so what was read or written once is kept. */
export class Checkpoints {
  readonly values: Values;
  /** The run that is storing checkpoints. */
  run: string | undefined;
  readonly #port: DocumentPort;
  readonly #known = new Map<string, StoredCheckpoint>();

  constructor(port: DocumentPort, values: Values) {
    this.#port = port;
    this.values = values;
  }

  static from({ values, head }: WarmState, port: DocumentPort): Checkpoints {
    values.reuse(port);
    const checkpoints = new Checkpoints(port, values);
    const stored = JSON.parse(head) as StoredCheckpoint;
    checkpoints.#known.set(stored.checkpoint.id, stored);
    return checkpoints;
  }

  /** Ends their use. An attempt that never ran the graph has not read its head, and has nothing worth keeping. */
  release(head: string): WarmState | undefined {
    const stored = this.#known.get(head);
    this.values.release();
    return stored && { values: this.values, head: JSON.stringify(stored) };
  }

  async get(id: string | undefined): Promise<StoredCheckpoint | undefined> {
    if (id === undefined) return undefined;
    if (!this.#known.has(id)) {
      const [text] = await this.#port.documents([PREFIX + id]);
      if (text) this.#known.set(id, JSON.parse(text) as StoredCheckpoint);
    }
    return this.#known.get(id);
  }

  async ids(): Promise<string[]> {
    return (await this.#port.documentNames(PREFIX)).map((name) => name.slice(PREFIX.length));
  }

  put(given: StoredCheckpoint): void {
    const stored = { ...given, run: given.run ?? this.run };
    this.#known.set(stored.checkpoint.id, stored);
    this.#port.put(PREFIX + stored.checkpoint.id, JSON.stringify(stored));
  }

  /** What a channel that stores no value is rebuilt from. */
  async deltaHistory(id: string | undefined, channel: string): Promise<{ seed?: unknown; writes: PendingWrite[] }> {
    const { seed, writes = [] } = (await this.get(id))?.deltas[channel] ?? {};
    const unpacked = (await this.values.items(writes)).map(async (text): Promise<PendingWrite> => {
      const [task, value] = JSON.parse(text) as [string, Packed];
      return [task, channel, await this.values.unpack(value)];
    });
    return { writes: await Promise.all(unpacked), ...(seed && { seed: await this.values.unpack(seed) }) };
  }

  /** The messages after the user's last. They are read from storage, as a subgraph's checkpoint does not name its graph. */
  async messagesOfTurn(id: string): Promise<BaseMessage[]> {
    const packed = (await this.get(id))?.values.messages;
    const { seed, writes } = packed
      ? { seed: await this.values.unpack(packed), writes: [] }
      : await this.deltaHistory(id, "messages");
    const written = [withoutSnapshot(seed), ...writes.map(([, , value]) => value)]
      .flat()
      .filter((item) => BaseMessage.isInstance(item));
    // A delta channel's writes can hold a message more than once.
    const messages = [...new Map(written.map((message) => [message.id ?? message, message])).values()];
    return messages.slice(messages.findLastIndex(({ type }) => type === "human") + 1);
  }

  /** The `deltas` of the checkpoint that follows `parent`, given the writes of the step between them and its `values`. */
  deltasAfter(
    parent: StoredCheckpoint,
    tasks: TaskWrites[],
    values: Record<string, unknown>,
  ): StoredCheckpoint["deltas"] {
    const writes = tasks.flatMap(({ task, writes }) => writes.map(([channel, value]) => ({ task, channel, value })));
    const channels = new Set([
      ...Object.keys({ ...parent.values, ...parent.deltas }),
      ...writes.map(({ channel }) => channel),
    ]);
    const entries = [...channels]
      .filter((channel) => !Object.hasOwn(values, channel) && !isSchedulingChannel(channel))
      .map((channel) => {
        const before = parent.deltas[channel] ?? { seed: parent.values[channel], writes: [] };
        const added = writes
          .filter((write) => write.channel === channel)
          .map(({ task, value }) => JSON.stringify([task, value]));
        return [channel, { seed: before.seed, writes: this.values.append(before.writes, added) }] as const;
      });
    return Object.fromEntries(entries);
  }
}
