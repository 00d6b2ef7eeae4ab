import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { WebSocketServer, type ServerOptions } from "ws";
import { closeCodes, ProtocolError } from "../protocol/errors.ts";
import type { Principal } from "../sessions/access.ts";
import { Channel } from "./channel.ts";
import { guard } from "./guard.ts";
import { tokenOf } from "./identity.ts";
import { Link, type Speaker } from "./link.ts";
import { refuseUpgrade } from "./mount.ts";
import { refusalFor } from "./replies.ts";
import type { Services } from "./services.ts";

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
  speak(link: Link, request: IncomingMessage): Speaker;
}

/** All of a gateway's WebSockets. */
export class Sockets {
  readonly #services: Services;
  readonly #server: WebSocketServer;
  readonly #links = new Set<Link>();
  /** Upgrades whose credentials are being checked, which can take any time. */
  readonly #arriving = new Set<Duplex>();
  readonly #pinger: NodeJS.Timeout;
  readonly #forget = (link: Link) => void this.#links.delete(link);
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
    this.#pinger = setInterval(() => this.#links.forEach((link) => link.ping()), PING_MS);
  }

  /** Never rejects. */
  async accept(endpoint: Endpoint, request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    socket.on("error", destroy);
    this.#arriving.add(socket);
    try {
      if (!this.#open) throw new ProtocolError("unavailable", GOING_AWAY);
      guard(request, this.#services.options);
      const channel = new Channel(this.#services, await this.#identify(endpoint, request));
      if (!this.#open) return;
      channel.allowance.spendCommand();
      socket.off("error", destroy);
      this.#server.handleUpgrade(request, socket, head, (ws) => {
        this.#adopt(new Link(this.#services, channel, ws, socket, this.#forget), endpoint, request);
      });
    } catch (error) {
      // A client that comes straight back would otherwise have its token checked thousands of times a second.
      if (error instanceof ProtocolError && error.code === "rate_limited") await sleep(HASTY_MS);
      if (this.#arriving.has(socket)) this.#refuse(socket, error);
    } finally {
      this.#arriving.delete(socket);
    }
  }

  refuseNew(): void {
    this.#open = false;
    for (const socket of this.#arriving) this.#refuse(socket, new ProtocolError("unavailable", GOING_AWAY));
    this.#arriving.clear();
  }

  async close(): Promise<void> {
    clearInterval(this.#pinger);
    this.#server.close();
    const waiting = [...this.#links];
    const wave = Math.max(SMALLEST_WAVE, Math.ceil(waiting.length / WAVES));
    while (this.#links.size > 0) {
      for (const link of waiting.splice(0, wave)) link.close(closeCodes.goingAway, GOING_AWAY);
      await sleep(waiting.length > 0 ? WAVE_MS : 5);
    }
  }

  #refuse(socket: Duplex, error: unknown): void {
    refuseUpgrade(socket, refusalFor(error, this.#services, {}));
  }

  async #identify({ hello }: Endpoint, request: IncomingMessage): Promise<Principal | undefined> {
    try {
      return await this.#services.identity.identify(request);
    } catch (error) {
      if (hello && !tokenOf(request)) return undefined;
      throw error;
    }
  }

  #adopt(link: Link, endpoint: Endpoint, request: IncomingMessage): void {
    this.#links.add(link);
    try {
      link.channel.hold(link);
      link.speaker = endpoint.speak(link, request);
    } catch (error) {
      // A browser can read a close frame, but not the response to a refused upgrade.
      link.close(closeCodes.flooding, refusalFor(error, this.#services, {}).message);
    }
  }
}

function destroy(this: Duplex): void {
  this.destroy();
}
