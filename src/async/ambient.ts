import { AsyncLocalStorage } from "node:async_hooks";

type Slots = Record<symbol, unknown>;

// Node copies the value of each `AsyncLocalStorage` to every new promise, and a graph makes hundreds of promises in a step.
// So all of Threadwire shares one, even where a process holds two copies of it.
const SHARED = Symbol.for("threadwire:ambient");
const storage = ((globalThis as Slots)[SHARED] ??= new AsyncLocalStorage()) as AsyncLocalStorage<Slots>;

/** A value that follows some work into every timer, stream and promise that the work starts. */
export class Ambient<Value> {
  readonly #slot = Symbol();

  get current(): Value | undefined {
    return storage.getStore()?.[this.#slot] as Value | undefined;
  }

  run<Result>(value: Value | undefined, work: () => Result): Result {
    return storage.run({ ...storage.getStore(), [this.#slot]: value }, work);
  }
}
