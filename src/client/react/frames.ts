import { useMemo, useSyncExternalStore } from "react";
import type { Store } from "../store.ts";

/** A hidden tab draws no frames, but its effects should still hear of changes. */
const HIDDEN_MS = 500;

/** A store as React sees it: its state changes once in each animation frame, for all of its components together. */
class Framed<State extends object> {
  readonly #store: Store<State>;
  readonly #listeners = new Set<() => void>();
  #shown: State;
  #leave = () => {};
  #cancel: (() => void) | undefined;

  constructor(store: Store<State>) {
    this.#store = store;
    this.#shown = store.state;
  }

  get state(): State {
    return this.#listeners.size > 0 ? this.#shown : this.#store.state;
  }

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    if (this.#listeners.size === 1) {
      this.#shown = this.#store.state;
      this.#leave = this.#store.subscribe(this.#schedule);
    }
    return () => {
      this.#listeners.delete(listener);
      if (this.#listeners.size > 0) return;
      this.#leave();
      this.#cancel?.();
    };
  };

  readonly #schedule = (): void => {
    if (this.#cancel) return;
    const frame = globalThis.requestAnimationFrame?.(this.#show);
    const timer = setTimeout(this.#show, frame === undefined ? 16 : HIDDEN_MS);
    this.#cancel = () => {
      globalThis.cancelAnimationFrame?.(frame);
      clearTimeout(timer);
      this.#cancel = undefined;
    };
  };

  readonly #show = (): void => {
    this.#cancel?.();
    this.#shown = this.#store.state;
    for (const listener of this.#listeners) listener();
  };
}

const framed = new WeakMap<object, unknown>();

/** Part of a store's state. The component redraws only when that part has changed, one level deep. */
export function useStore<State extends object, Part>(store: Store<State>, select: (state: State) => Part): Part {
  if (!framed.has(store)) framed.set(store, new Framed(store));
  const source = framed.get(store) as Framed<State>;
  const steady = useMemo(() => steadier<Part>(), [store]);
  // React reads a state several times, and must get one value even if the selector builds new objects.
  let last: { state: State; part: Part } | undefined;
  const read = (state: State) => (last = last?.state === state ? last : { state, part: steady(select(state)) }).part;
  return useSyncExternalStore(
    source.subscribe,
    () => read(source.state),
    () => read(store.initial),
  );
}

/** Gives back the previous value in place of one that has the same content. */
function steadier<Part>(): (part: Part) => Part {
  let previous: Part;
  return (part) => (previous = alike(previous, part) ? previous : part);
}

function alike(a: unknown, b: unknown): boolean {
  if (Object.is(a, b)) return true;
  if (Array.isArray(a) && Array.isArray(b)) return a.length === b.length && a.every((item, at) => item === b[at]);
  if (!isPlain(a) || !isPlain(b)) return false;
  const names = Object.keys(a);
  return names.length === Object.keys(b).length && names.every((name) => name in b && a[name] === b[name]);
}

function isPlain(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
