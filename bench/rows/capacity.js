import { compare, medians } from "../rounds.js";
import { systems, UNPACED } from "../systems/index.js";
import { stream } from "./streaming.js";

const P99_MS = 25;
const STEP = 50;
const MOST_STREAMS = 1000;

/** The most streams whose p99 delay is within the bound, found by halving the range. */
export function measure(rig) {
  const [tokens, most] = rig.quick ? [20, 2 * STEP] : [100, MOST_STREAMS];
  return compare(rig, systems(["threadwire", "socketIo"], { pods: 2, args: UNPACED }), async (start) => {
    const system = await start();
    const relay = (streams) => stream(rig, system, { streams, readers: 1, tokens });
    await relay(2 * STEP);
    let best = { streams: 0, discarded: [] };
    for (let tooMany = most + STEP; tooMany - best.streams > STEP;) {
      const streams = STEP * Math.floor((best.streams + tooMany) / 2 / STEP);
      const round = async () => ({ p99Ms: (await relay(streams)).p99Ms });
      const figures = await medians(rig, round, { warmUp: false });
      if (figures.p99Ms <= P99_MS) best = { streams, ...figures };
      else tooMany = streams;
    }
    return best;
  });
}
