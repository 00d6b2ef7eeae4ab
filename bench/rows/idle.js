import { compare, medians, times } from "../rounds.js";
import { systems } from "../systems/index.js";

export function measure(rig) {
  const connections = rig.quick ? 1000 : 10_000;
  return compare(rig, systems(["threadwire", "socketIo", "ws"]), (start) => {
    // A process keeps pages that it has once used, so each round has a new one.
    const round = async () => {
      const system = await start();
      const connect = (count, name) => times(count, (index) => system.connect(`${name}-${index}`));
      await connect(connections / 20, "early");
      const before = await system.reader.call("memory");
      const handles = await system.reader.call("handles");
      await connect(connections, "user");
      const after = await system.reader.call("memory");
      if ((await system.reader.call("handles")) - handles < connections * 0.99)
        throw new Error("Sockets were dropped.");
      await rig.clear();
      const each = (name) => (after[name] - before[name]) / connections / 1024;
      return { rssKb: each("rss"), heapKb: each("heap") };
    };
    return medians(rig, round, { warmUp: false });
  });
}
