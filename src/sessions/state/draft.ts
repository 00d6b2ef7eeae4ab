import type { DocumentWriter, Graphs, ServedGraph } from "../../graphs/port.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { EventType, Payload } from "../../protocol/events.ts";
import { reduce } from "../../protocol/reduce.ts";
import type { ThreadView } from "../../protocol/view.ts";
import type { Commit, Position, Store, Stored } from "../../store/store.ts";
import { encodeEvent, eventsOf } from "../delivery/codec.ts";
import { Fold } from "../delivery/fold.ts";
import type { Pod, Settings } from "../pod.ts";
import { Consultations } from "./consultations.ts";
import { documentNames, liveRecord, outboxOf, type WebhookCall, type ThreadRecord } from "./record.ts";

/** The way to read and change threads. */
export interface Threads {
  /** The thread as it is now, on a draft that will not be committed. */
  read(thread: string): Promise<Draft>;
  /** Commits what the handler does to a draft. If the thread has changed meanwhile, the handler runs again. */
  change<Result>(thread: string, handler: (draft: Draft) => Result | Promise<Result>): Promise<Result>;
}

/** What a run has appended to its thread, for a commit that the run makes itself. */
export interface Appended {
  /** The number of its last append. The commit builds on that, and is refused if a failover has lost it. */
  number: number;
  /** The size of the documents, and of the large events, that the thread's record does not count yet. */
  documentBytes: number;
  largeEventBytes: number;
}

/**
 * A change to one thread in the making. Handlers read the thread through it and write only to it; nothing happens until
 * it is committed whole, and on a conflict the handler runs again on a new draft. A draft holds only the change. What
 * follows from that, such as hints, signals and counts, is worked out by the commit from `before` and `live`.
 */
export class Draft {
  readonly thread: string;
  readonly stored: Stored;
  /** The record with the draft's changes. It is undefined where the thread does not exist, or once the draft deletes it. */
  live: ThreadRecord | undefined;
  readonly events: string[] = [];
  readonly documents = new Map<string, string | null>();
  /** The webhooks to be delivered, also of a deleted thread. A change replaces the list. */
  webhookCalls: readonly WebhookCall[];
  lease: Commit["lease"];
  /** The principal who has asked for the change. Limits can refuse only a change that somebody has asked for. */
  asker: { id: string; user?: object | undefined; authored?: true } | undefined;
  appended: Appended | undefined;
  /** Once it is committed: the record's text, and where the log then ended. A commit that had to be resent does not say. */
  committed: (Position & { record: string }) | undefined;
  /** Calls the application's code without holding up the thread's other commands. */
  readonly consult: Consultations;
  readonly #pod: Pod;
  readonly #store: Store;
  readonly #existed: boolean;
  readonly #storedCalls: readonly WebhookCall[];
  readonly #read = new Map<string, string | null>();
  #before: ThreadRecord | undefined;
  #readBytes = 0;
  #hasRead = false;
  #amended = false;
  #view: Promise<ThreadView | null> | undefined;

  constructor(pod: Pod, thread: string, stored: Stored, consult = new Consultations()) {
    this.#pod = pod;
    this.#store = pod.store;
    this.thread = thread;
    this.stored = stored;
    this.consult = consult;
    this.live = liveRecord(stored.record);
    this.#existed = this.live !== undefined;
    this.webhookCalls = this.#storedCalls = (this.live ?? outboxOf(stored.record)).calls ?? [];
  }

  get settings(): Settings {
    return this.#pod.settings;
  }

  get graphs(): Graphs {
    return this.#pod.graphs;
  }

  get now(): number {
    return this.stored.now;
  }

  get record(): ThreadRecord {
    if (!this.live) throw noSuchThread(this.thread);
    return this.live;
  }

  /** The record as it is stored, without the draft's changes. */
  get before(): ThreadRecord | undefined {
    return this.#existed ? (this.#before ??= liveRecord(this.stored.record)) : undefined;
  }

  get graph(): ServedGraph {
    return graphNamed(this.graphs, this.record.graph);
  }

  /** The asker as events name it. Without auth all callers are one principal, so there is nobody to name. */
  get by(): string | undefined {
    return this.asker?.user && this.asker.id;
  }

  get erases(): boolean {
    return this.#existed && !this.live;
  }

  get changed(): boolean {
    const writes = this.#amended || this.events.length + this.documents.size > 0;
    return writes || this.lease !== undefined || this.webhookCalls !== this.#storedCalls;
  }

  /** Whether it has read more than the record, and so may have seen parts of two revisions. */
  get hasRead(): boolean {
    return this.#hasRead;
  }

  /** The size of the documents that were read through it. */
  get readBytes(): number {
    return this.#readBytes;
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
    for (const text of texts) this.#readBytes += text?.length ?? 0;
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

  /** The text that `read` found for a document, whatever the draft has written since. */
  asRead(name: string): string | null | undefined {
    return this.#read.get(name);
  }

  write(name: string, document: object | string | null): void {
    this.documents.set(name, document === null ? null : JSON.stringify(document));
  }

  /** Changes the record where no event or document goes with the change, which would otherwise not be committed. */
  amend(fields: Partial<ThreadRecord>): void {
    Object.assign(this.record, fields);
    this.#amended = true;
  }

  dropWebhookCall(id: string): void {
    this.webhookCalls = this.webhookCalls.filter((call) => call.id !== id);
    this.write(documentNames.webhook(id), null);
  }

  /** Moves the thread to the top of its lists. */
  touch(): void {
    this.record.activeAt = Math.max(this.now, this.record.activeAt + 1);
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
