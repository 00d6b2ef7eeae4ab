import { compare, medians } from "../rounds.js";
import { systems, UNPACED } from "../systems/index.js";
import { stream } from "./streaming.js";

export function measure(rig) {
  const [readers, tokens] = rig.quick ? [100, 20] : [1000, 100];
  return compare(
    rig,
    systems(["threadwire", "embedded", "socketIo", "ws"], { pods: 2, args: UNPACED }),
    async (start) => {
      const system = await start();
      return medians(rig, async (warming) => {
        const { cpu, p50Ms, p99Ms } = await stream(rig, system, {
          streams: 1,
          readers,
          tokens: warming ? tokens / 2 : tokens,
        });
        return { perCpuSecond: (readers * tokens) / (cpu / 1e6), p50Ms, p99Ms };
      });
    },
  );
}
