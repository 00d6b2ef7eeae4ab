import type { Command, Result } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Reply } from "../../protocol/frames.ts";
import { backoff } from "./backoff.ts";
import { readFrame, type GatewayFrame } from "./frames.ts";
import { HttpTransport } from "./http.ts";
import type { Transport, TransportEvents } from "./transport.ts";
import { baseOf, type ClientOptions } from "../options.ts";
import { socketClass, socketTransport } from "./socket.ts";
import { Store } from "../store.ts";

export interface ConnectionState {
  status: "idle" | "connecting" | "open" | "reconnecting" | "disconnected" | "unauthorized" | "closed";
  transport?: "websocket" | "http";
  /** What the gateway last said of itself: the principal, the graphs and the limits. */
  info?: Result<"hello">;
  /** Why it is "reconnecting" or "unauthorized". */
  error?: Error;
}

export interface ConnectionEvents {
  opened(): void;
  frame(frame: GatewayFrame): void;
  lost(): void;
  /** The gateway refused the connection, and trying again would not help. */
  refused(error: ProtocolError): void;
}

type Timer = ReturnType<typeof setTimeout>;

/** The connection's own frames have negative ids, so that they never collide with a command's. */
const HELLO = -1;
const PING = -2;
/** A transport that closes sooner counts as a failure, so that a gateway which accepts and drops is not hammered. */
const STEADY_MS = 5000;
/**
 * While a command has no reply or a followed run is under way, a silence this long gets a ping. The ping has at least
 * `PROBE_MS` for its answer.
 */
const REPLY_MS = 1500;
const PROBE_MS = 3000;
const SILENCE_MS = 25_000;
const WAKING = ["online", "offline", "visibilitychange", "pageshow"];

/** Keeps one transport to the gateway open and authenticated. It knows nothing of threads. */
export class Connection extends Store<ConnectionState> {
  readonly #options: ClientOptions;
  readonly #events: ConnectionEvents;
  #base = "";
  #transport: Transport | undefined;
  /** Rises whenever a transport is given up. Callbacks that belong to an older generation do nothing. */
  #generation = 0;
  #failures = 0;
  #tries = 0;
  #refusals = 0;
  #socketWorked = false;
  #openedAt = 0;
  #heardAt = 0;
  #triedAt = 0;
  /** The ids of the commands that this transport has carried and no reply has come for. */
  readonly #unanswered = new Set<Reply["id"]>();
  /** The followed threads whose run is under way. */
  readonly #expecting = new Set<object>();
  /** The last transport was given up as silent, and nothing has shown since that frames get through in time. */
  #doubtful = false;
  /** While disconnected, the next try to connect. While connected, the next check for silence. */
  #timer: Timer | undefined;
  #renewal: Timer | undefined;

  constructor(options: ClientOptions, events: ConnectionEvents) {
    super({ status: "idle" });
    this.#options = options;
    this.#events = events;
  }

  protected override watchChanged(): void {
    if (this.watched) this.need();
  }

  /** Connects on first use, unless the application has called `disconnect`. */
  need(): void {
    if (this.state.status === "idle") this.connect();
  }

