import { Undelivered } from "./tally.js";

const ROUNDS = 3;
const SPARE_ROUNDS = 2;
export const MOST_ROUNDS = 1 + ROUNDS + SPARE_ROUNDS;

export function percentile(values, share) {
  return Float64Array.from(values).toSorted()[Math.ceil(values.length * share) - 1];
}

/**
 * The median of each figure that `round` returns, with the rounds behind it. A round that loses or repeats a token
 * does not count, and with too few that do, there are no figures. A first round only warms up, and is told so.
 */
export async function medians(rig, round, { warmUp = true } = {}) {
  const wanted = rig.quick ? 1 : ROUNDS;
  const rounds = [];
  const discarded = [];
  const attempt = (warming) =>
    rig
      .inTurn(() => round(warming))
      .catch((error) => {
        if (!(error instanceof Undelivered)) throw error;
        console.warn(`  a round does not count: ${error.message}`);
        discarded.push(error.message);
      });
  if (warmUp) await attempt(true);
  while (rounds.length < wanted && discarded.length <= SPARE_ROUNDS) {
    const figures = await attempt(false);
    if (figures) rounds.push(figures);
  }
  const names = rounds.length === wanted ? Object.keys(rounds[0]) : [];
  const median = (name) =>
    percentile(
      rounds.map((figures) => figures[name]),
      0.5,
    );
  return { ...Object.fromEntries(names.map((name) => [name, median(name)])), rounds, discarded };
}

/** Measures one system after another, each with the machine to itself. */
export async function compare(rig, systems, measure) {
  const results = {};
  for (const [name, start] of Object.entries(systems)) {
    console.log(`  ${name}`);
    results[name] = await measure(() => start(rig), name);
    await rig.clear();
  }
  return results;
}

/** The results of `work(index)` for each index, with a bounded number under way. */
export async function times(count, work, atOnce = 50) {
  const results = [];
  let next = 0;
  const worker = async () => {
    for (let index = next++; index < count; index = next++) results[index] = await work(index);
  };
  await Promise.all(Array.from({ length: atOnce }, worker));
  return results;
}
