import type { Piece } from "../../sessions/attachments/files.ts";
import { storedSizeOf } from "../../sessions/attachments/stand-in.ts";
import type { Allowance } from "./allowance.ts";

/** An answer this small is never refused once it is made, as it may tell of a change that has happened. */
const SMALL_BYTES = 128 * 1024;

/** Counts what one channel holds in memory, of what it has read or of an upload, against its principal's `answer_bytes`. */
export class Answer {
  /** Its allowance changes when it signs in. */
  readonly #channel: { readonly allowance: Allowance };
  #held = 0;
  #keeping = false;
  #closed = false;

  constructor(channel: { readonly allowance: Allowance }) {
    this.#channel = channel;
  }

  /** Earlier reads no longer count, unless `keepAll` was called. */
  begin(): void {
    if (!this.#keeping) this.release();
  }

  /** Makes all later reads count towards one answer's size, however many views are read. */
  keepAll(): void {
    this.#keeping = true;
  }

  async read<Value>(read: () => Promise<Value>): Promise<Value> {
    const { reads } = this.#channel.allowance;
    reads.checkLine();
    reads.check(this.#held);
    const value = await read();
    this.#count(storedSizeOf(value), (own) => reads.check(own));
    return value;
  }

  /** Reads a long text a piece at a time, as fast as the principal's allowance lets it. */
  async *paced(pieces: Iterable<Piece> | AsyncIterable<Piece>): AsyncGenerator<string> {
    for await (const piece of pieces) {
      const read = () => piece.read();
      const text = await (piece.length > 0 ? this.#channel.allowance.reads.inLine(piece.length, read) : read());
      if (text === "") continue;
      // The pod holds the piece until the client has taken it, and a client that has stopped reading never does.
      const held = Math.round(piece.length);
      this.#hold(held);
      yield text;
      this.#hold(-Math.min(held, this.#held));
    }
  }

  /** Counts the bytes by which a finished response exceeds what was read to make it. */
  holdResponse(bytes: number): void {
    if (bytes > this.#held) this.#count(bytes - this.#held, (own) => this.#channel.allowance.reads.checkOthers(own));
  }

  /** Counts part of an upload, or throws if the principal's other requests hold too much. */
  holdUpload(bytes: number): void {
    this.#channel.allowance.reads.checkOthers(this.#held);
    this.#hold(bytes);
  }

  /** What was read is no longer in memory. */
  release(): void {
    if (this.#held > 0) this.#hold(-this.#held);
  }

  /** Reads that end later hold nothing, as nobody would release it. */
  close(): void {
    this.release();
    this.#closed = true;
  }

  /** Requests that came together all found room before any had read, so each is checked again before it holds more. */
  #count(bytes: number, check: (own: number) => void): void {
    this.#channel.allowance.reads.charge(bytes);
    if (bytes > SMALL_BYTES) check(this.#held);
    this.#hold(bytes);
  }

  #hold(bytes: number): void {
    if (this.#closed) return;
    this.#held += bytes;
    this.#channel.allowance.reads.hold(bytes);
  }
}
