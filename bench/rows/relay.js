import { compare, medians, times } from "../rounds.js";
import { systems } from "../systems/index.js";
import { stream } from "./streaming.js";

export function measure(rig) {
  const [streams, tokens] = rig.quick ? [50, 50] : [500, 200];
  return compare(rig, systems(["threadwire", "embedded", "socketIo", "ws"], { pods: 2 }), async (start) => {
    const system = await start();
    return medians(rig, async (warming) => {
      const before = await storedBytes(system.redis);
      const size = { streams: warming ? streams / 5 : streams, readers: 1, tokens };
      const { cpu, ...delays } = await stream(rig, system, size);
      const bytes = (await storedBytes(system.redis)) - before;
      return { cpuUs: cpu / (streams * tokens), ...delays, ...(system.redis && { bytes: bytes / (streams * tokens) }) };
    });
  });
}

/** Every key counts, but for the sessions that Socket.IO keeps for a while after a socket breaks. */
async function storedBytes(redis) {
  if (!redis) return 0;
  const keys = (await redis.client.keys("*")).filter((key) => !key.startsWith("sio:session:"));
  const sizes = await times(keys.length, (index) => redis.client.memory("USAGE", keys[index], "SAMPLES", 0));
  return sizes.reduce((sum, size) => sum + size, 0);
}
