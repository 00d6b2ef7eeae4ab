import type { Graphs } from "../../graphs/port.ts";
import type { Pod } from "../pod.ts";
import type { CommandType } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { ListScope } from "../../protocol/list.ts";
import type { Fields } from "../../protocol/view.ts";
import { hookedThread, type Budget, type HookedThread, type Hooks, type User } from "../hooks.ts";
import { noSuchThread } from "../state/draft.ts";
import { askHandler, HandlerRefusal, matchesFilter, type ThreadAction } from "./langgraph-auth.ts";
import { groupNamedBy, scopeOf, type Scope } from "./scope.ts";
import type { Descent, ThreadRecord } from "../state/record.ts";

/** The permission to export and erase any user, and to read any user's usage. */
export const ADMIN = "threadwire:admin";

export interface Principal {
  id: string;
  /** All that authentication said of the caller. It is for the application's hooks, and never stored. */
  claims?: User | undefined;
  /** What graphs read as `langgraph_auth_user`. It is stored with each run. Both are undefined without auth. */
  user?: User | undefined;
  expiresAt?: number | undefined;
  /** It is a command of the operator's, such as an import, and may set any graph's state. No client is one. */
  operator?: true;
  /** Those headers of its request that graphs may read. They are stored with a run until it ends. */
  headers?: Fields | undefined;
  /** The request comes from the author's own code, a graph or a custom route, so a closed graph takes any input from it. */
  authored?: true;
  /** It is a run that has fewer permissions than its user, as it repeats another's input. What it starts gets no more. */
  borrowed?: true | undefined;
  /** The request comes from a run of this graph, so the runs that it starts descend from that run. */
  run?: Descent & { graph: string };
  /** What the option `budget` has just said of it. Only a command that starts or resumes a run has this, and a run that calls its gateway. */
  budget?: Budget | undefined;
}

/** Whether a principal may see a thread in a list. */
export type Visible = (thread: HookedThread) => Promise<boolean>;

export interface ListAsked extends ListScope {
  metadata?: Fields | undefined;
  /** For a dialect: list the group that the filter of the `Auth` object's handler names, if it names one. */
  by_filter?: true | undefined;
}

type OnThread = Exclude<CommandType, "hello" | "ping" | "unsubscribe" | "create" | "list" | "usage" | `${string}_list`>;

/** What each command needs, and what LangGraph calls that. A new command does not compile until it is here. */
const NEEDS: Record<OnThread, ["read" | "write", ThreadAction]> = {
  subscribe: ["read", "read"],
  history: ["read", "read"],
  update: ["write", "update"],
  delete: ["write", "delete"],
  enqueue: ["write", "create_run"],
  edit: ["write", "create_run"],
  steer: ["write", "create_run"],
  resume: ["write", "create_run"],
  fork: ["write", "create_run"],
  set_state: ["write", "update"],
  dequeue: ["write", "update"],
  clear: ["write", "update"],
  cancel: ["write", "update"],
  switch: ["write", "update"],
  schedule: ["write", "create_run"],
  unschedule: ["write", "update"],
};

export interface Asked {
  type: OnThread;
  thread_id: string;
  view?: string | undefined;
  metadata?: Fields | undefined;
  config?: { metadata?: Fields | undefined } | undefined;
  input?: Fields | undefined;
  values?: Fields | undefined;
  on_busy?: string | undefined;
}

/** What a decision needs to know of a thread. */
export type Guarded = Pick<ThreadRecord, "graph" | "owner" | "metadata"> &
  Partial<Pick<ThreadRecord, "active" | "hidden">>;

/** The one place that decides who may do what. */
export class Access {
  readonly #hooks: Hooks;
  readonly #graphs: Graphs;
  readonly #listBy: readonly string[];

  constructor(hooks: Hooks, { graphs, settings }: Pod) {
    this.#listBy = settings.listBy;
    this.#hooks = hooks;
    this.#graphs = graphs;
  }

  /** Whether the principal has the permission that the graph's `open` rule names, if it names one. */
  mayUse({ claims, operator }: Principal, graph: string): boolean {
    const permission = this.#graphs.find(graph)?.permission;
    return permission === undefined || operator === true || claims?.permissions.includes(permission) === true;
  }

  /** Throws unless the principal may give a thread this graph. */
  permitGraph(principal: Principal, graph: string | undefined): void {
    if (graph === undefined || this.mayUse(principal, graph)) return;
    const { permission } = this.#graphs.find(graph)!;
    throw new ProtocolError("forbidden", `The graph "${graph}" needs the permission "${permission}".`);
  }

  /** Whether decisions involve the application's code, and so can be slow and can change at any time. */
  get hooked(): boolean {
    return this.#hooks.authorize !== undefined || this.#hooks.langgraphAuth !== undefined;
  }

