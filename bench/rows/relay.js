import { compare, medians, times } from "../rounds.js";
import { systems } from "../systems/index.js";
import { stream } from "./streaming.js";

export function measure(rig) {
  const tokens = rig.quick ? 50 : 200;
  const all = systems(["threadwire", "unpaced", "embedded", "socketIo", "socketIoPaced", "ws"], { pods: 2 });
  return compare(rig, all, async (start) => {
    const streams = rig.quick ? 50 : 500;
    const each = (total) => total / (streams * tokens);
    const system = await start();
    return medians(rig, async (warming) => {
      const before = await storedBytes(system.redis);
      const size = { streams: warming ? streams / 5 : streams, readers: 1, tokens };
      const { cpu, shares, ...delays } = await stream(rig, system, size);
      const figures = { cpuUs: each(cpu), loadUs: each(shares.load), ...delays };
      if (!system.redis) return figures;
      const bytes = each((await storedBytes(system.redis)) - before);
      return {
        ...figures,
        writerUs: each(shares.writer),
        readerUs: each(shares.reader),
        redisUs: each(shares.redis),
        bytes,
      };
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
