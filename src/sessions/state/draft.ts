import { nanoid } from "nanoid";
import type { DocumentWriter, Graphs, ServedGraph } from "../../graphs/port.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { EventType, Payload } from "../../protocol/events.ts";
import { reduce } from "../../protocol/reduce.ts";
import type { ThreadView } from "../../protocol/view.ts";
import type { Commit, Position, Store, Stored } from "../../store/store.ts";
import { encodeEvent, eventsOf } from "../delivery/codec.ts";
import { Fold } from "../delivery/fold.ts";
import type { Pod, Settings } from "../pod.ts";
import { documentNames, liveRecord, outboxOf, type WebhookCall, type ThreadRecord } from "./record.ts";
import type { Capacity } from "../scheduling/capacity.ts";

/**
 * A change to one thread in the making. Handlers read the thread through it and write only to it; nothing happens until
 * it is committed whole, and on a conflict the handler runs again on a new draft.
 */
export class Draft {
  readonly settings: Settings;
  readonly graphs: Graphs;
  readonly thread: string;
  readonly stored: Stored;
  /** Undefined where the thread does not exist, or once the draft deletes it. */
  live: ThreadRecord | undefined;
  /** The webhooks to be delivered, also of a deleted thread. A change replaces the list. */
  webhookCalls: readonly WebhookCall[];
  /** The webhook calls as they are stored, and when the record that has them was written. */
  readonly outbox: { calls: readonly WebhookCall[]; writtenAt: number };
  readonly events: string[] = [];
  readonly documents = new Map<string, string | null>();
  /** For every pod, once the draft is committed. */
  readonly signals: string[] = [];
  lease: Commit["lease"];
  clearNotes = false;
  erase = false;
  /** The principal whose `active_runs` the thread counts against, if this draft makes it busy. */
  busyFor: string | undefined;
  /** It holds a place in the pod's capacity, for the run that it claims. */
  reserved = false;
  /** The sweeper found the thread due, so it may have a place even while other runs wait for one. */
  due = false;
  /** A client has asked for the change, so the limits on bytes may refuse it. */
  asked = false;
  /** Bytes that the thread gains or loses beside those that `writtenBytes` knows of. */
  otherBytes = 0;
  /** The size of the large events that its run has appended since the log was last cut back. */
  appendedBytes = 0;
  /** The size of the documents that were read through it. */
  readBytes = 0;
  /** The number of the last append of the run that makes the change. */
  appended: number | undefined;
  /** Once it is committed: the record's text, and where the log then ended. A commit that had to be resent does not say. */
  committed: (Position & { record: string }) | undefined;
  readonly #store: Store;
  readonly #capacity: Capacity;
  readonly #read = new Map<string, string | null>();
  #hasRead = false;
  #view: Promise<ThreadView | null> | undefined;

  constructor(pod: Pod, capacity: Capacity, thread: string, stored: Stored) {
    this.settings = pod.settings;
    this.graphs = pod.graphs;
    this.#store = pod.store;
    this.#capacity = capacity;
    this.thread = thread;
    this.stored = stored;
    this.live = liveRecord(stored.record);
    const { calls = [], writtenAt = 0 } = this.live ?? outboxOf(stored.record);
    this.outbox = { calls, writtenAt };
    this.webhookCalls = calls;
  }

  get now(): number {
    return this.stored.now;
  }

  get record(): ThreadRecord {
    if (!this.live) throw noSuchThread(this.thread);
    return this.live;
  }

  get graph(): ServedGraph {
    return graphNamed(this.graphs, this.record.graph);
  }

  get changed(): boolean {
    return (
      this.events.length + this.documents.size > 0 ||
      this.lease !== undefined ||
      this.webhookCalls !== this.outbox.calls
    );
  }

  get hasRead(): boolean {
    return this.#hasRead;
  }

  /** The size of the documents that it writes, less that of those among them that it has read before. */
  get writtenBytes(): number {
    let bytes = 0;
    for (const [name, body] of this.documents)
      if (body !== null) bytes += Buffer.byteLength(body) - Buffer.byteLength(this.#read.get(name) ?? "");
    return bytes;
  }

  emit<Type extends EventType>(runId: string | null, type: Type, payload: Payload<Type>): void {
    this.events.push(encodeEvent(runId, type, payload));
  }

  async read<Document>(name: string): Promise<Document | undefined> {
    if (this.known(name) === undefined) this.#read.set(name, (await this.texts([name]))[0] ?? null);
    const text = this.known(name);
    return text ? (JSON.parse(text) as Document) : undefined;
  }

  /** Documents as they are stored, whatever the draft has written. */
  async texts(names: readonly string[]): Promise<(string | null)[]> {
    this.#hasRead = true;
    const texts = await this.#store.documents(this.thread, names);
    for (const text of texts) this.readBytes += text?.length ?? 0;
    return texts;
  }

  /** The thread's documents for a graph, with those that the draft has written. */
  get port(): DocumentWriter {
    return {
      documents: async (names) => {
        const stored = await this.texts(names);
        return names.map((name, index) => this.documents.get(name) ?? stored[index]!);
      },
      documentNames: (prefix) => this.#store.documentNames(this.thread, prefix),
      put: (name, body) => void this.documents.set(name, body),
    };
  }

  /** The view with the draft's own events. No run may be writing, as appends do not make a commit conflict. */
  async view(): Promise<ThreadView> {
    this.#hasRead = true;
    const stored = await (this.#view ??= new Fold(this.#store, this.thread).current());
    const entries = this.events.map((event, index) => ({ seq: (stored?.seq ?? 0) + index + 1, at: this.now, event }));
    const view = eventsOf(this.thread, entries).reduce(reduce, stored);
    if (!view) throw noSuchThread(this.thread);
    return view;
  }

  /** The active run's notes. */
  notes(): Promise<string[]> {
    return this.#store.notes(this.thread);
  }

  /** The text of a document that the draft has written or read, or `null` if there is none. */
  known(name: string): string | null | undefined {
    return (this.documents.has(name) ? this.documents : this.#read).get(name);
  }

  write(name: string, document: object | string | null): void {
    this.documents.set(name, document === null ? null : JSON.stringify(document));
  }

  dropWebhookCall(id: string): void {
    this.webhookCalls = this.webhookCalls.filter((call) => call.id !== id);
    this.write(documentNames.webhook(id), null);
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
    this.lease = { token, ms: this.settings.leaseMs, ifExpired };
    return token;
  }
}

export function noSuchThread(thread: string): ProtocolError {
  return new ProtocolError("not_found", `There is no thread ${thread}.`);
}

export function graphNamed(graphs: Graphs, name: string): ServedGraph {
  const graph = graphs.find(name);
  if (graph) return graph;
  // `hello` names a graph that needs a permission only to those who have it.
  const named = graphs.names.filter((each) => graphs.find(each)!.permission === undefined);
  const served = named.length > 0 ? ` This gateway serves: ${named.join(", ")}.` : "";
  throw new ProtocolError("not_found", `There is no graph "${name}".${served}`);
}