  /**
   * Rejects unless the principal may do this; to one who may not even read the thread, it does not exist.
   * Resolves with the metadata to store, for a command that has some for the thread or for its run.
   */
  async permit(principal: Principal, asked: Asked, record: Guarded): Promise<Fields | undefined> {
    const decision = await this.#decide(principal, asked, record).catch(asRefusal);
    if (decision && !(decision instanceof HandlerRefusal)) return decision.metadata;
    const { thread_id, type, view } = asked;
    const onlyReads = NEEDS[type][0] === "read" && view !== "debug";
    const mayRead = !onlyReads && (await this.mayRead(principal, thread_id, record));
    // A handler's own words would tell a stranger that the thread exists.
    if (decision && (mayRead || record.owner === principal.id)) throw decision;
    if (!mayRead) throw noSuchThread(thread_id);
    const what = view === "debug" ? "see its debug view" : `send it ${type}`;
    throw new ProtocolError("forbidden", `You may read thread ${thread_id}, but not ${what}.`);
  }

  async mayRead(principal: Principal, thread_id: string, thread: Guarded): Promise<boolean> {
    const decision = await this.#decide(principal, { type: "subscribe", thread_id }, thread).catch(asRefusal);
    return decision !== undefined && !(decision instanceof HandlerRefusal);
  }

  /** Resolves with the new thread's metadata. */
  async permitCreate(principal: Principal, thread_id: string, given: Fields = {}): Promise<Fields> {
    const value = { thread_id, metadata: structuredClone(given), if_exists: "raise" };
    if ((await this.#ask(principal, "create", value)) === false)
      throw new ProtocolError("forbidden", "You may not create threads.");
    return value.metadata;
  }

  /** Resolves with the threads that the principal has asked for, and the test of which of them it may see. */
  async permitList(principal: Principal, asked: ListAsked): Promise<{ scope: Scope; visible: Visible }> {
    const ruling = await this.#ask(principal, "search", { metadata: structuredClone(asked.metadata ?? {}) });
    if (ruling === false) throw new ProtocolError("forbidden", "You may not list threads.");
    const { owner = principal.id, group = asked.by_filter && groupNamedBy(ruling, this.#listBy) } = asked;
    const scope = scopeOf({ group, owner: asked.owner }, principal.id, this.#listBy);
    const own = !group && owner === principal.id;
    const visible: Visible = async (thread) =>
      scope.has(thread) &&
      this.mayUse(principal, thread.graph) &&
      (!ruling || matchesFilter(thread.metadata, ruling)) &&
      (own || this.mayRead(principal, thread.thread_id, thread));
    return { scope, visible };
  }

  async #decide(principal: Principal, asked: Asked, record: Guarded): Promise<{ metadata?: Fields } | undefined> {
    const { type, thread_id } = asked;
    const { graph, owner, metadata } = record;
    const owns = owner === principal.id;
    if (!this.mayUse(principal, graph)) return undefined;
    const given = asked.metadata ?? asked.config?.metadata;
    // A hidden thread is nothing but its owner's schedule. Each firing is checked on the thread that it makes.
    if (record.hidden) return owns && type.endsWith("schedule") ? { metadata: given } : undefined;
    if (!principal.claims) return owns ? { metadata: given } : undefined;

    const open = this.#graphs.find(graph)?.open === true;
    // Otherwise input that the application refuses in a run could be put into the state, for the next run to act on.
    if (type === "set_state" && !open) {
      const asInput = { type: "enqueue", thread_id, input: asked.values } as const;
      if (!(await this.#decide(principal, asInput, record))) return undefined;
      // A waiting approval is not asked again, so whoever may not answer it must not change what it is about.
      const waits = record.active?.state.is === "paused";
      if (waits && !(await this.#decide(principal, { type: "resume", thread_id }, record))) return undefined;
    }

    const [need, event] = NEEDS[type];
    const action = asked.view === "debug" ? "debug" : need;
    const run = event === "create_run" && {
      assistant_id: graph,
      multitask_strategy: asked.on_busy,
      kwargs: { input: asked.input },
    };
    const value = { thread_id, metadata: structuredClone(given ?? {}), ...run };
    const ruling = await this.#ask(principal, event, value);
    if (ruling === false) return undefined;
    const shown = action !== "debug" || open;
    const byDefault = shown && (ruling ? matchesFilter(metadata, ruling) : owns);
    const said = await this.#hooks.authorize?.({
      user: principal.claims,
      action,
      command: type,
      thread: hookedThread(thread_id, record),
    });
    if (said === undefined ? !byDefault : said !== true) return undefined;
    // New metadata replaces the old, but must not take away what the filter goes by.
    const pinned = Object.entries(metadata).filter(([key]) => ruling && key in ruling);
    return { metadata: given && { ...value.metadata, ...Object.fromEntries(pinned) } };
  }

  async #ask({ claims }: Principal, action: ThreadAction, value: Fields) {
    const { langgraphAuth } = this.#hooks;
    return claims && langgraphAuth && askHandler(langgraphAuth, "threads", action, value, claims);
  }
}

function asRefusal(error: unknown): HandlerRefusal {
  if (error instanceof HandlerRefusal) return error;
  throw error;
}

/** The principal as the application's hooks see it. Without auth, that is the user "anonymous". */
export function userOf({ id, claims }: Principal): User {
  return claims ?? { identity: id, permissions: [] };
}
