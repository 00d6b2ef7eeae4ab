import type { Command, CommandType, Params, Result } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { listKey, type ListFrame, type ListScope } from "../../protocol/list.ts";
import type { Fields } from "../../protocol/view.ts";
import type { ClientOptions } from "../options.ts";
import { Connection } from "./connection.ts";
import type { LogFrame } from "./frames.ts";
import { closedError, Outbox } from "./outbox.ts";
import { Pending, type Attaching, type Change } from "./pending.ts";

/** What the multiplexer tells the cursor of each log that is being followed. */
export interface Receiver {
  receive(frame: LogFrame): void;
  lost(): void;
  /** Asks for the log again, if it was refused. */
  revive(): void;
  end(error: ProtocolError): void;
}

/** `refusal` says why no changes will come, if the gateway has refused the subscription. */
export type ListListener = (change: ListFrame, refusal?: ProtocolError) => void;

interface ListSubscription {
  scope: ListScope;
  listeners: Set<ListListener>;
  refusal?: ProtocolError;
}

const READS: CommandType[] = ["ping", "list", "history", "usage"];

export function newKey(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("");
}

export function logKey(thread: string, log = "user"): string {
  return `${log} ${thread}`;
}

/** What a client's stores share: one connection, with commands going out and frames coming in. */
export class Multiplexer {
  readonly options: ClientOptions;
  readonly connection: Connection;
  readonly outbox: Outbox;
  readonly pending: Pending;
  readonly receivers = new Map<string, Receiver>();
  readonly #lists = new Map<string, ListSubscription>();

  constructor(options: ClientOptions) {
    this.options = options;
    this.connection = new Connection(options, {
      opened: () => {
        this.pending.opened(this.connection.state.info!.principal);
        this.outbox.opened();
        for (const receiver of this.receivers.values()) receiver.revive();
        for (const list of this.#lists.values()) this.#subscribeList(list);
      },
      frame: (frame) => {
        if (frame.is === "reply") this.outbox.replied(frame.reply);
        else if (frame.is === "list") tell(this.#lists.get(listKey(frame.change.scope)), frame.change);
        else this.receivers.get(logKey(frame.thread_id, frame.log))?.receive(frame);
      },
      lost: () => {
        this.outbox.lost();
        for (const receiver of this.receivers.values()) receiver.lost();
      },
      refused: (error) => this.outbox.failAll(error),
    });
    this.outbox = new Outbox(this.connection);
    this.pending = new Pending(options, this.connection, this.outbox);
  }

  /**
   * A change gets a key, so that it happens once however often it has to be sent. `pressed` is for a user's action:
   * pressing again while it waits adds nothing, and its text is kept if it is refused.
   */
  async request<Type extends CommandType>(
    type: Type,
    params: Params<Type>,
    pressed = false,
    attaching?: Attaching,
  ): Promise<Result<Type>> {
    // The gateway names any other unknown field, but would take this one for the command's own id.
    if ("id" in params) throw new ProtocolError("bad_request", `The command ${type} has no field "id".`);
    const reads = READS.includes(type);
    const { key: given } = params as { key?: string };
    // The command is copied, because a resend must have the same content even if the caller changes its object.
    const command = JSON.parse(
      JSON.stringify({ ...params, key: given ?? (reads ? undefined : newKey()), type }),
    ) as Change;
    const result = await (reads
      ? this.read(command.thread_id ?? "", command)
      : (pressed && !given && !attaching && this.pending.repeated(command)) ||
        this.pending.post(command, pressed, attaching));
    if (type === "create") this.receivers.get(logKey(String(result.thread_id)))?.revive();
    return result as Result<Type>;
  }

  /** Sends a command that changes nothing, once the thread's earlier commands have been answered. */
  read(thread: string, command: Command): Promise<Fields> {
    return new Promise((done, failed) => this.outbox.post(thread, { command: () => command, done, failed }));
  }

  /**
   * All lists of one scope share a subscription. A listener gets `relist` whenever it has to read its list, also at
   * first.
   */
  followList(scope: ListScope, listener: ListListener, wanted: boolean): void {
    const key = listKey(scope);
    const list = this.#lists.get(key) ?? { scope, listeners: new Set() };
    const { listeners } = list;
    if (wanted === listeners.has(listener)) return;
    listeners[wanted ? "add" : "delete"](listener);
    if (listeners.size > 0) this.#lists.set(key, list);
    else this.#lists.delete(key);
    const open = this.connection.state.status === "open";
    if (open && listeners.size === 0) this.read("", { type: "unsubscribe_list", ...scope }).catch(() => {});
    else if (open && wanted && listeners.size === 1) this.#subscribeList(list);
    else if (wanted) listener({ type: "relist" }, list.refusal);
  }

  close(): void {
    this.connection.leave("closed");
    this.outbox.failAll(closedError());
    this.pending.close(closedError());
    for (const receiver of this.receivers.values()) receiver.end(closedError());
  }

  /** The lists are read behind the subscription in the same lane, so no change falls between the two. */
  #subscribeList(list: ListSubscription): void {
    list.refusal = undefined;
    this.read("", { type: "subscribe_list", ...list.scope }).catch((refusal: ProtocolError) => {
      list.refusal = refusal;
      tell(list, { type: "relist" });
    });
    tell(list, { type: "relist" });
  }
}

function tell(list: ListSubscription | undefined, change: ListFrame): void {
  for (const listener of list?.listeners ?? []) listener(change, list!.refusal);
}
