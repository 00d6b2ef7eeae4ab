import type { CommandType } from "../protocol/commands.ts";
import type { Fields, Message } from "../protocol/view.ts";

/** Who is calling, as authentication has described them. */
export type User = Fields & { identity: string; permissions: string[] };

/** A thread, as the application's hooks are told of it. */
export interface HookedThread {
  thread_id: string;
  graph: string;
  owner: string;
  metadata: Fields;
}

type Answer<Value> = Value | Promise<Value>;

/** `true` allows and `false` refuses. Otherwise a thread is its creator's alone, and only an open graph has a debug view. */
export type Authorize = (asked: {
  user: User;
  action: "read" | "write" | "debug";
  /** Reading a view over HTTP counts as "subscribe", and so does seeing a thread in a group's or another owner's list. */
  command: CommandType;
  thread: HookedThread;
}) => Answer<boolean | undefined>;

/**
 * Decides on the metadata of a new thread, and on each change of it. `true` allows and `false` refuses. With no answer,
 * any metadata is allowed, except that a field of `listBy` needs a handler of the `Auth` object to vouch for it.
 */
export type AuthorizeMetadata = (asked: {
  user: User;
  /** It is empty for a thread that a LangGraph client has created and not yet run. */
  graph: string;
  thread_id: string;
  /** The whole of the metadata, as it would be stored. */
  metadata: Fields;
  /** What the thread has now. It is undefined for a new thread. */
  previous: Fields | undefined;
}) => Answer<boolean | undefined>;

/** How many tokens a user may use in each UTC day or month. */
export interface Budget {
  tokens: number;
  period: "day" | "month";
}

/** Gives a user's budget, or nothing for no limit. It is asked at each command that starts or resumes a run. */
export type BudgetHook = (user: User) => Answer<Budget | undefined | null>;

/**
 * Gives the secrets that a run needs, as an object of JSON. It is called for each attempt, on the pod that makes the attempt, with
 * the user as stored with the run. The graph finds the result in `configurable.credentials`.
 */
export type CredentialsHook = (asked: {
  user: User;
  thread: HookedThread;
  graph: string;
}) => Answer<object | undefined | null>;

/** Gives a title for a thread that has none, after its first completed turn. Nothing waits for it. */
export type TitleHook = (asked: { thread: HookedThread; messages: Message[] }) => Answer<string | undefined | null>;

/** Gives the user of a schedule as they are now, before each firing. Giving nothing ends the schedule. */
export type RefreshUser = (user: User) => Answer<User | undefined | null>;

/** The handlers of an `Auth` object of `@langchain/langgraph-sdk/auth`. */
export interface LangGraphAuth {
  authenticate?: (request: Request) => unknown;
  callbacks?: Record<string, (asked: Fields) => unknown>;
}

/** The application's own code that sessions call. */
export interface Hooks {
  authorize?: Authorize | undefined;
  authorizeMetadata?: AuthorizeMetadata | undefined;
  langgraphAuth?: LangGraphAuth | undefined;
  budget?: BudgetHook | undefined;
  credentials?: CredentialsHook | undefined;
  title?: TitleHook | undefined;
  refreshUser?: RefreshUser | undefined;
  /** The fields of a user, beside its identity and permissions, that may be stored. */
  userFields?: readonly string[];
}

export function hookedThread(
  thread_id: string,
  { graph, owner, metadata }: Omit<HookedThread, "thread_id">,
): HookedThread {
  return { thread_id, graph, owner, metadata };
}
