const FIRST_MS = 250;
const LONGEST_MS = 15_000;

/** How long to wait after this many failures. It is random, so that a dead pod's clients do not return together. */
export function backoff(failures: number): number {
  return Math.min(FIRST_MS * 2 ** failures, LONGEST_MS) * (0.25 + 0.75 * Math.random());
}
