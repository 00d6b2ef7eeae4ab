import type { Duplex } from "node:stream";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { WebSocket } from "ws";
import { closeCodes, ProtocolError } from "../../protocol/errors.ts";
import { Delivery } from "../../sessions/delivery/sink.ts";
import type { Channel, Holder } from "../channel.ts";
import { readFrame, type ClientFrame } from "../limits/frames.ts";
import { Outlet, WEB_SOCKET } from "../outlet.ts";
import type { Services } from "../services.ts";

/** Replies that were under way when a client stopped reading may add up to this many of the largest frames. */
const BACKLOG_FRAMES = 4;
const REASON_BYTES = 123;

/** Speaks one protocol on a socket: the gateway's own, or a dialect's. */
export interface Speaker {
  /** Returns `false` if the frame was refused without being run. */
  receive(frame: ClientFrame): boolean;
  closed?(byPeer: boolean): void;
}

/** One WebSocket, whatever is spoken on it: its liveness, and the limits on what it may send and leave unread. */
export class Socket implements Holder {
  readonly channel: Channel;
  readonly outlet: Outlet;
  speaker: Speaker | undefined;
  readonly #services: Services;
  readonly #ws: WebSocket;
  #unansweredPings = 0;
  #holds = 0;
  #frames = 0;
  /** Rises with each frame refused for its rate, and falls with each one taken. */
  #strikes = 0;
  /** Bytes received before `hello` or after a close, when a client has no reason to send much. */
  #unwelcomeBytes = 0;
  #closing = false;

  /** `ws` compresses nothing here and so queues nothing, which lets the outlet write whole frames to its socket. */
  constructor(services: Services, channel: Channel, ws: WebSocket, stream: Duplex, closed: (socket: Socket) => void) {
    this.#services = services;
    this.channel = channel;
    this.#ws = ws;
    this.outlet = new Outlet(stream, WEB_SOCKET, channel);
    stream.on("data", (chunk: Buffer) => this.#meter(chunk.length));
    ws.on("message", (data: Buffer, binary) => this.#receive(data, binary));
    // ws has already sent the close frame that names the fault.
    ws.on("error", () => this.outlet.close());
    ws.on("close", () => {
      channel.close();
      closed(this);
      this.speaker?.closed?.(!this.#closing);
    });
  }

  get transport(): "websocket" {
    return "websocket";
  }

  /** Whether the gateway, and not the peer, has closed it. */
  get closing(): boolean {
    return this.#closing;
  }

  send(text: string): void {
    const backlog = BACKLOG_FRAMES * Math.max(this.#services.options.limits.frame_bytes, 1024 * 1024);
    if (this.outlet.backlog > backlog) this.#ws.terminate();
    else this.outlet.send(new Delivery([{ type: "", text }]));
  }

  /** Reads nothing more until the promise settles. */
  holdUntil(until: Promise<unknown>): void {
    const release = () => {
      if (--this.#holds === 0) this.#ws.resume();
    };
    this.#holds++;
    this.#ws.pause();
    until.then(release, release);
  }

  ping(): void {
    if (this.#unansweredPings++ >= 2) return this.#ws.terminate();
    this.#ws.ping();
    this.channel.reauthorize();
  }

  expire(): void {
    this.close(closeCodes.unauthenticated, "The token has expired.");
  }

  close(code: number, reason: string): void {
    this.#closing = true;
    this.outlet.close();
    this.channel.close();
    // The reason may be the application's own text, and a close frame has room for only so much.
    this.#ws.close(code, reason.slice(0, new TextEncoder().encodeInto(reason, new Uint8Array(REASON_BYTES)).read));
  }

  #meter(bytes: number): void {
    // Any bytes count as a sign of life: on a slow network, a pong waits behind a large upload.
    this.#unansweredPings = 0;
    if (this.#closing || !this.channel.authenticated) {
      this.#unwelcomeBytes += bytes;
      if (this.#unwelcomeBytes > this.#services.options.limits.hello_bytes) this.holdUntil(this.#refuseBulk());
    }
    const wait = this.channel.allowance.takeBytes(bytes);
    if (wait > 0) this.holdUntil(sleep(wait, undefined, { ref: false }));
    if (this.outlet.full) this.holdUntil(this.outlet.drained());
  }

  /** The bytes may follow a `hello` that has not been read yet, so the frames that have come get their turn first. */
  async #refuseBulk(): Promise<void> {
    for (let seen = -1; seen < this.#frames && !this.#closing;) {
      seen = this.#frames;
      await nextTurn();
    }
    if (!this.#closing && (this.channel.authenticated || this.#holds > 1)) return;
    const { hello_bytes } = this.#services.options.limits;
    this.close(closeCodes.tooLarge, `Too much before hello: hello_bytes is ${hello_bytes}.`);
    // It is never read again. The peer has the close frame, and ws cuts the connection soon.
    this.#holds++;
  }

  #receive(data: Buffer, binary: boolean): void {
    this.#frames++;
    if (this.#closing) return;
    const { limits } = this.#services.options;
    const { allowance } = this.channel;
    const tooFast = allowance.takeCommand();
    this.#strikes = Math.max(0, this.#strikes + (tooFast ? 1 : -1));
    if (this.#strikes > limits.command_burst) {
      allowance.penalize();
      return this.close(closeCodes.flooding, `Flooding: commands_per_second is ${limits.commands_per_second}.`);
    }
    const taken = this.speaker?.receive(
      binary
        ? { id: null, refusal: new ProtocolError("bad_request", "Frames must be text, not binary.") }
        : readFrame(data, limits, tooFast),
    );
    if (!taken) allowance.wasteBytes(data.length);
  }
}
