import { compare, medians, times } from "../rounds.js";
import { systems } from "../systems/index.js";
import { Tally } from "../tally.js";

export function measure(rig) {
  return runsOn(rig, ["pooled", "threadwire", "embedded", "langgraphApi", "inProcess"]);
}

export function runsOn(rig, names) {
  const [runs, tokens] = rig.quick ? [20, 30] : [200, 150];
  const script = { tokens, everyMs: 20 };

  async function throughServer(system, count) {
    const tally = new Tally();
    const chats = await times(count, () => system.chat(tally.reader(tokens)));
    await system.settled?.();
    const figures = await timed(system.processes, async () => {
      await Promise.all(chats.map((chat) => chat.run(script)));
      await system.settled?.();
    });
    for (const chat of chats) chat.close();
    await tally.complete();
    return figures;
  }

  async function timed(processes, work) {
    const began = performance.now();
    const cpu = await rig.cpu(processes, work);
    return { cpuUs: cpu / (runs * tokens), perSecond: (runs * tokens) / ((performance.now() - began) / 1000) };
  }

  return compare(rig, systems(names), async (start) => {
    const { alone, ...system } = await start();
    return medians(rig, (warming) => {
      const count = warming ? runs / 4 : runs;
      return alone ? timed([alone], () => alone.call("runs", count, script)) : throughServer(system, count);
    });
  });
}
