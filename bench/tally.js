import { token, TOKEN_CHARS } from "./tokens.js";

const STALL_MS = 15_000;

export class Undelivered extends Error {}

/** Checks that each reader gets its tokens once each, in order. */
export class Tally {
  #missing = 0;
  #fault;
  #wake = () => {};

  /** Returns what takes one reader's text, in which tokens may have been joined. */
  reader(count, { from = 0, onToken } = {}) {
    let next = from;
    this.#missing += count;
    return (text) => {
      for (let at = 0; at < text.length; at += TOKEN_CHARS) {
        const expected = next < from + count ? token(next) : "nothing more";
        if (!text.startsWith(expected, at))
          this.#fault ??= `"${text.slice(at, at + TOKEN_CHARS)}" came in place of "${expected}"`;
        onToken?.(next);
        next++;
        this.#missing--;
      }
      if (this.#missing <= 0 || this.#fault) this.#wake();
    };
  }

  /** Resolves once all has come. Asked again later, it also finds what came after the end. */
  async complete() {
    while (this.#missing > 0 && !this.#fault) {
      const before = this.#missing;
      let timer;
      await new Promise((resolve) => (timer = setTimeout((this.#wake = resolve), STALL_MS)));
      clearTimeout(timer);
      if (this.#missing === before) this.#fault ??= `${before} tokens never came`;
    }
    if (this.#fault) throw new Undelivered(this.#fault);
  }
}
