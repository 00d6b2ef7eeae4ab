import type { Append, Position } from "../store/store.ts";
import type { Keys } from "./keys.ts";

/** So that no call keeps Redis from its other clients for more than about a millisecond. */
const APPENDS_PER_CALL = 128;

type Outcome = Position | "repeated" | "refused";
type Argument = string | number;
type Call = (keys: string[], args: Argument[]) => Promise<string>;

class Gathering {
  readonly keys: string[] = [];
  readonly args: Argument[] = [];
  readonly waiters: { resolve(outcome: Outcome): void; reject(error: unknown): void }[] = [];
}

/**
 * Sends the appends of one turn of the event loop that hold nothing but events, which is nearly all of them, as one
 * call. A command costs the client and Redis more than the append in it does.
 */
export class Appends {
  readonly #keys: Keys;
  readonly #call: Call;
  readonly #together: boolean;
  #gathering: Gathering | undefined;

  /** In a cluster one script cannot reach two threads, so each goes alone. */
  constructor(keys: Keys, call: Call, together: boolean) {
    this.#keys = keys;
    this.#call = call;
    this.#together = together;
  }

  add(thread: string, { lease, number, events }: Append): Promise<Outcome> {
    const gathering = this.#gathering ?? this.#gather();
    gathering.keys.push(this.#keys.thread(thread), this.#keys.log(thread, "user"));
    gathering.args.push(lease, number, events.join("\n"));
    if (!this.#together || gathering.waiters.length + 1 === APPENDS_PER_CALL) this.#gathering = undefined;
    return new Promise((resolve, reject) => gathering.waiters.push({ resolve, reject }));
  }

  #gather(): Gathering {
    const gathering = (this.#gathering = new Gathering());
    setImmediate(() => void this.#send(gathering));
    return gathering;
  }

  async #send(gathering: Gathering): Promise<void> {
    if (this.#gathering === gathering) this.#gathering = undefined;
    const { keys, args, waiters } = gathering;
    try {
      const words = (await this.#call(keys, args)).split(" ");
      for (const [index, waiter] of waiters.entries()) {
        const [seq, at] = [words[2 * index]!, words[2 * index + 1]];
        waiter.resolve(seq === "repeated" || seq === "refused" ? seq : { seq: Number(seq), at: Number(at) });
      }
    } catch (error) {
      for (const waiter of waiters) waiter.reject(error);
    }
  }
}
