import { createHash } from "node:crypto";

/** A stream of choices that depends only on the seed and its name, so one actor's timing does not change another's. */
export function randomOf(seed, name) {
  let drawn = 0;
  const next = () => createHash("sha256").update(`${seed} ${name} ${drawn++}`).digest().readUInt32BE() / 2 ** 32;
  return {
    between: (low, high) => low + next() * (high - low),
    pick: (items) => items[Math.floor(next() * items.length)],
  };
}
