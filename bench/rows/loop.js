import { compare, medians } from "../rounds.js";
import { systems } from "../systems/index.js";
import { Tally } from "../tally.js";

async function throughServer(system, script) {
  const tally = new Tally();
  const client = Object.assign(await system.connect(), { onText: tally.reader(1) });
  await client.turn(await client.thread("loop"), script);
  client.close();
  await tally.complete();
}

export function measure(rig) {
  const script = { steps: rig.quick ? 10 : 100 };
  return compare(rig, systems(["threadwire", "embedded", "inProcess"]), async (start) => {
    const { alone, ...system } = await start();
    const work = () => (alone ? alone.call("loop", script) : throughServer(system, script));
    return medians(rig, async () => ({ cpuMs: (await rig.cpu(alone ? [alone] : system.processes, work)) / 1000 }));
  });
}
