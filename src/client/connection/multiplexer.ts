import type { Command, CommandType, Params, Result } from "../../protocol/commands.ts";
import { Connection } from "./connection.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { LogFrame } from "./frames.ts";
import type { ClientOptions } from "../options.ts";
import { closedError, Outbox } from "./outbox.ts";

/** What the multiplexer tells the cursor of each log that is being followed. */
export interface Receiver {
  receive(frame: LogFrame): void;
  lost(): void;
  /** Asks for the log again, if it was refused. */
  revive(): void;
  end(error: ProtocolError): void;
}

const READS: CommandType[] = ["ping", "list", "history"];

export function newKey(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("");
}

export function logKey(thread: string, log = "user"): string {
  return `${log} ${thread}`;
}

/** What a client's stores share: one connection, with commands going out and frames coming in. */
export class Multiplexer {
  readonly connection: Connection;
  readonly outbox: Outbox;
  readonly receivers = new Map<string, Receiver>();
  /** Each is called when a thread may have changed in a way that a list shows. */
  readonly lists = new Set<() => void>();

  constructor(options: ClientOptions) {
    this.connection = new Connection(options, {
      opened: () => {
        this.outbox.opened();
        for (const receiver of this.receivers.values()) receiver.revive();
        this.changed();
      },
      frame: (frame) => {
        if (frame.is === "reply") this.outbox.replied(frame.reply);
        else this.receivers.get(logKey(frame.thread_id, frame.log))?.receive(frame);
      },
      lost: () => {
        this.outbox.lost();
        for (const receiver of this.receivers.values()) receiver.lost();
      },
      refused: (error) => this.outbox.failAll(error),
    });
    this.outbox = new Outbox(this.connection);
  }

  /** A change gets a key, so that it happens once however often it has to be sent. */
  request<Type extends CommandType>(type: Type, params: Params<Type>): Promise<Result<Type>> {
    return new Promise((resolve, reject) => {
      // The gateway names any other unknown field, but would take this one for the command's own id.
      if ("id" in params) throw new ProtocolError("bad_request", `The command ${type} has no field "id".`);
      const changes = !READS.includes(type);
      const { thread_id = "", key = changes ? newKey() : undefined } = params as { thread_id?: string; key?: string };
      // A copy, as a resend must have the same content.
      const command = JSON.parse(JSON.stringify({ ...params, key, type })) as Command;
      this.outbox.post(thread_id, {
        command: () => command,
        done: (result) => {
          resolve(result as Result<Type>);
          if (type === "create") this.receivers.get(logKey(String(result.thread_id)))?.revive();
          if (changes) this.changed();
        },
        failed: reject,
      });
    });
  }

  changed(): void {
    for (const list of this.lists) list();
  }

  close(): void {
    this.connection.leave("closed");
    this.outbox.failAll(closedError());
    for (const receiver of this.receivers.values()) receiver.end(closedError());
  }
}
