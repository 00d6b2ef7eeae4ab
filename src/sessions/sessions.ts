import type { GraphState, GraphTerms, StateQuery } from "../graphs/port.ts";
import type { Attachment } from "../protocol/attachments.ts";
import type { ChangeType, Command, Params } from "../protocol/commands.ts";
import type { ListScope } from "../protocol/list.ts";
import type { ThreadView } from "../protocol/view.ts";
import { Access, type Asked, type Principal } from "./access/access.ts";
import { permitMetadata } from "./access/metadata.ts";
import { eraseUser, type Erased } from "./accounts/erase.ts";
import { exportUser, type ExportItem } from "./accounts/export.ts";
import type { Holdings } from "./accounts/threads.ts";
import { piecesOfAttachment, piecesOfText, readerOf, type Piece } from "./attachments/files.ts";
import { Background } from "./background.ts";
import { Changes } from "./changes.ts";
import { copyInto } from "./commands/copy.ts";
import { handle } from "./commands/handlers.ts";
import { importThread, type ImportedThread, type ImportOutcome } from "./commands/import.ts";
import { endingOf } from "./commands/queue.ts";
import { snapshotOf } from "./delivery/fold.ts";
import type { Sink } from "./delivery/sink.ts";
import { Snapshots, type Charge, type InTurn } from "./delivery/snapshots.ts";
import { Subscription } from "./delivery/subscription.ts";
import { Watches } from "./delivery/watches.ts";
import { Runner } from "./execution/runner.ts";
import type { Hooks } from "./hooks.ts";
import { findAttachment, prepare, upload } from "./input/uploads.ts";
import type { ListSubscription } from "./live-list/list-subscription.ts";
import { LiveLists } from "./live-list/live-lists.ts";
import type { Pod } from "./pod.ts";
import { Cursors } from "./queries/cursors.ts";
import { history } from "./queries/history.ts";
import { list } from "./queries/list.ts";
import { states } from "./queries/states.ts";
import { usage } from "./queries/usage.ts";
import { Loads } from "./quotas/loads.ts";
import { schedulesOf, type ScheduleDetails } from "./schedules/details.ts";
import { noSuchThread, type Draft } from "./state/draft.ts";
import type { Ending } from "./state/record.ts";

/** The commands that mean the same on any transport. */
export type ThreadCommand = Command<ChangeType | "list" | "history" | "usage">;

/** What a call fills in about its thread, for the caller's log line. */
export interface Seen {
  graph?: string | undefined;
}

/** The changes that read a page of the transcript or the graph's state, and so wait for their turn like any read. */
export const READING_CHANGES = new Set<ThreadCommand["type"]>(["fork", "switch", "set_state"]);

/**
 * The changes that are acknowledged only once they would outlast the loss of Redis. Nobody would notice that one of these
 * was lost until a person was asked again about something that had been done, or a schedule did the wrong thing.
 */
const DURABLE_CHANGES = new Set<ChangeType>(["resume", "schedule", "unschedule"]);

/** One pod's threads, for callers that know who is asking. */
export class Sessions {
  readonly #pod: Pod;
  readonly #hooks: Hooks;
  readonly #access: Access;
  readonly #background: Background;
  readonly #runner: Runner;
  readonly #watches: Watches;
  readonly #snapshots: Snapshots;
  readonly #lists: LiveLists;
  readonly #loads: Loads;
  readonly #changes: Changes;
  readonly #cursors: Cursors;
  readonly #holdings: Holdings;

  constructor(pod: Pod, hooks: Hooks) {
    this.#access = new Access(hooks, pod);
    this.#hooks = hooks;
    this.#pod = pod;
    this.#background = new Background(pod.log);
    this.#runner = new Runner(pod, hooks, this.#access, this.#background);
    const { committer, ledger } = this.#runner;
    this.#changes = new Changes(pod, committer, this.#access, hooks, ledger);
    this.#cursors = new Cursors(pod.store);
    this.#holdings = { store: pod.store, threads: committer, ledger };
    this.#watches = new Watches(pod);
    this.#snapshots = new Snapshots(pod.store);
    this.#lists = new LiveLists(pod);
    this.#loads = new Loads(pod.settings.limits.thread_bytes);
  }

  /** Whether access to a thread can be lost without any change to the thread. */
  get accessCanLapse(): boolean {
    const { graphs } = this.#pod;
    return this.#access.hooked || graphs.names.some((name) => graphs.find(name)!.permission !== undefined);
  }

  /** What clients may send to one of the pod's graphs. */
  termsOf(graph: string): GraphTerms {
    return this.#pod.graphs.find(graph)!;
  }

