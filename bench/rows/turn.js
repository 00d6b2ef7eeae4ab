import { medians, times } from "../rounds.js";
import { systems } from "../systems/index.js";
import { Tally } from "../tally.js";

export const SHORT_TURN = { tokens: 10 };
/** With fewer, the figure comes out low and varies twofold. */
const TURNS_PER_ROUND = 100;
/** How much of its length a conversation gains in a round. The middle round, after one to warm up, is at that length. */
const GAIN = 0.1;

export async function shortTurn(client, thread) {
  const tally = new Tally();
  client.onText = tally.reader(SHORT_TURN.tokens);
  await client.turn(thread, SHORT_TURN);
  await tally.complete();
}

/** Each gives the processes whose CPU counts, and for a length of conversation the function that does a turn there. */
async function served(system) {
  const client = await system.connect();
  const turnsOn = async (count) => {
    const threads = await times(count, () => client.thread());
    return (index) => shortTurn(client, threads[index % count]);
  };
  const reach = async (length, perRound) => {
    const count = perRound / (length * GAIN);
    const turn = await turnsOn(count);
    await times(count * length * (1 - 2.5 * GAIN), turn, 1);
    return turn;
  };
  return { processes: system.processes, reach, spareTurn: await turnsOn(50) };
}

function inProcess({ alone }) {
  const turn = () => alone.call("turn", SHORT_TURN);
  const reach = (length) => alone.call("remember", length, SHORT_TURN).then(() => turn);
  return { processes: [alone], reach, spareTurn: turn };
}

export async function measure(rig) {
  const lengths = rig.quick ? { shortMs: 10, longMs: 100 } : { shortMs: 100, longMs: 1000 };
  const perRound = rig.quick ? 10 : TURNS_PER_ROUND;
  const results = {};
  for (const [name, start] of Object.entries(systems(["threadwire", "embedded", "inProcess"]))) {
    console.log(`  ${name}`);
    const system = await start(rig);
    const { processes, reach, spareTurn } = await (system.alone ? inProcess(system) : served(system));
    // Code that is still being compiled would count against the shorter conversation alone.
    await times(rig.quick ? 20 : 3000, spareTurn, 1);
    results[name] = { discarded: [] };
    for (const [figure, length] of Object.entries(lengths)) {
      const turn = await reach(length, perRound);
      const round = async () => ({
        ms: (await rig.cpu(processes, () => times(perRound, turn, 1), figure)) / perRound / 1000,
      });
      const { ms, discarded } = await medians(rig, round);
      Object.assign(results[name], { [figure]: ms }).discarded.push(...discarded);
    }
    await rig.clear();
  }
  return results;
}
