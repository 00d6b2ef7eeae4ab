import type { Suspect } from "./suspect.ts";

const LOOK_MS = 50;
/** How long a run waits for its turn after its second crash. Each further crash doubles it. */
const PATIENCE_MS = 60_000;
/** A suspect is cleared when it has run for this long, plus so many times as long as its pod lived before. */
const WATCH_MS = 2000;
const WATCH_FACTOR = 4;
/** The leases of a dead pod's runs end up to a quarter of a lease apart, and each then waits for a sweep. */
const gatheringMs = (leaseMs: number) => Math.min(leaseMs / 4 + 500, 3000);

interface Waiter {
  suspect: Suspect;
  since: number;
  /** `begun` resolves once the attempt is on record. It is left out for a run that stops waiting without a turn. */
  resolve(begun?: Promise<void>): void;
}

/**
 * Finds which run kills or stalls pods, by deciding when each of a pod's suspects goes on. Most crashes are no run's
 * fault, so after one they all go on at once. After more they take turns: singly, or in groups where there are too many
 * to try singly in time. Only a crash during a turn alone convicts. Runs that are not suspects never wait.
 */
export class Trials {
  readonly #leaseMs: number;
  readonly #waiters = new Set<Waiter>();
  /** The suspects that are running, each with the timer that ends its watch. */
  readonly #watched = new Map<Suspect, NodeJS.Timeout>();
  /** Resolves once the store knows that each earlier turn alone is over, so that the next suspect's crash convicts nobody else. */
  #turnsEnded: Promise<void> = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(leaseMs: number) {
    this.#leaseMs = leaseMs;
  }

  /** Resolves when the run may go on, or when it has left or the pod drains. */
  turnOf(suspect: Suspect): Promise<void> {
    if (this.#closed) return Promise.resolve();
    return new Promise((resolve) => {
      this.#waiters.add({ suspect, since: performance.now(), resolve });
      this.#look();
    });
  }

  leave(suspect: Suspect): void {
    for (const waiter of this.#waiters)
      if (waiter.suspect === suspect && this.#waiters.delete(waiter)) waiter.resolve();
    this.#unwatch(suspect);
    this.#beforeNextTurn(suspect.end());
  }

  /** Nobody is cleared from now on, as the pod may be draining because of a suspect. */
  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
    for (const { suspect } of this.#waiters) this.leave(suspect);
    for (const timer of this.#watched.values()) clearTimeout(timer);
  }

  #look(): void {
    const now = performance.now();
    const lone = this.#lone;
    const ready = (waiter: Waiter) => (waiter.suspect.crashes < 2 && !lone) || this.#deadlineOf(waiter) <= now;
    for (const waiter of [...this.#waiters].filter(ready)) this.#admit(waiter, false);
    if (this.#watched.size === 0) {
      const group = this.#nextGroup(now);
      for (const waiter of group) this.#admit(waiter, group.length === 1);
    }
    clearTimeout(this.#timer);
    if (this.#waiters.size > 0) this.#timer = setTimeout(() => this.#look(), LOOK_MS);
  }

  /** Picks suspects with the most crashes. The group is as small as it can be while all the others still get a turn in time. */
  #nextGroup(now: number): Waiter[] {
    const waiters = [...this.#waiters];
    if (waiters.every(({ since }) => now - since < gatheringMs(this.#leaseMs))) return [];
    const most = Math.max(...waiters.map(({ suspect }) => suspect.crashes));
    const peers = waiters.filter(({ suspect }) => suspect.crashes === most);
    peers.sort((a, b) => a.suspect.livedMs - b.suspect.livedMs);
    const turns = 1 + Math.floor((this.#deadlineOf(peers[0]!) - now) / watchMs(peers[0]!.suspect));
    return peers.slice(0, Math.ceil(peers.length / turns));
  }

  #admit(waiter: Waiter, alone: boolean): void {
    const { suspect } = waiter;
    this.#waiters.delete(waiter);
    this.#beforeNextTurn(this.#lone?.share());
    // Nothing says how long the first attempt ran, so outliving a watch does not clear a run of its first crash.
    const first = suspect.crashes < 2;
    const watchEnded = () => {
      this.#unwatch(suspect);
      if (!first) this.#beforeNextTurn(suspect.clear());
    };
    this.#watched.set(suspect, setTimeout(watchEnded, first ? this.#firstWatchMs : watchMs(suspect)));
    waiter.resolve(Promise.all([this.#turnsEnded, suspect.begin(alone)]).then(() => {}));
  }

  /** If the write fails, its run has lost its lease and is not this pod's any more. */
  #beforeNextTurn(write: Promise<void> | undefined): void {
    if (write) this.#turnsEnded = Promise.allSettled([this.#turnsEnded, write]).then(() => {});
  }

  #unwatch(suspect: Suspect): void {
    clearTimeout(this.#watched.get(suspect));
    this.#watched.delete(suspect);
  }

  #deadlineOf({ suspect: { crashes }, since }: Waiter): number {
    return since + (crashes < 2 ? this.#firstWatchMs : PATIENCE_MS * 2 ** (crashes - 2));
  }

  /** How long a run with one crash holds up a turn alone, and how long such a turn holds it up. */
  get #firstWatchMs(): number {
    return Math.min(Math.max(this.#leaseMs, 2 * WATCH_MS), 10_000);
  }

  get #lone(): Suspect | undefined {
    const [first] = this.#watched.keys();
    return first?.alone ? first : undefined;
  }
}

function watchMs({ livedMs }: Suspect): number {
  return WATCH_MS + WATCH_FACTOR * livedMs;
}
