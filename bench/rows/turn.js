import { medians, times } from "../rounds.js";
import { systems } from "../systems/index.js";
import { Tally } from "../tally.js";

export const SHORT_TURN = { tokens: 10 };
const TURNS_PER_ROUND = 10;

export async function shortTurn(client, thread) {
  const tally = new Tally();
  client.onText = tally.reader(SHORT_TURN.tokens);
  await client.turn(thread, SHORT_TURN);
  await tally.complete();
}

/** Each gives the function that does a round's turns at a length of conversation, and the processes whose CPU counts. */
async function served(system) {
  const client = await system.connect();
  const thread = await client.thread();
  let turns = 0;
  const turn = () => (turns++, shortTurn(client, thread));
  // Code that is still being compiled would count against the shorter conversation alone.
  const spare = await times(50, () => client.thread());
  const warmUp = (count) => times(count, (index) => shortTurn(client, spare[index % spare.length]), 1);
  return { processes: system.processes, turn, warmUp, reach: (length) => times(length - turns, turn, 1) };
}

function inProcess({ alone }) {
  const turn = () => alone.call("turn", SHORT_TURN);
  const reach = (length) => alone.call("remember", length, SHORT_TURN);
  return { processes: [alone], turn, reach, warmUp: (count) => times(count, turn, 1) };
}

export async function measure(rig) {
  const lengths = rig.quick ? { shortMs: 10, longMs: 100 } : { shortMs: 100, longMs: 1000 };
  const results = {};
  for (const [name, start] of Object.entries(systems(["threadwire", "embedded", "inProcess"]))) {
    console.log(`  ${name}`);
    const system = await start(rig);
    const { processes, turn, reach, warmUp } = await (system.alone ? inProcess(system) : served(system));
    await warmUp(rig.quick ? 20 : 3000);
    results[name] = { discarded: [] };
    for (const [figure, length] of Object.entries(lengths)) {
      await reach(length);
      const round = async () => ({
        ms: (await rig.cpu(processes, () => times(TURNS_PER_ROUND, turn, 1), figure)) / TURNS_PER_ROUND / 1000,
      });
      const { ms, discarded } = await medians(rig, round);
      Object.assign(results[name], { [figure]: ms }).discarded.push(...discarded);
    }
    await rig.clear();
  }
  return results;
}
