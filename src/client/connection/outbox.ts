import type { Command } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Reply } from "../../protocol/frames.ts";
import type { Fields } from "../../protocol/view.ts";
import { backoff } from "./backoff.ts";
import type { Connection } from "./connection.ts";

/**
 * A command that waits for its reply. It has callbacks because a promise would settle only after the frames that follow
 * the reply had been handled.
 */
export interface Letter {
  /** Builds the command. It is called again for each resend. */
  command(): Command;
  sent?(): unknown;
  done(result: Fields): void;
  failed(error: ProtocolError): void;
}

interface Lane {
  letters: Letter[];
  failures: number;
  timer?: ReturnType<typeof setTimeout>;
}

/**
 * Commands that have no reply yet. Each thread has one in flight at a time, so that their order survives a resend, a
 * change of pod and HTTP.
 */
export class Outbox {
  readonly #connection: Connection;
  readonly #lanes = new Map<string, Lane>();
  /** The lane of each command in flight, by its id. */
  readonly #sent = new Map<Reply["id"], string>();
  #nextId = 1;
  #open = false;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Adds a letter to its thread's lane. `ahead` puts it first, which is safe only while nothing is in flight. */
  post(thread: string, letter: Letter, ahead = false): void {
    this.#connection.need();
    const { status, error } = this.#connection.state;
    if (status === "closed") return letter.failed(closedError());
    if (status === "unauthorized") return letter.failed(error as ProtocolError);
    const lane = this.#lanes.get(thread) ?? { letters: [], failures: 0 };
    this.#lanes.set(thread, lane);
    if (lane.letters[ahead ? "unshift" : "push"](letter) === 1) this.#send(thread);
  }

  /** Sends the letter no more, and ignores any reply to it. */
  withdraw(thread: string, letter: Letter): void {
    const lane = this.#lanes.get(thread);
    if (!lane) return;
    if (lane.letters[0] !== letter) return void (lane.letters = lane.letters.filter((each) => each !== letter));
    for (const [id, sentFor] of this.#sent) if (sentFor === thread) this.#sent.delete(id);
    clearTimeout(lane.timer);
    this.#next(thread);
  }

  opened(): void {
    this.#open = true;
    for (const thread of Array.from(this.#lanes.keys())) this.#send(thread);
  }

  lost(): void {
    this.#open = false;
    this.#sent.clear();
    for (const lane of this.#lanes.values()) clearTimeout(lane.timer);
  }

  failAll(error: ProtocolError): void {
    const letters = [...this.#lanes.values()].flatMap((lane) => lane.letters);
    this.#lanes.clear();
    for (const letter of letters) letter.failed(error);
  }

  replied(reply: Reply): void {
    const thread = this.#sent.get(reply.id)!;
    if (!this.#sent.delete(reply.id)) return;
    if (reply.ok) return this.#next(thread).done(reply.result);
    const { code, message, details } = reply.error;
    const error = new ProtocolError(code, message, details);
    // The token ran out on the way, and the next connection asks for a new one.
    if (code === "unauthenticated") return this.#connection.lose(error);
    if (code !== "unavailable" && code !== "rate_limited") return this.#next(thread).failed(error);
    const lane = this.#lanes.get(thread)!;
    const wait = Number(details?.retry_after_ms ?? 0) + backoff(lane.failures++);
    lane.timer = setTimeout(() => this.#send(thread), wait);
  }

  #send(thread: string): void {
    const letter = this.#lanes.get(thread)?.letters[0];
    if (!this.#open || !letter) return;
    const id = this.#nextId++;
    const command = letter.command();
    this.#sent.set(id, thread);
    // A frame that is too large makes the gateway close the socket. It would then be resent, and close every later one.
    const limit = this.#connection.state.info?.limits.frame_bytes ?? Infinity;
    if (new TextEncoder().encode(JSON.stringify({ id, ...command })).length <= limit) {
      this.#connection.send(id, command);
      return void letter.sent?.();
    }
    const error = new ProtocolError("limit", `The command is too large: frame_bytes is ${limit}.`, {
      limit: "frame_bytes",
    });
    queueMicrotask(() => this.replied({ type: "reply", id, ok: false, error }));
  }

  /** Takes the answered letter off its lane, and sends the one behind it. */
  #next(thread: string): Letter {
    const lane = this.#lanes.get(thread)!;
    const letter = lane.letters.shift()!;
    lane.failures = 0;
    if (lane.letters.length === 0) this.#lanes.delete(thread);
    else this.#send(thread);
    return letter;
  }
}

export function closedError(): ProtocolError {
  return new ProtocolError("unavailable", "The client was closed.");
}
