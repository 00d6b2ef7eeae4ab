import { isDeepStrictEqual } from "node:util";
import { Mutex } from "../../async/mutex.ts";
import { takesInput } from "../../engines/channels.ts";
import type {
  CheckpointFact,
  CheckpointFilter,
  NewCheckpoint,
  WireCheckpoint,
  WireDeltas,
} from "../../engines/checkpoints.ts";
import { isLasting } from "../../engines/namespaces.ts";
import { Journal } from "../journal/journal.ts";
import type { Head } from "../port.ts";
import type { Packed } from "../values/values.ts";
import type { Checkpoints } from "./checkpoints.ts";

/**
 * The checkpoint that each namespace of a graph stands at, and the gateway's side of that graph's checkpointer. Asked
 * for the latest checkpoint, it gives its own head. The highest id would be wrong: it may belong to another branch, and
 * ids come from clocks that differ between pods. Pending writes are kept in the journal, so two runs from one
 * checkpoint do not see each other's.
 */
export class Heads {
  readonly checkpoints: Checkpoints;
  readonly journal: Journal;
  /** Resolves when all that was written is stored. It is left out where the graph need not wait for that. */
  stored: (() => Promise<void>) | undefined;
  /**
   * Is asked after each step of the root graph whether the graph must end before the next. With `justStored`, the store
   * has only now acknowledged the step.
   */
  drains: ((justStored: boolean) => Promise<boolean>) | undefined;
  readonly #heads = new Map<string, string>();
  readonly #order = new Mutex();
  #closed = false;
  #fault: unknown;
  /** Whether a task of the author's has finished since the last wait for the store. */
  #progressed = false;

  /** Without a journal, the heads and the writes are noted nowhere, so nothing that is done here moves the thread. */
  constructor(checkpoints: Checkpoints, journal = new Journal([])) {
    this.checkpoints = checkpoints;
    this.journal = journal;
  }

  /** Sets where each namespace stands, unless the journal has already moved it. */
  async startAt(heads: Head[]): Promise<this> {
    const deepest = heads.at(-1);
    const stored = deepest && (await this.checkpoints.get(deepest.checkpoint));
    // LangGraph would silently start from empty state.
    if (deepest && !stored) throw new Error(`The checkpoint ${deepest.checkpoint} is missing.`);
    const given = heads.map(({ ns, checkpoint }) => [ns, checkpoint] as const);
    for (const [ns, checkpoint] of [...Object.entries(stored?.lasting ?? {}), ...given, ...this.journal.heads]) {
      this.#heads.set(ns, checkpoint);
    }
    return this;
  }

  get all(): ReadonlyMap<string, string> {
    return this.#heads;
  }

  /** The heads of subgraphs that keep their state between calls. */
  get lasting(): Record<string, string> {
    return Object.fromEntries([...this.#heads].filter(([ns]) => isLasting(ns)));
  }

  of(ns: string): string | undefined {
    return this.#heads.get(ns);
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

  hear(fact: Exclude<CheckpointFact, { t: "item" }>): void {
    if (this.#closed) return;
    if (fact.t === "head") return void this.#heads.set(fact.ns, fact.id);
    if (fact.t === "put") return this.#unawaited(this.#store(fact));
    const { checkpoint, task, path } = fact;
    this.#progressed ||= !takesInput(path);
    const stored = this.#order.take(async () => {
      const writes: [string, Packed][] = [];
      for (const [channel, value] of fact.writes) writes.push([channel, await this.checkpoints.values.store(value)]);
      this.journal.add({ t: "writes", checkpoint, task, path, writes });
    });
    this.#unawaited(stored);
  }

  async put(checkpoint: NewCheckpoint): Promise<{ drain?: boolean }> {
    if (this.#closed) return {};
    await this.#store(checkpoint);
    // A step must be stored before the next begins, or a crash would repeat it. Taking in the input is safe to repeat,
    // so the first token does not wait for the store.
    const waits = this.#progressed;
    this.#progressed = false;
    if (waits) await this.stored?.();
    return checkpoint.ns === "" && (await this.drains?.(waits)) ? { drain: true } : {};
  }

  /** Nobody waits for this write, so the step's checkpoint fails in its place. */
  #unawaited(write: Promise<void>): void {
    write.catch((error: unknown) => (this.#fault ??= error));
  }

  #store({ ns, parent: parentId, checkpoint, metadata, values: given, next }: NewCheckpoint): Promise<void> {
    const { checkpoints, journal } = this;
    this.#heads.set(ns, checkpoint.id);
    const { lasting } = this;
    return this.#order.take(async () => {
      if (this.#fault) throw this.#fault;
      const parent = await checkpoints.get(parentId);
      const values: Record<string, Packed> = {};
      for (const [channel, value] of Object.entries(given)) {
        const packed = value ? await checkpoints.values.store(value) : parent?.values[channel];
        if (packed) values[channel] = packed;
      }
      const deltas = parent ? checkpoints.deltasAfter(parent, journal.writesAt(parentId!), given) : {};
      checkpoints.put({ ns, parent: parentId, checkpoint, metadata, values, deltas, lasting });
      checkpoints.next.set(checkpoint.id, next);
      journal.add({ t: "head", ns, checkpoint: checkpoint.id });
    });
  }

  async get(ns: string, id?: string): Promise<WireCheckpoint | null> {
    await this.caughtUp();
    const stored = await this.checkpoints.get(id ?? this.of(ns));
    if (stored?.ns !== ns) return null;
    const { parent, checkpoint, metadata } = stored;
    const { values } = this.checkpoints;
    const state = Object.entries(stored.values).map(
      async ([channel, value]) => [channel, await values.load(value)] as const,
    );
    const writes = this.journal
      .writesAt(checkpoint.id)
      .flatMap(({ task, writes }) =>
        writes.map(async ([channel, value]): Promise<WireCheckpoint["writes"][number]> => [
          task,
          channel,
          await values.load(value),
        ]),
      );
    const [entries, written] = await Promise.all([Promise.all(state), Promise.all(writes)]);
    return { parent, checkpoint, metadata, values: Object.fromEntries(entries), writes: written };
  }

  async list({
    ns,
    id,
    before,
    metadata = {},
    limit = Infinity,
  }: CheckpointFilter): Promise<{ ns: string; id: string }[]> {
    const found: { ns: string; id: string }[] = [];
    await this.caughtUp();
    for (const each of (await this.checkpoints.ids()).sort().reverse()) {
      if (found.length >= limit) break;
      if ((before && each >= before) || (id && each !== id)) continue;
      const stored = (await this.checkpoints.get(each))!;
      const matches = ([key, value]: [string, unknown]) => isDeepStrictEqual(Reflect.get(stored.metadata, key), value);
      if ((ns ?? stored.ns) === stored.ns && Object.entries(metadata).every(matches))
        found.push({ ns: stored.ns, id: each });
    }
    return found;
  }

  async deltas(ns: string, id: string | undefined, channels: string[]): Promise<Record<string, WireDeltas>> {
    await this.caughtUp();
    const at = id ?? this.of(ns);
    const histories = channels.map(
      async (channel) => [channel, await this.checkpoints.deltaHistory(at, channel)] as const,
    );
    return Object.fromEntries(await Promise.all(histories));
  }
}
