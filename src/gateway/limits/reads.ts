import { setTimeout as sleep } from "node:timers/promises";
import { pastLimit, ProtocolError } from "../../protocol/errors.ts";
import type { InTurn } from "../../sessions/delivery/snapshots.ts";
import type { Limits } from "./limits.ts";

/** How many reads of unknown size one principal may have under way. */
const AT_ONCE = 4;
const BURST_MS = 1000;
const RETRY_MS = 1000;

/** What one principal has a pod read from the store and hold for it: views, pages, files and items of memory. */
export class Reads {
  readonly #limits: Limits;
  /** When all that has been read so far is paid for. */
  #paidAt = -Infinity;
  /** How many callers are inside each read that is under way. */
  readonly #reading = new Map<unknown, number>();
  readonly #waiting: { key: unknown; begin(): void }[] = [];
  #line: Promise<void> | undefined;
  #held = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  get unused(): boolean {
    return this.#reading.size === 0 && this.#held === 0 && this.#paidAt < performance.now() - BURST_MS;
  }

  get inDebt(): boolean {
    return this.#paidAt > performance.now();
  }

  /** Resolves when all that was read before is paid for. */
  async paid(): Promise<void> {
    if (this.inDebt) await sleep(this.#paidAt - performance.now(), undefined, { ref: false });
  }

  charge(bytes: number): void {
    const from = Math.max(this.#paidAt, performance.now() - BURST_MS);
    this.#paidAt = from + (bytes / this.#limits.read_bytes_per_second) * 1000;
  }

  /**
   * For a read whose size is known, which is charged at once. These go one at a time: a pod has one connection to Redis,
   * and everyone's commands would wait behind a piece of a file for each of the principal's tabs.
   */
  inLine(bytes: number, read: () => Promise<string>): Promise<string> {
    const text = Promise.all([this.paid(), this.#line]).then(read);
    this.charge(bytes);
    this.#line = text.then(
      () => {},
      () => {},
    );
    return text;
  }

  /** For a read whose size is known only afterwards. Callers with one `key` share a read, and so count as one. */
  readonly inTurn: InTurn = async (key, read) => {
    if (this.#reading.has(key) || this.#reading.size < AT_ONCE) this.#enter(key);
    else await new Promise<void>((begin) => this.#waiting.push({ key, begin }));
    try {
      if (this.inDebt) await this.paid();
      return await read((bytes) => this.charge(bytes));
    } finally {
      this.#leave(key);
    }
  };

  /** Throws unless a request that holds `own` bytes may read more. */
  check(own: number): void {
    const { answer_bytes } = this.#limits;
    if (own > answer_bytes)
      throw pastLimit("The answer is too large. Ask for less at once", "answer_bytes", answer_bytes);
    this.checkOthers(own);
  }

  /** Throws if too many reads already wait for their turn. */
  checkLine(): void {
    if (this.#waiting.length > this.#limits.command_burst) throw this.#busy("read_bytes_per_second");
  }

  /** Throws if the principal's other requests hold too much. A first read has more room, as it may be for a new turn. */
  checkOthers(own: number): void {
    if (this.#held - own > (own === 0 ? 2 : 1) * this.#limits.answer_bytes) throw this.#busy("answer_bytes");
  }

  /** Counts bytes that an open request holds. A negative number gives them back. */
  hold(bytes: number): void {
    this.#held += bytes;
  }

  #busy(limit: "answer_bytes" | "read_bytes_per_second"): ProtocolError {
    const message = `Your other requests are still reading or holding too much: ${limit} is ${this.#limits[limit]}.`;
    return new ProtocolError("rate_limited", message, { limit, retry_after_ms: RETRY_MS });
  }

  #enter(key: unknown): void {
    this.#reading.set(key, (this.#reading.get(key) ?? 0) + 1);
  }

  #leave(key: unknown): void {
    const left = this.#reading.get(key)! - 1;
    if (left > 0) this.#reading.set(key, left);
    else this.#reading.delete(key);
    while (this.#waiting[0] && (this.#reading.has(this.#waiting[0].key) || this.#reading.size < AT_ONCE)) {
      const next = this.#waiting.shift()!;
      this.#enter(next.key);
      next.begin();
    }
  }
}
