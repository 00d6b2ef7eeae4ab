import type { Append, Position } from "../store/store.ts";
import type { Keys } from "./keys.ts";

/** So that no call keeps Redis from its other clients for more than about a millisecond. */
const APPENDS_PER_CALL = 128;
const REST_MS = 2;

type AppendResult = Position | "repeated" | "refused";
type Argument = string | number;

interface Calls {
  together(keys: string[], args: Argument[]): Promise<string>;
  alone(thread: string, append: Append): Promise<AppendResult>;
}

interface PendingAppend {
  thread: string;
  append: Append;
  resolve(outcome: AppendResult | Promise<AppendResult>): void;
  reject(error: unknown): void;
}

/**
 * Sends the appends of one turn of the event loop that hold nothing but events, which is nearly all of them, as one
 * call. A command costs the client and Redis more than the append in it does. So after a call for several runs it rests,
 * and the next one has more. A run that has the pod to itself never waits.
 */
export class Appends {
  readonly #keys: Keys;
  readonly #calls: Calls;
  readonly #sharded: () => boolean;
  readonly #waiters: PendingAppend[] = [];
  #resting = false;

  /** With shards one script cannot reach two threads, so each has its own call. */
  constructor(keys: Keys, calls: Calls, sharded: () => boolean) {
    this.#keys = keys;
    this.#calls = calls;
    this.#sharded = sharded;
  }

  add(thread: string, append: Append): Promise<AppendResult> {
    const { debug, notes, documents } = append;
    if (append.evenIfFull || debug.length + notes.length + documents.size > 0) return this.#calls.alone(thread, append);
    if (this.#waiters.length === 0 && !this.#resting) setImmediate(() => this.#flush());
    return new Promise((resolve, reject) => this.#waiters.push({ thread, append, resolve, reject }));
  }

  #flush(): void {
    const waiters = this.#waiters.splice(0);
    this.#resting = waiters.length > 1;
    if (this.#resting) setTimeout(() => this.#flush(), REST_MS);
    const perCall = this.#sharded() ? 1 : APPENDS_PER_CALL;
    for (let from = 0; from < waiters.length; from += perCall) void this.#send(waiters.slice(from, from + perCall));
  }

  async #send(waiters: PendingAppend[]): Promise<void> {
    const keys: string[] = [];
    const args: Argument[] = [];
    for (const { thread, append } of waiters) {
      keys.push(this.#keys.thread(thread), this.#keys.log(thread, "user"));
      args.push(append.lease, append.number, append.events.join("\n"));
    }
    try {
      const words = (await this.#calls.together(keys, args)).split(" ");
      for (const [index, waiter] of waiters.entries()) {
        const [seq, at] = [words[2 * index]!, words[2 * index + 1]];
        // A damaged thread gets its own error, and the others go on.
        if (seq === "failed") waiter.resolve(this.#calls.alone(waiter.thread, waiter.append));
        else waiter.resolve(seq === "repeated" || seq === "refused" ? seq : { seq: Number(seq), at: Number(at) });
      }
    } catch (error) {
      for (const waiter of waiters) waiter.reject(error);
    }
  }
}
