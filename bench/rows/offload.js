import { medians, percentile, times } from "../rounds.js";
import { threadwire } from "../systems/threadwire.js";

const TURN = { tokens: 100 };
const SNAPSHOTS = 50;

const tiered = (rig, offloadAfter) => threadwire(rig, { store: "both", args: ["--offload-after", offloadAfter] });

/** Resolves once Redis holds no thread. */
function emptied(rig, { redis, settled }) {
  return rig.until(async () => (await settled(), (await redis.client.zcard("threadwire:due:offloads")) === 0));
}

async function snapshots(rig, leaves) {
  const system = await tiered(rig, leaves ? "1s" : "1h");
  const client = await system.connect();
  const thread = await client.thread();
  await times(rig.quick ? 10 : 100, () => client.turn(thread, TURN), 1);
  await (leaves ? emptied(rig, system) : system.settled());
  const timed = async () => {
    const began = performance.now();
    await client.snapshot(thread);
    return performance.now() - began;
  };
  const figures = await medians(rig, async () => ({ snapshotMs: percentile(await times(SNAPSHOTS, timed, 1), 0.5) }));
  await rig.clear();
  return figures;
}

async function memory(rig) {
  const system = await tiered(rig, "1s");
  const { client: redis } = system.redis;
  const client = await system.connect();
  const usedAfter = async (threads) => {
    await times(threads, () => client.send("create", { graph: "chat", title: "A thread" }));
    await emptied(rig, system);
    // A commit and a thread that left each have a key for two minutes.
    if (!rig.quick) await rig.until(async () => /expires=0/.test(await redis.info("keyspace")));
    return /used_memory:(\d+)/.exec(await redis.info("memory"))[1] / 2 ** 20;
  };
  const few = rig.quick ? 100 : 10_000;
  const [fewMb, manyMb] = [await usedAfter(few), await usedAfter(9 * few)];
  return { fewMb, manyMb, growthMb: Math.abs(manyMb - fewMb) };
}

export async function measure(rig) {
  return {
    inRedis: await snapshots(rig, false),
    offloaded: { ...(await snapshots(rig, true)), ...(await memory(rig)) },
  };
}
