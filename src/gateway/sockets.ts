import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { WebSocketServer, type ServerOptions } from "ws";
import { closeCodes } from "../protocol/errors.ts";
import { Connection } from "./connection.ts";
import type { Services } from "./services.ts";

const SUBPROTOCOL = "threadwire.v1";
const PING_MS = 20_000;
const CLOSE_TIMEOUT_MS = 2000;
/** At shutdown, sockets close in at most this many waves, so that their clients do not all come back at once. */
const WAVES = 20;
const WAVE_MS = 100;
const SMALLEST_WAVE = 50;

/** All of a gateway's WebSockets. */
export class Sockets {
  readonly #services: Services;
  readonly #server: WebSocketServer;
  readonly #connections = new Set<Connection>();
  readonly #pinger: NodeJS.Timeout;
  readonly #forget = (connection: Connection) => void this.#connections.delete(connection);

  constructor(services: Services) {
    this.#services = services;
    this.#server = new WebSocketServer({
      noServer: true,
      clientTracking: false,
      maxPayload: services.options.limits.frame_bytes,
      closeTimeout: CLOSE_TIMEOUT_MS,
      handleProtocols: (offered) => offered.has(SUBPROTOCOL) && SUBPROTOCOL,
    } as ServerOptions);
    this.#pinger = setInterval(() => this.#connections.forEach((connection) => connection.ping()), PING_MS);
  }

  accept(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    this.#server.handleUpgrade(request, socket, head, (ws) => {
      this.#connections.add(new Connection(this.#services, ws, socket, this.#forget));
    });
  }

  async close(): Promise<void> {
    clearInterval(this.#pinger);
    this.#server.close();
    const waiting = [...this.#connections];
    const wave = Math.max(SMALLEST_WAVE, Math.ceil(waiting.length / WAVES));
    while (this.#connections.size > 0) {
      for (const connection of waiting.splice(0, wave))
        connection.close(closeCodes.goingAway, "The pod is going away.");
      await sleep(waiting.length > 0 ? WAVE_MS : 5);
    }
  }
}
