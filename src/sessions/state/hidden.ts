import { nanoid } from "nanoid";
import type { Store } from "../../store/store.ts";

// The gateway keeps a few things of its own, such as each principal's usage, as threads that have a record and
// documents but no log. Every store can then hold, copy and offload them. Their ids hold a "/", which no client's can.

export interface Hidden<Value> {
  value: Value | undefined;
  /** The store's clock. */
  now: number;
}

export interface HiddenChange<Value> {
  value: Value;
  documents?: Map<string, string | null>;
  /** The store forgets it after so long without another change. */
  expiresInMs?: number;
}

export async function readHidden<Value>(store: Store, id: `${string}/${string}`): Promise<Hidden<Value>> {
  const { record, now } = await store.read(id);
  return { value: valueOf(record), now };
}

/** Stores what `decide` makes of the value, unless it gives nothing. After a conflict it is asked again. */
export async function changeHidden<Value>(
  store: Store,
  id: `${string}/${string}`,
  decide: (hidden: Hidden<Value>) => HiddenChange<Value> | undefined | Promise<HiddenChange<Value> | undefined>,
): Promise<Value | undefined> {
  for (;;) {
    const { revision, record, now } = await store.read(id);
    const change = await decide({ value: valueOf(record), now });
    if (!change) return valueOf(record);
    const { value, documents = new Map(), expiresInMs } = change;
    const outcome = await store.commit(id, {
      id: nanoid(12),
      revision,
      previous: record,
      // To a store, whatever expires is a deleted thread's tombstone.
      record: JSON.stringify({ value, ...(expiresInMs !== undefined && { deleted: true }) }),
      eraseFor: expiresInMs,
      events: [],
      documents,
      hints: [],
      evenIfFull: true,
    });
    if (outcome !== "conflict") return value;
  }
}

function valueOf<Value>(record: string | null): Value | undefined {
  return record === null ? undefined : (JSON.parse(record) as { value: Value }).value;
}
