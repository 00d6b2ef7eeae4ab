import type { Params } from "../../protocol/commands.ts";
import type { Fields, Message, MessageOf, RunView, Schedule } from "../../protocol/view.ts";
import type { ConnectionState } from "../connection/connection.ts";
import type { PendingCommand } from "../connection/pending.ts";
import type { DebugState } from "../threads/debug-log.ts";
import type { Submission } from "../threads/submissions.ts";
import type { ThreadFilter, ThreadListState } from "../threads/thread-list.ts";
import {
  outcomeOf,
  pendingApprovals,
  type Outcome,
  type Thread,
  type ThreadState,
  type View,
} from "../threads/thread.ts";
import type { UsageState } from "../usage.ts";
import { useStore } from "./frames.ts";
import { useClient } from "./provider.ts";

/** The state of the connection to the gateway. */
export function useConnection(): ConnectionState {
  return useStore(useClient().connection, (state) => state);
}

/** A list of threads that the gateway keeps up to date. Without a filter, they are the caller's own. */
export function useThreads(filter?: ThreadFilter): ThreadListState & { loadMore: () => Promise<void> } {
  const list = useClient().threads(filter);
  return { ...useStore(list, (state) => state), loadMore: () => list.loadMore() };
}

/** The tokens used by day and model, and the budget, if there is one. The default is the caller's current UTC month. */
export function useUsage(params?: Params<"usage">): UsageState & { refresh: () => Promise<void> } {
  const report = useClient().usageReport(params);
  return { ...useStore(report, (state) => state), refresh: report.refresh };
}

/** Any part of a thread's state. The component redraws when that part has changed, compared one level deep. */
export function useThreadState<Part, Values = Fields>(id: string, select: (state: ThreadState<Values>) => Part): Part {
  return useStore(useClient().thread<Values>(id), select);
}

export interface ThreadControls<Values> extends Pick<ThreadState, "status" | "error"> {
  /** For commands: `send`, `stop`, `fork` and the rest. */
  thread: Thread<Values>;
  /** The active run, or else the last. */
  run: RunView | null;
  /** How the latest run ended, counting a regenerate that showed nothing. It is null while a run is active. */
  outcome: Outcome | null;
  /** Whether a run is active or queued. */
  busy: boolean;
  title: string | null;
  has_earlier: boolean;
}

/** A thread's commands and its overall state. A token does not redraw a component that uses this. */
export function useThread<Values = Fields>(id: string): ThreadControls<Values> {
  const thread = useClient().thread<Values>(id);
  return useStore(thread, ({ status, error, view }) => ({
    thread,
    status,
    error,
    outcome: outcomeOf(view),
    run: view?.run ?? null,
    busy: view !== null && (view.status !== "idle" || view.queue.length > 0),
    title: view?.title ?? null,
    has_earlier: view?.has_earlier ?? false,
  }));
}

/** The ids of the loaded messages. With `useMessage` in each row, a token redraws only its own message. */
export function useMessageIds(id: string): string[] {
  return useThreadState(id, ({ view }) => view?.messages.map((message) => message.id) ?? []);
}

/**
 * The ids of the messages inside a tool call or, without `parentId`, at the top. A message whose parent is on an
 * earlier page is left out until the thread has loaded that page, which it does by itself.
 */
export function useChildIds(id: string, parentId?: string): string[] {
  return useThreadState(id, ({ view }) => (view && indexOf(view).children.get(parentId)) ?? []);
}

/** One message. The component redraws only when this message changes. */
export function useMessage(id: string, messageId: string): Message | undefined {
  return useThreadState(id, ({ view }) => (view ? indexOf(view).byId.get(messageId) : undefined));
}

/** All the loaded messages at once, so the component redraws in each frame that brings a token. */
export function useMessages(id: string): Message[] {
  return useThreadState(id, ({ view }) => view?.messages ?? []);
}

/** The runs that wait behind the active one, in order. */
export function useQueue(id: string): View["queue"] {
  return useThreadState(id, ({ view }) => view?.queue ?? []);
}

/** The runs that will start later, soonest first. */
export function useSchedules(id: string): Schedule[] {
  return useThreadState(id, ({ view }) => view?.schedules ?? []);
}

/** The messages that this client has sent to the thread, until their runs end. */
export function useSubmissions(id: string): Submission[] {
  return useThreadState(id, ({ submissions }) => submissions);
}

/** The commands that wait or were refused, of one thread or of all. */
export function usePending(id?: string): PendingCommand[] {
  return useStore(useClient().pending, ({ commands }) =>
    commands.filter(({ command }) => id === undefined || command.thread_id === id),
  );
}

/** The approvals that wait for an answer. */
export function useApprovals(id: string): MessageOf<"approval">[] {
  return useThreadState(id, ({ view }) => pendingApprovals(view));
}

/** The fields of the graph's state that the gateway shows. */
export function useValues<Values = Fields>(id: string): Partial<Values> {
  return useThreadState<Partial<Values>, Values>(id, ({ view }) => view?.values ?? {});
}

/** The latest events of the thread's debug log, where the graph records one. */
export function useDebugLog(id: string): DebugState {
  return useStore(useClient().thread(id).debug, (state) => state);
}

interface Index {
  byId: Map<string, Message>;
  children: Map<string | undefined, string[]>;
}

const indexes = new WeakMap<Message[], Index>();

/** Every row looks for its message in every frame, which must not cost the square of their number. */
function indexOf({ messages, has_earlier }: View): Index {
  const known = indexes.get(messages);
  if (known) return known;
  const index: Index = { byId: new Map(messages.map((message) => [message.id, message])), children: new Map() };
  for (const { id, parent_id } of messages) {
    const parent = has_earlier ? parent_id : index.byId.get(parent_id ?? "")?.id;
    if (!index.children.get(parent)?.push(id)) index.children.set(parent, [id]);
  }
  indexes.set(messages, index);
  return index;
}
