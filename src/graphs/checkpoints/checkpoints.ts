import { isSchedulingChannel } from "../../engines/channels.ts";
import type { CheckpointHeader, CheckpointMetadata, Next, WireDeltas } from "../../engines/checkpoints.ts";
import type { TaskWrites } from "../journal/journal.ts";
import type { DocumentWriter } from "../port.ts";
import { Values, type List, type Packed } from "../values/values.ts";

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
  checkpoint: CheckpointHeader;
  metadata: CheckpointMetadata;
  values: Record<string, Packed>;
  /** For each channel that stores no value, as a delta channel does: its last value and the writes since. */
  deltas: Record<string, { seed?: Packed | undefined; writes: List }>;
  /** The heads of subgraphs that keep their state between calls (`checkpointer: true`). */
  lasting: Record<string, string>;
  /** The messages of an entrypoint's stopped turns, if it had saved no history to add them to. Its next input gets them. */
  unread?: Packed;
}

/** What a completed run leaves for the thread's next turn: the texts that it has used, and its last checkpoint. */
export interface WarmState {
  values: Values;
  head: string;
}

/** A thread's checkpoints. They do not change while a run is under way, so what was read or written once is kept. */
export class Checkpoints {
  readonly values: Values;
  /** What each checkpoint's next step runs, as far as the engine has said. */
  readonly next = new Map<string, Next>();
  readonly #port: DocumentWriter;
  readonly #run: string | undefined;
  readonly #known = new Map<string, StoredCheckpoint>();

  /** `run` is the run that is storing checkpoints. */
  constructor(port: DocumentWriter, run?: string, warm?: WarmState) {
    this.#port = port;
    this.#run = run;
    this.values = warm?.values ?? new Values(port);
    if (!warm) return;
    warm.values.reuse(port);
    const stored = JSON.parse(warm.head) as StoredCheckpoint;
    this.#known.set(stored.checkpoint.id, stored);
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
    const stored = { ...given, run: given.run ?? this.#run };
    this.#known.set(stored.checkpoint.id, stored);
    this.next.delete(stored.checkpoint.id);
    this.#port.put(PREFIX + stored.checkpoint.id, JSON.stringify(stored));
  }

  /** What a channel that stores no value is rebuilt from. */
  async deltaHistory(id: string | undefined, channel: string): Promise<WireDeltas> {
    const { seed, writes = [] } = (await this.get(id))?.deltas[channel] ?? {};
    const loaded = (await this.values.items(writes)).map(async (text): Promise<WireDeltas["writes"][number]> => {
      const [task, value] = JSON.parse(text) as [string, Packed];
      return [task, await this.values.load(value)];
    });
    return { writes: await Promise.all(loaded), seed: seed && (await this.values.load(seed)) };
  }

  /** The `deltas` of the checkpoint that follows `parent`, given the writes of the step between them and its `values`. */
  deltasAfter(parent: StoredCheckpoint, tasks: TaskWrites[], values: object): StoredCheckpoint["deltas"] {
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
