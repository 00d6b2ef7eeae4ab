import { compare, medians, MOST_ROUNDS, times } from "../rounds.js";
import { systems, UNPACED } from "../systems/index.js";
import { Tally } from "../tally.js";

/** Enough for a profile of the round to show where its time goes. */
const REPLAYS_PER_ROUND = 20;

export function measure(rig) {
  const events = rig.quick ? 1000 : 10_000;
  const options = { args: ["--retain-events", String(events * 2), ...UNPACED] };
  return compare(rig, systems(["threadwire", "embedded", "socketIo"], options), async (start) => {
    const system = await start();
    const stream = await system.open();
    const first = new Tally();
    const away = await times(MOST_ROUNDS * REPLAYS_PER_ROUND, () => system.listen(stream, first.reader(1)));
    let read = first.reader(1);
    const witness = await system.listen(stream, (text) => read(text));
    await system.writer.call("say", stream, 0);
    await first.complete();
    for (const socket of away) socket.close();

    // Each token waits for the one before it, so that none are joined into one event.
    for (let from = 1; from <= events; from++) {
      const tally = new Tally();
      read = tally.reader(1, { from });
      await system.writer.call("say", stream, from);
      await tally.complete();
    }
    witness.close();

    return medians(rig, async () => {
      const tally = new Tally();
      const sockets = [];
      const began = performance.now();
      const cpu = await rig.cpu(system.processes, async () => {
        for (const socket of away.splice(0, REPLAYS_PER_ROUND)) {
          sockets.push(await socket.rejoin(tally.reader(events, { from: 1 })));
          await tally.complete();
        }
      });
      const wallMs = (performance.now() - began) / REPLAYS_PER_ROUND;
      for (const socket of sockets) socket.close();
      await tally.complete();
      return { cpuMs: cpu / 1000 / REPLAYS_PER_ROUND, wallMs };
    });
  });
}
