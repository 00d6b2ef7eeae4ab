/** A "new" run has just become ready, a "due" one has come to the front of the line, and a "stop" only needs settling. */
export type Claim = "new" | "due" | "stop";

/** Counts the runs that a pod has, or is about to claim. */
export class Capacity {
  readonly #size: number;
  #taken = 0;
  #closed = false;
  #crowded = false;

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

  /** The pod has been full, so runs may be waiting in line, and a new one must not go ahead of them. */
  get crowded(): boolean {
    return this.#crowded;
  }

  take(claim: Claim): boolean {
    // Settling a stopped run is brief, and must not wait for a place.
    const allowed = claim === "stop" ? this.open : this.free > 0 && (claim === "due" || !this.#crowded);
    if (allowed && ++this.#taken >= this.#size) this.#crowded = true;
    return allowed;
  }

  lineEnded(): void {
    this.#crowded = this.free === 0;
  }

  release(): void {
    this.#taken--;
  }

  close(): void {
    this.#closed = true;
  }
}

/** The place in a pod's capacity that one draft may take, for the run that it claims. */
export class Place {
  readonly #capacity: Capacity;
  readonly #claim: Claim;
  #held = false;

  constructor(capacity: Capacity, claim: Claim) {
    this.#capacity = capacity;
    this.#claim = claim;
  }

  /** Returns whether the pod has room. `toStop` says that the run only needs settling. */
  take(toStop = false): boolean {
    return (this.#held ||= this.#capacity.take(toStop ? "stop" : this.#claim));
  }

  /** The draft is committed, so the place is the run's until that leaves the pod. */
  giveToRun(): void {
    this.#held = false;
  }

  release(): void {
    if (this.#held) this.#capacity.release();
    this.#held = false;
  }
}
