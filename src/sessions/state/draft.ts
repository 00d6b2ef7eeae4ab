import { nanoid } from "nanoid";
import type { Graph } from "../../graphs/loading/graph.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { EventType, Payload } from "../../protocol/events.ts";
import type { Commit, Stored } from "../../store/store.ts";
import { encodeEvent } from "../delivery/codec.ts";
import type { Pod } from "../pod.ts";
import { liveRecord, type ThreadRecord } from "./record.ts";
import type { Capacity } from "../scheduling/capacity.ts";

/**
 * A change to one thread in the making. Rules read the thread through it and write only to it; nothing happens until
 * it is committed whole, and on a conflict the rule runs again on a new draft.
 */
export class Draft {
  readonly pod: Pod;
  readonly thread: string;
  readonly stored: Stored;
  /** Undefined where the thread does not exist, or once the draft deletes it. */
  live: ThreadRecord | undefined;
  readonly events: string[] = [];
  readonly documents = new Map<string, string | null>();
  /** For every pod, once the draft is committed. */
  readonly signals: string[] = [];
  lease: Commit["lease"];
  clearNotes = false;
  erase = false;
  /** It holds a place in the pod's room, for the run that it claims. */
  reserved = false;
  /** The thread has waited its turn for a place. */
  due = false;
  readonly #capacity: Capacity;
  readonly #read = new Map<string, string | null>();

  constructor(pod: Pod, capacity: Capacity, thread: string, stored: Stored) {
    this.pod = pod;
    this.#capacity = capacity;
    this.thread = thread;
    this.stored = stored;
    this.live = liveRecord(stored.record);
  }

  get now(): number {
    return this.stored.now;
  }

  get record(): ThreadRecord {
    if (!this.live) throw noSuchThread(this.thread);
    return this.live;
  }

  get graph(): Graph {
    return graphNamed(this.pod, this.record.graph);
  }

  get changed(): boolean {
    return this.events.length + this.documents.size > 0 || this.lease !== undefined;
  }

  get hasRead(): boolean {
    return this.#read.size > 0;
  }

  emit<Type extends EventType>(runId: string | null, type: Type, payload: Payload<Type>): void {
    this.events.push(encodeEvent(runId, type, payload));
  }

  async read<Document>(name: string): Promise<Document | undefined> {
    if (this.known(name) === undefined)
      this.#read.set(name, (await this.pod.store.documents(this.thread, [name]))[0] ?? null);
    const text = this.known(name);
    return text ? (JSON.parse(text) as Document) : undefined;
  }

  /** The text of a document that the draft has written or read, or `null` if there is none. */
  known(name: string): string | null | undefined {
    return (this.documents.has(name) ? this.documents : this.#read).get(name);
  }

  write(name: string, document: object | string | null): void {
    this.documents.set(name, document === null ? null : JSON.stringify(document));
  }

  /** Moves the thread to the top of its owner's list. */
  touch(): void {
    this.record.activeAt = Math.max(this.now, this.record.activeAt + 1);
  }

  /** Takes a place for a run on this pod, if there is one. */
  reserve(toStop = false): boolean {
    return (this.reserved ||= this.#capacity.take(toStop ? "stop" : this.due ? "due" : "new"));
  }

  /** Returns the token. With `ifExpired`, a renewal in the meantime makes the commit a conflict. */
  takeLease(ifExpired: boolean): string {
    const token = nanoid(12);
    this.lease = { token, ms: this.pod.settings.leaseMs, ifExpired };
    return token;
  }
}

export function noSuchThread(thread: string): ProtocolError {
  return new ProtocolError("not_found", `There is no thread ${thread}.`);
}

export function graphNamed({ graphs }: Pod, name: string): Graph {
  const graph = graphs.get(name);
  if (graph) return graph;
  throw new ProtocolError(
    "not_found",
    `There is no graph "${name}". This gateway serves: ${[...graphs.keys()].join(", ")}.`,
  );
}
