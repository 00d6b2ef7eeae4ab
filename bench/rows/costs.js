// The four kinds of work by which whole servers and interfaces are compared. Each takes a system with a `chat`.
import { medians, percentile, times } from "../rounds.js";
import { Tally } from "../tally.js";
import { now } from "../tokens.js";

const SHORT_TURN = { tokens: 10 };
/** How much of its length a conversation gains in a round. The middle round, after one to warm up, is at that length. */
const GAIN = 0.1;

export const streamed = ({ quick }) => ({ runs: quick ? 10 : 50, script: { tokens: quick ? 30 : 150, everyMs: 20 } });

/** A chat whose every run checks that its tokens came once each, in order. */
async function checkedChat(system, graph) {
  let read;
  const chat = await system.chat((text) => read(text), graph);
  const run = async (script, onToken) => {
    const tally = new Tally();
    read = tally.reader(script.tokens ?? 1, { onToken });
    await chat.run(script);
    await tally.complete();
  };
  return { run, close: chat.close };
}

async function cpuMs(rig, system, work, label) {
  await system.settled?.();
  return (await rig.cpu(system.processes, () => work().then(system.settled), label)) / 1000;
}

export function tokenUs(rig, system) {
  const { runs, script } = streamed(rig);
  return medians(rig, async () => {
    const chats = await times(runs, () => checkedChat(system));
    const ms = await cpuMs(rig, system, () => Promise.all(chats.map((chat) => chat.run(script))), "token");
    for (const chat of chats) chat.close();
    return { value: (ms * 1000) / (runs * script.tokens) };
  });
}

export function firstMs(rig, system) {
  async function sample() {
    const chat = await checkedChat(system);
    const began = now();
    let first;
    await chat.run({ tokens: 2, everyMs: 5 }, () => (first ??= now() - began));
    chat.close();
    return first;
  }
  return medians(rig, async () => ({ value: percentile(await times(rig.quick ? 3 : 7, sample, 1), 0.5) }));
}

/** A short turn on a thread that has had so many. `atOnce` threads take their turns side by side. */
export async function turnMs(rig, system, { length = 100, threads = 5, atOnce = 1 } = {}) {
  const turns = rig.quick ? length / 10 : length;
  const chats = await times(threads, () => checkedChat(system));
  const take = (count) => times(threads, (index) => times(count, () => chats[index].run(SHORT_TURN), 1), atOnce);
  const perRound = Math.ceil(turns * GAIN);
  await rig.inTurn(() => take(Math.round(turns * (1 - 2.5 * GAIN))));
  const figures = await medians(rig, async () => ({
    value: (await cpuMs(rig, system, () => take(perRound), `turn-${length}`)) / (perRound * threads),
  }));
  for (const chat of chats) chat.close();
  return figures;
}

export const longMs = (rig, system) => turnMs(rig, system, { length: 1000, threads: 1 });

export function loopMs(rig, system) {
  return medians(rig, async () => {
    const chat = await checkedChat(system, "loop");
    const value = await cpuMs(rig, system, () => chat.run({ steps: rig.quick ? 5 : 50 }), "loop");
    chat.close();
    return { value };
  });
}

/** Code that is still being compiled would count against whatever is measured first. */
export async function warmUp(rig, system, turns) {
  const chats = await times(10, () => checkedChat(system));
  await Promise.all(chats.map((chat) => times(rig.quick ? 1 : turns / 10, () => chat.run(SHORT_TURN), 1)));
  for (const chat of chats) chat.close();
}

/** Brings a gateway to the speed that it has after some minutes of use. Node takes this long to compile it, and Python compiles nothing. */
export async function warmUpFully(rig, system) {
  await times(rig.quick ? 1 : 6, () => warmUp(rig, system, 500), 1);
  await times(rig.quick ? 1 : 5, () => loopMs(rig, system), 1);
}

/** One system's figures, by the names of these kinds of work. */
export async function costsOf(rig, system, kinds) {
  const figures = { discarded: [] };
  for (const [name, measure] of Object.entries(kinds)) {
    const { value, discarded } = await measure(rig, system);
    figures[name] = value;
    figures.discarded.push(...discarded);
  }
  return figures;
}
