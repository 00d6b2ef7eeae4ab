import type { Message } from "../protocol/view.ts";
import { sizeOf } from "./attachments/stand-in.ts";

export const PAGE_MESSAGES = 100;
/** Room for a phone's photo, in base64, beside a hundred long messages. */
const PAGE_BYTES = 5 * 1024 * 1024;
/** A page may grow to this size to reach the user's last message, so that even the largest message comes with its answer. */
const LAST_TURN_BYTES = 4 * PAGE_BYTES;

/** Counts a page's messages from its end backwards. It always has room for one. */
export class PageSize {
  #left: number;
  #bytes = 0;
  #turns = 0;

  constructor(messages = PAGE_MESSAGES) {
    this.#left = messages;
  }

  get full(): boolean {
    return this.#left === 0;
  }

  /** Returns whether the page has room for this message, which is older than the messages already on it. */
  take(message: Message): boolean {
    if (this.full) return false;
    const first = this.#bytes === 0;
    this.#bytes += sizeOf(message);
    const fits = first || this.#bytes <= (this.#turns === 0 ? LAST_TURN_BYTES : PAGE_BYTES);
    if (message.kind === "user") this.#turns++;
    this.#left = fits ? this.#left - 1 : 0;
    return fits;
  }
}
