import { setTimeout as sleep } from "node:timers/promises";
import { pastLimit, ProtocolError } from "../../protocol/errors.ts";
import type { Limits } from "./limits.ts";
import { Reads } from "./reads.ts";

const FORGET_MS = 30_000;
const FLOOD_PENALTY_MS = 5000;
/** A frame that is read only to be refused counts this many times. */
const WASTE_FACTOR = 4;
/** Time for one waiting subscription to read a page, before the next is let go. */
const TURN_MS = 3;

/** What one principal may still use of this pod: three token buckets, which can go into debt, and its connections. */
export class Allowance {
  #connections = 0;
  readonly #limits: Limits;
  #commands: number;
  #bytes: number;
  #sendable: number;
  #reads: Reads | undefined;
  #line: Promise<void> | undefined;
  #at = performance.now();

  constructor(limits: Limits) {
    this.#limits = limits;
    this.#commands = limits.command_burst;
    this.#bytes = this.#byteBurst;
    this.#sendable = limits.sent_bytes_per_second;
  }

  /** Whether every bucket is full and nothing is connected, so that the allowance can be dropped without loss. */
  get unused(): boolean {
    this.#refill();
    const { command_burst, sent_bytes_per_second } = this.#limits;
    const full =
      this.#commands === command_burst && this.#bytes === this.#byteBurst && this.#sendable === sent_bytes_per_second;
    return full && this.#connections === 0 && this.#reads?.unused !== false;
  }

  get reads(): Reads {
    return (this.#reads ??= new Reads(this.#limits));
  }

  /** Returns the refusal if there is no command left. */
  takeCommand(): ProtocolError | undefined {
    this.#refill();
    if (this.#commands < 1) {
      return this.#tooFast("commands_per_second", ((1 - this.#commands) / this.#limits.commands_per_second) * 1000);
    }
    this.#commands--;
    return undefined;
  }

  /** Throws the refusal if there is no command left. */
  spendCommand(): void {
    const tooFast = this.takeCommand();
    if (tooFast) throw tooFast;
  }

  /** Returns how many milliseconds to wait before reading more. */
  takeBytes(count: number): number {
    this.#refill();
    this.#bytes -= count;
    return Math.max(0, (-this.#bytes / this.#limits.bytes_per_second) * 1000);
  }

  /** Throws the refusal if the count leaves a debt of more than `credit` bytes. */
  spendBytes(count: number, credit: number): void {
    const wait = this.takeBytes(count);
    if (this.#bytes < -credit) throw this.#tooFast("bytes_per_second", wait);
  }

  /** Charges the penalty for a refused frame, whose bytes `takeBytes` has already counted once. */
  wasteBytes(count: number): void {
    this.takeBytes((WASTE_FACTOR - 1) * count);
  }

  /** This is asked for every event, so the clock is only read once the bucket is empty. */
  get mayBeSent(): boolean {
    if (this.#sendable <= 0) this.#refill();
    return this.#sendable > 0;
  }

  countSent(bytes: number): void {
    this.#sendable -= bytes;
  }

  /**
   * Waiting subscriptions resume one at a time. Otherwise all would read a page that only the first has the allowance
   * to send.
   */
  turnToBeSent(): Promise<void> {
    const wait = (ms: number) => sleep(ms, undefined, { ref: false });
    const turn = (this.#line ?? Promise.resolve()).then(async () => {
      while (!this.mayBeSent) await wait(1 - (this.#sendable / this.#limits.sent_bytes_per_second) * 1000);
    });
    this.#line = turn.then(() => wait(TURN_MS));
    return turn;
  }

  #tooFast(limit: "commands_per_second" | "bytes_per_second", ms: number): ProtocolError {
    return new ProtocolError("rate_limited", `Too much at once: ${limit} is ${this.#limits[limit]}.`, {
      limit,
      retry_after_ms: Math.ceil(ms),
    });
  }

  /** Puts the command bucket into debt, so that a client that was closed for flooding gains nothing by reconnecting. */
  penalize(): void {
    this.#commands = (-this.#limits.commands_per_second * FLOOD_PENALTY_MS) / 1000;
  }

  connect(): void {
    const { connections } = this.#limits;
    if (this.#connections >= connections) throw pastLimit("Too many open connections", "connections", connections);
    this.#connections++;
  }

  disconnect(): void {
    this.#connections--;
  }

  get #byteBurst(): number {
    return 2 * this.#limits.frame_bytes;
  }

  #refill(): void {
    const now = performance.now();
    const seconds = (now - this.#at) / 1000;
    this.#at = now;
    this.#commands = Math.min(this.#limits.command_burst, this.#commands + seconds * this.#limits.commands_per_second);
    this.#bytes = Math.min(this.#byteBurst, this.#bytes + seconds * this.#limits.bytes_per_second);
    const { sent_bytes_per_second } = this.#limits;
    this.#sendable = Math.min(sent_bytes_per_second, this.#sendable + seconds * sent_bytes_per_second);
  }
}

/** One allowance for each principal, shared by its sockets and requests on this pod. */
export class Allowances {
  readonly #limits: Limits;
  readonly #byPrincipal = new Map<string, Allowance>();
  readonly #timer: NodeJS.Timeout;

  constructor(limits: Limits) {
    this.#limits = limits;
    this.#timer = setInterval(() => {
      for (const [id, allowance] of this.#byPrincipal) if (allowance.unused) this.#byPrincipal.delete(id);
    }, FORGET_MS);
  }

  of(principal: string): Allowance {
    const allowance = this.#byPrincipal.get(principal) ?? new Allowance(this.#limits);
    this.#byPrincipal.set(principal, allowance);
    return allowance;
  }

  close(): void {
    clearInterval(this.#timer);
  }
}
