import type { VisitFact } from "../../engine.ts";
import type { Token } from "../../facts.ts";

/** A flood of text crosses the pipe in pieces of this length, since the gateway handles each piece without a pause. */
const HELD_CHARS = 16 * 1024;

/** Lets the text that all of a process's visits are holding go at the same moment, so that it takes one write. */
export class Pace {
  readonly ms: number;
  readonly #holding = new Set<Pacer>();

  constructor(ms: number) {
    this.ms = ms;
  }

  releaseSoon(pacer: Pacer): void {
    if (this.#holding.size === 0) setTimeout(() => this.#release(), this.ms);
    this.#holding.add(pacer);
  }

  #release(): void {
    for (const pacer of this.#holding) pacer.release();
    this.#holding.clear();
  }
}

/** Joins a visit's tokens before they cross the pipe. A model call's first token is never held. */
export class Pacer {
  readonly #pace: Pace;
  readonly #send: (facts: VisitFact[]) => void;
  /** The model calls that have sent a token. */
  readonly #begun = new Set<string>();
  /** At most one token for each model call. */
  #held: Token[] = [];

  constructor(pace: Pace, send: (facts: VisitFact[]) => void) {
    this.#pace = pace;
    this.#send = send;
  }

  add(fact: VisitFact): void {
    if (fact.t !== "token" || this.#pace.ms === 0) return this.#sendWithHeld(fact);
    const held = this.#held.find(({ id }) => id === fact.id);
    if (held) {
      if ((held.text += fact.text).length >= HELD_CHARS) this.release();
    } else if (this.#begun.has(fact.id)) {
      this.#held.push({ ...fact });
      this.#pace.releaseSoon(this);
    } else {
      this.#begun.add(fact.id);
      this.#sendWithHeld(fact);
    }
  }

  /** Call this before anything else of the visit is sent, so that nothing overtakes its text. */
  release(): void {
    if (this.#held.length === 0) return;
    const held = this.#held;
    this.#held = [];
    this.#send(held);
  }

  #sendWithHeld(fact: VisitFact): void {
    this.release();
    this.#send([fact]);
  }
}
