import type { Duplex } from "node:stream";
import type { RawData, WebSocket } from "ws";
import type { Command, Result } from "../protocol/commands.ts";
import { ProtocolError } from "../protocol/errors.ts";
import type { Reply } from "../protocol/frames.ts";
import { parseCommand } from "../protocol/parse.ts";
import { Delivery } from "../sessions/sink.ts";
import { Turns } from "../sessions/turns.ts";
import { Channel } from "./channel.ts";
import { readFrame } from "./frames.ts";
import { Outlet, webSocketBytes } from "./outlet.ts";
import { failure, refusalFor, success } from "./replies.ts";
import type { Services } from "./services.ts";

/** One WebSocket: frames in, replies and events out. */
export class Connection {
  readonly #services: Services;
  readonly #ws: WebSocket;
  readonly #channel: Channel;
  readonly #outlet: Outlet;
  #turns: Turns | undefined;
  #unansweredPings = 0;

  /** `ws` compresses nothing here and so queues nothing, which lets the outlet write whole frames to its socket. */
  constructor(services: Services, ws: WebSocket, socket: Duplex, closed: (connection: Connection) => void) {
    this.#services = services;
    this.#ws = ws;
    this.#channel = new Channel(services);
    this.#outlet = new Outlet(socket, webSocketBytes);
    const connection_id = this.#channel.id;
    services.log.debug({ connection_id }, "connection opened");
    ws.on("message", (data, binary) => this.#receive(data, binary));
    ws.on("pong", () => (this.#unansweredPings = 0));
    // ws has already sent the close frame that names the fault.
    ws.on("error", () => this.#outlet.close());
    ws.on("close", (code) => {
      this.#channel.close();
      services.log.debug({ connection_id, code }, "connection closed");
      closed(this);
    });
  }

  ping(): void {
    if (this.#unansweredPings++ >= 2) this.#ws.terminate();
    else this.#ws.ping();
  }

  close(code: number, reason: string): void {
    this.#outlet.close();
    this.#channel.close();
    this.#ws.close(code, reason);
  }

  #receive(data: RawData, binary: boolean): void {
    if (binary) return this.#reply(failure(null, new ProtocolError("bad_request", "Frames must be text, not binary.")));
    const frame = readFrame((data as Buffer).toString(), this.#services.options.limits);
    const refuse = (error: unknown) =>
      this.#reply(failure(frame.id, refusalFor(error, this.#services.log, { connection_id: this.#channel.id })));
    try {
      if ("refusal" in frame) throw frame.refusal;
      const command = parseCommand(frame.fields);
      const work = () => this.#execute(frame.id, command).catch(refuse);
      const thread = "thread_id" in command ? command.thread_id : undefined;
      void (thread === undefined ? work() : (this.#turns ??= new Turns()).take(thread, work));
    } catch (error) {
      refuse(error);
    }
  }

  async #execute(id: Reply["id"], command: Command): Promise<void> {
    switch (command.type) {
      case "hello":
        return this.#reply(success(id, this.#hello()));
      case "ping":
        return this.#reply(success(id, {}));
      case "subscribe": {
        const subscription = await this.#channel.subscribe(command, this.#outlet);
        this.#reply(success(id, { seq: subscription.head }));
        return subscription.start();
      }
      case "unsubscribe":
        this.#channel.unsubscribe(command);
        return this.#reply(success(id, {}));
      default:
        return this.#reply(success(id, await this.#channel.execute(command)));
    }
  }

  #hello(): Result<"hello"> {
    const { graphs, limits } = this.#services.options;
    return {
      connection_id: this.#channel.id,
      principal: this.#channel.principal.id,
      graphs: graphs.map(({ name }) => name),
      limits,
    };
  }

  #reply(reply: Reply): void {
    this.#outlet.send(Delivery.of(reply));
  }
}
