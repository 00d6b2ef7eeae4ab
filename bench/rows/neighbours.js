import { setTimeout as sleep } from "node:timers/promises";
import { medians, percentile, times } from "../rounds.js";
import { threadwire } from "../systems/threadwire.js";
import { Tally } from "../tally.js";

const COMPANY = { quiet: [], flood: ["flood"], frames: ["frames"], deaf: ["deaf"], all: ["deaf", "flood", "frames"] };
const EVERY_MS = 40;

/**
 * From `enqueue` to the first token, for a user who starts a run every 40 ms. The runs start on time whether or not
 * earlier ones have been answered, so a stall counts for all that it holds up.
 */
async function delays(system, count, principal, begin) {
  const client = await system.connect(principal);
  const threads = await times(count, () => client.thread());
  const tally = new Tally();
  const readers = new Map();
  client.onText = (text, thread) => readers.get(thread)(text);
  await begin();
  const taken = [];
  const run = async (thread, index) => {
    await sleep(index * EVERY_MS);
    const began = performance.now();
    readers.set(thread, tally.reader(1, { onToken: () => taken.push(performance.now() - began) }));
    await client.turn(thread, { tokens: 1 });
  };
  await Promise.all(threads.map(run));
  client.close();
  await tally.complete();
  return taken;
}

async function round(rig, system, name, count) {
  const neighbours = rig.process("servers/neighbours.js", { env: { POD_PORT: new URL(system.reader.url).port } });
  let taken;
  let deaf;
  const begin = async () => (deaf = await neighbours.call("begin", COMPANY[name]));
  await rig.cpu(system.processes, async () => (taken = await delays(system, count, crypto.randomUUID(), begin)), name);
  const sent = await neighbours.call("sent");
  await neighbours.stop();
  if (name !== "quiet" && sent === 0) throw new Error("The neighbours sent nothing.");
  if (deaf) await remove(system, deaf);
  const peakMb = (await system.reader.call("peakMemory")) / 2 ** 20;
  return { p50Ms: percentile(taken, 0.5), p99Ms: percentile(taken, 0.99), peakMb, sent };
}

/** So that its run does not reach into the next round. The closed sockets may still count against their principal. */
async function remove(system, { principal, thread }) {
  await sleep(200);
  const client = await system.connect(principal);
  await client.send("delete", { thread_id: thread });
  client.close();
}

export async function measure(rig) {
  const count = rig.quick ? 20 : 100;
  const results = {};
  for (const name of Object.keys(COMPANY)) {
    console.log(`  ${name}`);
    const system = await threadwire(rig, { limits: {}, node: ["--max-old-space-size=256"] });
    const rounds = (warming) => round(rig, system, warming ? "quiet" : name, count);
    results[name] = await medians(rig, rounds).catch((error) => {
      console.error(`  ${error.message}`);
      process.exitCode = 1;
      return { rounds: [], discarded: [error.message.split("\n")[0]] };
    });
    await rig.clear();
  }
  return results;
}
