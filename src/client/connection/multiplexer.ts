import type { Command, CommandType, Params, Result } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { ListFrame } from "../../protocol/list.ts";
import type { Fields } from "../../protocol/view.ts";
import type { ClientOptions } from "../options.ts";
import { Connection } from "./connection.ts";
import type { LogFrame } from "./frames.ts";
import { closedError, Outbox } from "./outbox.ts";
import { Pending, type Change } from "./pending.ts";

/** What the multiplexer tells the cursor of each log that is being followed. */
export interface Receiver {
  receive(frame: LogFrame): void;
  lost(): void;
  /** Asks for the log again, if it was refused. */
  revive(): void;
  end(error: ProtocolError): void;
}

type ListListener = (change: ListFrame) => void;

const READS: CommandType[] = ["ping", "list", "history"];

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
  readonly #lists = new Set<ListListener>();

  constructor(options: ClientOptions) {
    this.options = options;
    this.connection = new Connection(options, {
      opened: () => {
        this.pending.opened(this.connection.state.info!.principal);
        this.outbox.opened();
        for (const receiver of this.receivers.values()) receiver.revive();
        if (this.#lists.size > 0) this.#subscribeList();
      },
      frame: (frame) => {
        if (frame.is === "reply") this.outbox.replied(frame.reply);
        else if (frame.is === "list") for (const listener of this.#lists) listener(frame.change);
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
  async request<Type extends CommandType>(type: Type, params: Params<Type>, pressed = false): Promise<Result<Type>> {
    // The gateway names any other unknown field, but would take this one for the command's own id.
    if ("id" in params) throw new ProtocolError("bad_request", `The command ${type} has no field "id".`);
    const reads = READS.includes(type);
    const { key: given } = params as { key?: string };
    // A copy, as a resend must have the same content.
    const command = JSON.parse(
      JSON.stringify({ ...params, key: given ?? (reads ? undefined : newKey()), type }),
    ) as Change;
    const result = await (reads
      ? new Promise<Fields>((done, failed) =>
          this.outbox.post(command.thread_id ?? "", { command: () => command, done, failed }),
        )
      : (pressed && !given && this.pending.repeated(command)) || this.pending.post(command, pressed));
    if (type === "create") this.receivers.get(logKey(String(result.thread_id)))?.revive();
    return result as Result<Type>;
  }

  /** All lists share one subscription. A listener gets `relist` whenever it has to read its list, also at first. */
  followList(listener: ListListener, wanted: boolean): void {
    const lists = this.#lists;
    if (wanted === lists.has(listener)) return;
    if (wanted) lists.add(listener);
    else lists.delete(listener);
    const open = this.connection.state.status === "open";
    if (open && lists.size === 0) this.#post("unsubscribe_list");
    else if (open && wanted && lists.size === 1) this.#subscribeList();
    else if (wanted) listener({ type: "relist" });
  }

  close(): void {
    this.connection.leave("closed");
    this.outbox.failAll(closedError());
    this.pending.close(closedError());
    for (const receiver of this.receivers.values()) receiver.end(closedError());
  }

  /** The lists are read behind it in the same lane, so no change falls between the two, and they report any refusal. */
  #subscribeList(): void {
    this.#post("subscribe_list");
    for (const listener of this.#lists) listener({ type: "relist" });
  }

  #post(type: "subscribe_list" | "unsubscribe_list"): void {
    this.outbox.post("", { command: () => ({ type }) as Command, done() {}, failed() {} });
  }
}
