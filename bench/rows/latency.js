import { compare, medians, percentile, times } from "../rounds.js";
import { systems } from "../systems/index.js";
import { Tally } from "../tally.js";

/** The first token comes at once. The second would come long after the cancel. */
const SCRIPT = { tokens: 2, everyMs: 60_000 };

async function startAndStop(system) {
  const tally = new Tally();
  const chat = await system.chat(tally.reader(1));
  const began = performance.now();
  const ended = chat.run(SCRIPT, { cancelled: true }).then(() => performance.now());
  await Promise.race([tally.complete(), ended]);
  const heard = performance.now();
  const [stopped] = await Promise.all([ended, chat.cancel()]);
  chat.close();
  await tally.complete();
  return { first: heard - began, cancel: stopped - heard };
}

export function measure(rig) {
  const samples = rig.quick ? 5 : 15;
  return compare(rig, systems(["threadwire", "embedded", "langgraphApi", "tenWorkers", "inProcess"]), async (start) => {
    const { alone, ...system } = await start();
    const sample = alone ? () => alone.call("firstToken") : () => startAndStop(system);
    return medians(rig, async (warming) => {
      let taken;
      const work = async () => {
        taken = await times(warming ? samples * 20 : samples, sample, warming ? 50 : 1);
      };
      await rig.cpu(alone ? [alone] : system.processes, work);
      const median = (name) =>
        percentile(
          taken.map((each) => each[name]),
          0.5,
        );
      return { firstTokenMs: median("first"), ...(!alone && { cancelMs: median("cancel") }) };
    });
  });
}
