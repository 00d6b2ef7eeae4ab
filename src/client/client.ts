import type { CommandType, Params, Result } from "../protocol/commands.ts";
import type { Fields } from "../protocol/view.ts";
import type { ConnectionState } from "./connection/connection.ts";
import type { PendingCommand } from "./connection/pending.ts";
import { Instances } from "./instances.ts";
import type { ClientOptions } from "./options.ts";
import type { Store } from "./store.ts";
import { ThreadList, type ThreadFilter } from "./threads/thread-list.ts";
import { Thread } from "./threads/thread.ts";
import { Multiplexer } from "./connection/multiplexer.ts";
import { UsageReport } from "./usage.ts";

const COMMANDS = [
  "ping",
  "create",
  "list",
  "update",
  "delete",
  "enqueue",
  "edit",
  "steer",
  "dequeue",
  "clear",
  "cancel",
  "resume",
  "fork",
  "switch",
  "set_state",
  "schedule",
  "unschedule",
  "history",
  "usage",
] as const satisfies CommandType[];

/**
 * A method for each command. Each waits through any outage for its reply, and rejects with a `ProtocolError` if the
 * gateway refuses it.
 */
type Commands = {
  [Type in (typeof COMMANDS)[number]]: Type extends "ping" | "list" | "usage"
    ? (params?: Params<Type>) => Promise<Result<Type>>
    : (params: Params<Type>) => Promise<Result<Type>>;
};

export interface Client extends Commands {
  /** The state of the connection to the gateway. Losing it stops no run. */
  readonly connection: Store<ConnectionState>;
  /** The changes that wait for the gateway, oldest first, and refused ones whose text would be missed. */
  readonly pending: Store<{ commands: PendingCommand[] }>;
  /**
   * Gives up a pending command. Returns false if this tab or another may have sent it, so that it can still take
   * effect.
   */
  withdraw(key: string): boolean;
  /**
   * A thread's store and commands, and the same object each time for the same id. `Values` is the type of the graph's
   * state.
   */
  thread<Values = Fields>(id: string): Thread<Values>;
  /** A live list of threads, and the same object each time for the same filter. */
  threads(filter?: ThreadFilter): ThreadList;
  /** What the command `usage` gives, as a store that follows the principal's runs. */
  usageReport(params?: Params<"usage">): UsageReport;
  /** Connects now. It is needed only after `disconnect`, or to try again after "unauthorized". */
  connect(): void;
  /** Closes the connection until `connect`. Runs go on, and commands wait. */
  disconnect(): void;
  /** Closes the client for good. Runs go on, and commands that have no reply yet reject. */
  close(): void;
}

/**
 * Makes a client of one gateway, for one principal. Nothing connects before the first command or subscription, so this
 * is safe to call while a server renders.
 */
export function createClient(options: ClientOptions = {}): Client {
  const multiplexer = new Multiplexer(options);
  const threads = new Instances<Thread>();
  const lists = new Instances<ThreadList>();
  const reports = new Instances<UsageReport>();
  const commands = COMMANDS.map((type) => [type, (params = {}) => multiplexer.request(type, params)]);
  return {
    ...(Object.fromEntries(commands) as Commands),
    connection: multiplexer.connection,
    pending: multiplexer.pending,
    withdraw: (key) => multiplexer.pending.withdraw(key),
    thread: <Values>(id: string) => threads.get(id, () => new Thread(multiplexer, id)) as unknown as Thread<Values>,
    threads: ({ archived = false, metadata, query, limit, group, owner } = {}) => {
      const filter = { archived, metadata, query, limit, group, owner };
      return lists.get(JSON.stringify(filter), () => new ThreadList(multiplexer, filter));
    },
    usageReport: (params = {}) => reports.get(JSON.stringify(params), () => new UsageReport(multiplexer, params)),
    connect: () => multiplexer.connection.connect(),
    disconnect: () => multiplexer.connection.leave("disconnected"),
    close: () => multiplexer.close(),
  };
}