  /** The graphs that the principal may use, and those among them that are open or take steers. */
  graphsFor(principal: Principal): { graphs: string[]; open: string[]; steerable: string[] } {
    const graphs = this.#pod.graphs.names.filter((name) => this.#access.mayUse(principal, name));
    const those = (term: "open" | "steerable") => graphs.filter((name) => this.termsOf(name)[term]);
    return { graphs, open: those("open"), steerable: those("steerable") };
  }

  async execute(principal: Principal, command: ThreadCommand, inTurn: InTurn, seen: Seen = {}): Promise<object> {
    const { committer, ledger } = this.#runner;
    const { store } = this.#pod;
    switch (command.type) {
      case "list": {
        const permitted = await this.#access.permitList(principal, command);
        const sources = { store, threads: committer, cursors: this.#cursors };
        return inTurn(command, (charge) => list(sources, command, permitted, charge));
      }
      case "history": {
        const draft = await this.#open(principal, command, seen);
        return inTurn(command, (charge) => charging(draft, charge, history(store, draft, command)));
      }
      case "usage":
        return inTurn(command, () => usage(ledger, this.#hooks, principal, command));
      default:
        return this.#change(principal, command, inTurn, seen);
    }
  }

  async #change(principal: Principal, command: Command<ChangeType>, inTurn: InTurn, seen: Seen): Promise<object> {
    const { committer } = this.#runner;
    const prepared = await this.#changes.prepare(principal, command);
    const { thread } = prepared;
    const apply = (draft: Draft) => {
      seen.graph = command.type === "create" ? command.graph : draft.live?.graph;
      return prepared.apply(draft);
    };
    // A dry run is a dialect's way to learn whether a command would be refused. Its draft is never committed.
    if ("dry" in command)
      return inTurn(command, async (charge) => {
        const draft = await committer.read(thread);
        return charging(draft, charge, apply(draft));
      });
    if (READING_CHANGES.has(command.type)) {
      const loaded = command.type === "set_state" ? (await committer.read(thread)).live : undefined;
      return inTurn(command, (charge) =>
        this.#loads.during(loaded, () => committer.change(thread, (draft) => charging(draft, charge, apply(draft)))),
      );
    }
    const result = await committer.change(thread, apply);
    if (DURABLE_CHANGES.has(command.type)) await this.#pod.store.makeDurable(thread);
    return result;
  }

  async view(principal: Principal, thread: string, inTurn: InTurn, seen?: Seen): Promise<ThreadView> {
    const known = this.#runner.viewOf(await this.#open(principal, { type: "subscribe", thread_id: thread }, seen));
    // Callers share the read but not the turn, as each goes on to make an answer of its own.
    const view = await inTurn(Symbol(), async () => (known ? snapshotOf(known) : this.#snapshots.read(thread)));
    if (!view) throw noSuchThread(thread);
    return view;
  }

  async states(
    principal: Principal,
    thread: string,
    query: StateQuery,
    inTurn: InTurn,
    seen?: Seen,
  ): Promise<GraphState[]> {
    const draft = await this.#open(principal, { type: "history", thread_id: thread }, seen);
    const read = () => states(this.#runner.committer, draft, principal, query);
    return inTurn(query, (charge) => charging(draft, charge, this.#loads.during(draft.record, read)));
  }

  /** It takes the rights to read the source and to create a thread. */
  async copy(principal: Principal, source: string, thread_id: string, inTurn: InTurn): Promise<void> {
    const read = () => this.#open(principal, { type: "history", thread_id: source });
    const original = await read();
    const { graph, title, metadata: given } = original.record;
    const metadata = await this.#access.permitCreate(principal, thread_id, given);
    const apply = async (draft: Draft) => {
      await handle(draft, { type: "create", thread_id, graph, title, metadata }, principal, undefined);
      await permitMetadata(this.#hooks, draft, principal.claims);
      await copyInto(draft, original, read);
    };
    const copy = () => this.#runner.committer.change(thread_id, apply);
    return inTurn(thread_id, (charge) => charging(original, charge, this.#loads.during(original.record, copy)));
  }

  /** Reads a thread's documents for a caller who may read the thread. */
  async query<Value>(
    principal: Principal,
    thread: string,
    inTurn: InTurn,
    read: (draft: Draft) => Promise<Value>,
  ): Promise<Value> {
    const draft = await this.#open(principal, { type: "subscribe", thread_id: thread });
    return inTurn(draft, (charge) => charging(draft, charge, read(draft)));
  }

  /** Counts so many more bytes of a principal's long-term memory in `stored_bytes`, or rejects with `limit`. */
  admitMemory(owner: string, bytes: number): Promise<void> {
    return this.#runner.committer.quotas.admitMemory(owner, bytes);
  }

  /** It takes the right to send the thread a message, which is checked before `readFile` is called. */
  async upload(
    principal: Principal,
    thread_id: string,
    { media_type, name }: Pick<Attachment, "media_type" | "name">,
    readFile: () => Promise<Buffer>,
  ): Promise<Attachment> {
    const { committer } = this.#runner;
    const permitted = await this.#changes.permission(
      principal,
      { type: "enqueue", thread_id, input: { messages: [] } },
      thread_id,
    );
    await permitted(await committer.read(thread_id));
    const prepared = await prepare(await readFile(), media_type, name);
    return committer.change(thread_id, async (draft) => {
      await permitted(draft);
      draft.asker = principal;
      return upload(draft, prepared);
    });
  }

  async download(
    principal: Principal,
    thread: string,
    id: string,
  ): Promise<{ attachment: Attachment; base64: Iterable<Piece> }> {
    const stored = await findAttachment(await this.#open(principal, { type: "subscribe", thread_id: thread }), id);
    return { attachment: stored, base64: piecesOfAttachment(stored, readerOf(this.#pod.store, thread)) };
  }

  /** A text that was made of what a caller has read, with its files in place of their stand-ins. */
  withFiles(text: string): AsyncIterable<Piece> {
    return piecesOfText(text, (thread) => readerOf(this.#pod.store, thread));
  }

  /** How a run that is neither active nor queued ended. */
  async ending(principal: Principal, thread: string, run: string): Promise<{ status: Ending }> {
    return { status: await endingOf(await this.#open(principal, { type: "subscribe", thread_id: thread }), run) };
  }

  /** `principal` is asked each time that access is checked, as a connection can renew its token. */
  async subscribe(
    principal: () => Principal,
    params: Params<"subscribe">,
    sink: Sink,
    ended: () => void,
    inTurn: InTurn,
    seen?: Seen,
  ): Promise<Subscription> {
    const permit = () => this.#open(principal(), { ...params, type: "subscribe" }, seen);
    await permit();
    return Subscription.open(this.#pod, this.#watches, params, {
      sink,
      permit,
      ended,
      inTurn,
      snapshots: this.#snapshots,
    });
  }

  async subscribeList(
    principal: () => Principal,
    sink: Sink,
    ended: () => void,
    { group, owner }: ListScope = {},
  ): Promise<ListSubscription> {
    const permitList = () => this.#access.permitList(principal(), { group, owner });
    const permit = async () => (await permitList()).visible;
    const scope = (group ?? owner) ? { group, owner } : undefined;
    return this.#lists.subscribe((await permitList()).scope, { sink, scope, permit, ended });
  }

  /** The caller's own schedules, in all threads. */
  schedules(principal: Principal, inTurn: InTurn = (_, read) => read(() => {})): Promise<ScheduleDetails[]> {
    return inTurn(Symbol(), (charge) => schedulesOf(this.#holdings, principal, charge));
  }

  /** A principal's threads, files, schedules and usage. It asks no permission, so the caller must have checked that. */
  exportUser(principal: string): AsyncIterable<ExportItem> {
    return exportUser(this.#holdings, principal);
  }

  /** Erases the same. It asks no permission either. */
  eraseUser(principal: string): Promise<Erased> {
    return eraseUser(this.#holdings, principal);
  }

  /** For the operator alone, as it asks no permission and names the owner. */
  import(thread: string, imported: ImportedThread): Promise<ImportOutcome> {
    return this.#runner.committer.change(thread, (draft) => importThread(draft, imported));
  }

  /** Hands this pod's runs over. Commands and subscriptions go on working. */
  drain(ms: number): Promise<void> {
    return this.#runner.drain(ms);
  }

  async close(): Promise<void> {
    this.#watches.close();
    this.#lists.close();
    await this.#runner.senders.close();
    await this.#background.close();
  }

  async #open(principal: Principal, asked: Asked, seen: Seen = {}): Promise<Draft> {
    const draft = await this.#runner.committer.read(asked.thread_id);
    seen.graph = draft.live?.graph;
    await this.#access.permit(principal, asked, draft.record);
    return draft;
  }
}

/** Charges for what the draft has read, as a small result or a refusal may have taken a large read. */
function charging<Result>(draft: Draft, charge: Charge, work: Promise<Result>): Promise<Result> {
  return work.finally(() => charge(draft.readBytes));
}