  connect(): void {
    const { status } = this.state;
    if (status === "open" || status === "connecting" || status === "closed") return;
    this.#base = baseOf(this.#options.url);
    for (const type of WAKING) globalThis.addEventListener?.(type, this.#wake);
    this.#refusals = 0;
    this.#try(status === "reconnecting" ? {} : { status: "connecting", error: undefined });
  }

  leave(status: "disconnected" | "closed"): void {
    if (this.state.status === "closed") return;
    for (const type of WAKING) globalThis.removeEventListener?.(type, this.#wake);
    this.#drop({ status, error: undefined });
  }

  send(id: number, command: Command): void {
    this.#transport?.send(id, command);
    if (id < 0 || this.#unanswered.add(id).size > 1) return;
    this.#heardAt = Date.now();
    this.#listen();
  }

  /** Says whether events are due for a thread. Silence is noticed sooner while they are due for any. */
  expect(thread: object, due: boolean): void {
    if (!due) return void this.#expecting.delete(thread);
    if (this.#expecting.has(thread)) return;
    this.#expecting.add(thread);
    if (this.state.status === "open" && this.#heardAt > 0) this.#listen();
  }

  /** Gives up the transport, and opens another after a wait. */
  lose(error: Error): void {
    const { status, transport } = this.state;
    if (status === "open" && Date.now() - this.#openedAt > STEADY_MS) this.#failures = 0;
    // One failure of a socket that used to work is more likely a restart than a firewall.
    const blocked = status !== "open" && transport === "websocket" && this.#tries++ >= (this.#socketWorked ? 2 : 0);
    if (blocked && (this.#options.transport ?? "auto") === "auto") return this.#try({ transport: "http" });
    this.#retry(error);
  }

  #retry(error: Error): void {
    this.#drop({ status: "reconnecting", error }, backoff(this.#failures++));
  }

  #try(change: Partial<ConnectionState> = {}): void {
    const { transport = this.#options.transport === "http" ? "http" : "websocket" } = change;
    const generation = this.#release();
    this.#triedAt = Date.now();
    const current = () => generation === this.#generation;
    const events: TransportEvents = {
      frame: (text) => current() && this.#receive(text),
      lost: (reason) => current() && this.lose(new Error(reason)),
    };
    this.#timer = setTimeout(() => events.lost("Connecting took too long."), this.#timeoutMs);
    const open = async (token: string | undefined) => {
      const Socket = transport === "websocket" && (this.#options.WebSocket ?? (await socketClass()));
      if (!current()) return;
      const { fetch = globalThis.fetch } = this.#options;
      this.#transport = Socket
        ? socketTransport(Socket, this.#base, events)
        : new HttpTransport(fetch, this.#base, events);
      this.send(HELLO, { type: "hello", token });
    };
    this.token().then(
      (token) => open(token).catch((error: Error) => events.lost(error.message)),
      (error: Error) => current() && this.#retry(error),
    );
    this.set({ ...change, transport });
  }

  async token(): Promise<string | undefined> {
    const { token } = this.#options;
    return (typeof token === "function" ? await token() : token) || undefined;
  }

  #receive(text: string): void {
    const probing = this.#heardAt === 0;
    this.#heardAt = Date.now();
    const frame = readFrame(text);
    if (frame?.is === "reply") this.#unanswered.delete(frame.reply.id);
    if (frame?.is !== "reply" || frame.reply.id === PING) this.#doubtful = false;
    // The ping's time limit gives way to the next check for silence.
    if (probing && this.state.status === "open") this.#listen();
    if (frame?.is === "reply" && frame.reply.id === HELLO) this.#greeted(frame.reply);
    else if (frame) this.#events.frame(frame);
  }

  #greeted(reply: Reply): void {
    if (!reply.ok) return this.#turnedAway(new ProtocolError(reply.error.code, reply.error.message));
    const info = reply.result as Result<"hello">;
    // With another principal's token, one user's waiting commands would be sent and stored as the other's.
    if (this.#options.storage && info.principal !== (this.state.info ?? info).principal)
      return this.#turnedAway(new ProtocolError("forbidden", "This token is of another principal."));
    const { expires_in_ms } = reply.result;
    if (typeof expires_in_ms === "number") this.#renewIn(Math.max(expires_in_ms * 0.7, expires_in_ms - 60_000));
    if (this.state.status === "open") return this.set({ info });
    this.#tries = this.#refusals = 0;
    this.#socketWorked = this.state.transport === "websocket";
    this.#openedAt = Date.now();
    this.#listen();
    this.set({ status: "open", info, error: undefined });
    // A listener may have disconnected.
    if (this.#transport) this.#events.opened();
  }

  #turnedAway(error: ProtocolError): void {
    const denied = error.code === "unauthenticated" || error.code === "forbidden";
    // A token function is asked once more, as its first token may have expired on the way.
    if (!denied || (typeof this.#options.token === "function" && this.#refusals++ === 0)) return this.#retry(error);
    this.#drop({ status: "unauthorized", error });
    if (this.state.status === "unauthorized") this.#events.refused(error);
  }

  #renewIn(ms: number): void {
    if (typeof this.#options.token !== "function") return;
    const generation = this.#generation;
    const renew = () =>
      void this.token().then(
        (token) => generation === this.#generation && this.send(HELLO, { type: "hello", token }),
        () => generation === this.#generation && this.#renewIn(2000),
      );
    clearTimeout(this.#renewal);
    this.#renewal = setTimeout(renew, Math.min(Math.max(ms, 500), 2 ** 31 - 1));
  }

  #listen(): void {
    const due = this.#unanswered.size + this.#expecting.size > 0;
    const silenceMs = Math.min(this.#options.silenceMs ?? SILENCE_MS, due ? REPLY_MS : Infinity);
    const left = this.#heardAt + silenceMs - Date.now();
    if (left <= 0) return this.#probe();
    clearTimeout(this.#timer);
    if (left < Infinity) this.#timer = setTimeout(() => this.#listen(), left);
  }

  #probe(): void {
    this.#heardAt = 0;
    this.send(PING, { type: "ping" } as Command);
    const backlog = this.#transport!.backlog();
    // A link that was slow to connect gets longer, or none of its replies might ever come in time.
    const brief = Math.min(Math.max(PROBE_MS, this.#openedAt - this.#triedAt), this.#timeoutMs);
    // One large event on a slow link looks like silence too, and would do so on every new connection. So after a
    // connection was given up, the next one gets all the time that an idle one has.
    const watching = this.#doubtful ? SILENCE_MS + this.#timeoutMs : brief;
    const patience = this.#unanswered.size > 0 ? brief : this.#expecting.size > 0 ? watching : this.#timeoutMs;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      // The ping may be waiting behind a large upload that is still moving.
      const uploading = this.#transport!.backlog() > 0 && this.#transport!.backlog() < backlog;
      if (uploading) return this.#probe();
      this.#doubtful = true;
      this.lose(new Error("The gateway has gone silent."));
    }, patience);
  }

  readonly #wake = ({ type }: Event): void => {
    if (type === "visibilitychange" && document.hidden) return;
    const { status } = this.state;
    if (status === "open" && type === "offline") this.lose(new Error("The browser is offline."));
    else if (status === "open") this.#probe();
    else if (status === "reconnecting" && type !== "offline") this.connect();
  };

  get #timeoutMs(): number {
    return this.#options.timeoutMs ?? 10_000;
  }

  /** The state is set last, as its listeners may connect or disconnect. */
  #drop(state: ConnectionState, retryMs?: number): void {
    const generation = this.#release();
    if (retryMs !== undefined) this.#timer = setTimeout(() => this.#try(), retryMs);
    this.#events.lost();
    if (generation === this.#generation) this.set(state);
  }

  #release(): number {
    clearTimeout(this.#timer);
    clearTimeout(this.#renewal);
    this.#generation++;
    this.#unanswered.clear();
    this.#transport?.close();
    this.#transport = undefined;
    return this.#generation;
  }
}
