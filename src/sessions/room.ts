/** Counts the runs that a pod has, or is about to claim. */
export class Room {
  readonly #size: number;
  #taken = 0;
  #closed = false;

  constructor(size: number) {
    this.#size = size;
  }

  /** Whether this pod takes any work. */
  get open(): boolean {
    return this.#size > 0 && !this.#closed;
  }

  get free(): number {
    return this.open ? Math.max(0, this.#size - this.#taken) : 0;
  }

  get taken(): number {
    return this.#taken;
  }

  /** Settling a stopped run is brief, and must not wait for a place. */
  take(evenIfFull: boolean): boolean {
    const allowed = evenIfFull ? this.open : this.free > 0;
    if (allowed) this.#taken++;
    return allowed;
  }

  release(): void {
    this.#taken--;
  }

  close(): void {
    this.#closed = true;
  }
}
