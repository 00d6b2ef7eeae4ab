import { compare, medians, percentile, times } from "../rounds.js";
import { systems } from "../systems/index.js";
import { Tally } from "../tally.js";
import { now } from "../tokens.js";

/** The first token comes at once. The second would come long after the cancel. */
const SCRIPT = { tokens: 2, everyMs: 60_000 };

async function startAndStop(system) {
  const tally = new Tally();
  const chat = await system.chat(tally.reader(1));
  const name = crypto.randomUUID();
  const began = now();
  const ended = chat.run({ ...SCRIPT, name }, { cancelled: true }).then(now);
  await Promise.race([tally.complete(), ended]);
  const heard = now();
  const [over] = await Promise.all([ended, chat.cancel()]);
  const stopped = await system.processes[0].call("stoppedAt", name);
  chat.close();
  await tally.complete();
  return { first: heard - began, stop: stopped - heard, cancel: over - heard };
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
      return { firstTokenMs: median("first"), ...(!alone && { stopMs: median("stop"), cancelMs: median("cancel") }) };
    });
  });
}
