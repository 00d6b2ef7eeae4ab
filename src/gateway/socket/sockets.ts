import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { WebSocketServer, type ServerOptions } from "ws";
import { closeCodes, ProtocolError } from "../../protocol/errors.ts";
import type { Principal } from "../../sessions/access/access.ts";
import { Channel } from "../channel.ts";
import { guard } from "../auth/origin-guard.ts";
import { tokenOf } from "../auth/identity.ts";
import { Socket, type Speaker } from "./socket.ts";
import { answerUpgrade, refuseUpgrade } from "../mount.ts";
import { refusalFor } from "../replies.ts";
import type { Services } from "../services.ts";

const GOING_AWAY = "The pod is going away.";
const SUBPROTOCOL = "threadwire.v1";
const HASTY_MS = 250;
const PING_MS = 20_000;
const CLOSE_TIMEOUT_MS = 2000;
/** At shutdown, sockets close in at most this many waves, so that their clients do not all come back at once. */
const WAVES = 20;
const WAVE_MS = 100;
const SMALLEST_WAVE = 50;

/** What is spoken at one path. */
export interface Endpoint {
  /** Whether credentials may come later, in `hello`. */
  hello: boolean;
  speak(socket: Socket, request: IncomingMessage): Speaker;
}

/** All of a gateway's WebSockets. */
export class Sockets {
  readonly #services: Services;
  readonly #server: WebSocketServer;
  readonly #sockets = new Set<Socket>();
  /** Upgrades whose credentials are being checked, which can take any time. */
  readonly #arriving = new Set<Duplex>();
  readonly #pinger: NodeJS.Timeout;
  readonly #forget = (socket: Socket) => void this.#sockets.delete(socket);
  #open = true;

  constructor(services: Services) {
    this.#services = services;
    this.#server = new WebSocketServer({
      noServer: true,
      clientTracking: false,
      maxPayload: services.options.limits.frame_bytes,
      closeTimeout: CLOSE_TIMEOUT_MS,
      // One frame from each socket in a turn, so that a burst on one does not hold up the others.
      allowSynchronousEvents: false,
      handleProtocols: (offered) => offered.has(SUBPROTOCOL) && SUBPROTOCOL,
    } as ServerOptions);
    this.#pinger = setInterval(() => this.#sockets.forEach((socket) => socket.ping()), PING_MS);
  }

  /** Never rejects. */
  async accept(endpoint: Endpoint, request: IncomingMessage, stream: Duplex, head: Buffer): Promise<void> {
    stream.on("error", destroy);
    this.#arriving.add(stream);
    try {
      if (!this.#open) throw new ProtocolError("unavailable", GOING_AWAY);
      guard(request, this.#services.options);
      const principal = await this.#identify(endpoint, request);
      const channel = new Channel(this.#services, principal);
      channel.allowance.spendCommand();
      // Where the token is still to come, the project's middleware is asked at `hello`, when it can see who is calling.
      const refusal = principal && (await this.#services.app?.refusalOf(request, principal));
      if (!this.#open) return;
      if (refusal) return await answerUpgrade(stream, refusal);
      stream.off("error", destroy);
      this.#server.handleUpgrade(request, stream, head, (ws) => {
        this.#adopt(new Socket(this.#services, channel, ws, stream, this.#forget), endpoint, request);
      });
    } catch (error) {
      // A client that comes straight back would otherwise have its token checked thousands of times a second.
      if (error instanceof ProtocolError && error.code === "rate_limited") await sleep(HASTY_MS);
      if (this.#arriving.has(stream)) this.#refuse(stream, error);
    } finally {
      this.#arriving.delete(stream);
    }
  }

  refuseNew(): void {
    this.#open = false;
    for (const stream of this.#arriving) this.#refuse(stream, new ProtocolError("unavailable", GOING_AWAY));
    this.#arriving.clear();
  }

  async close(): Promise<void> {
    clearInterval(this.#pinger);
    this.#server.close();
    const waiting = [...this.#sockets];
    const wave = Math.max(SMALLEST_WAVE, Math.ceil(waiting.length / WAVES));
    while (this.#sockets.size > 0) {
      for (const socket of waiting.splice(0, wave)) socket.close(closeCodes.goingAway, GOING_AWAY);
      await sleep(waiting.length > 0 ? WAVE_MS : 5);
    }
  }

  #refuse(stream: Duplex, error: unknown): void {
    refuseUpgrade(stream, refusalFor(error, this.#services, {}));
  }

  async #identify({ hello }: Endpoint, request: IncomingMessage): Promise<Principal | undefined> {
    try {
      return await this.#services.identity.identify(request);
    } catch (error) {
      if (hello && !tokenOf(request)) return undefined;
      throw error;
    }
  }

  #adopt(socket: Socket, endpoint: Endpoint, request: IncomingMessage): void {
    this.#sockets.add(socket);
    try {
      socket.channel.hold(socket);
      socket.speaker = endpoint.speak(socket, request);
    } catch (error) {
      // A browser can read a close frame, but not the response to a refused upgrade.
      socket.close(closeCodes.flooding, refusalFor(error, this.#services, {}).message);
    }
  }
}

function destroy(this: Duplex): void {
  this.destroy();
}
