import { randomBytes } from "node:crypto";
import { rmSync, statfsSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

/** Enough to move the largest write from the write-ahead log into the data file. */
const MOST_BYTES = 32 * 2 ** 20;
const LEAST_BYTES = 256 * 1024;
/** Random, so that a file system cannot compress the reserve away. */
const BLOCK_BYTES = 256 * 1024;

/** A file that holds disk space back. SQLite needs room even to delete, which it would not have on a full disk. */
export class Reserve {
  readonly #path: string;
  readonly #bytes: number;
  #held = false;

  constructor(dataFile: string) {
    this.#path = `${dataFile}-reserve`;
    this.release();
    this.#bytes = Math.floor(Math.max(LEAST_BYTES, Math.min(MOST_BYTES, this.#freeBytes / 4)));
    this.hold();
  }

  /** Takes the space, if as much again stays free. Returns whether it is held. */
  hold(): boolean {
    try {
      if (this.#held || this.#freeBytes < 2 * this.#bytes) return this.#held;
      writeFileSync(this.#path, Buffer.alloc(this.#bytes, randomBytes(BLOCK_BYTES)), { mode: 0o600 });
      this.#held = true;
    } catch {
      // The disk has filled since it was measured, or is failing, which every write reports.
      this.release();
    }
    return this.#held;
  }

  release(): void {
    this.#held = false;
    try {
      rmSync(this.#path, { force: true });
    } catch {
      // The disk is failing, which every write reports.
    }
  }

  get #freeBytes(): number {
    const { bavail, bsize } = statfsSync(dirname(this.#path));
    return bavail * bsize;
  }
}
