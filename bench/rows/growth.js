import { setTimeout as sleep } from "node:timers/promises";
import { medians, times } from "../rounds.js";
import { threadwire } from "../systems/threadwire.js";
import { SHORT_TURN, shortTurn } from "./turn.js";

const PAGE = 20;
const QUEUES = 10;

const create = async (client) => (await client.send("create", { graph: "chat", title: "A thread" })).thread_id;

/** What can grow: its usual size, and how to add to it. The snapshot is of `thread`. */
const GROWTH = {
  threads: { usual: 1000, add: ({ client }, count) => times(count, () => create(client)) },
  turns: { usual: 100, add: ({ client, thread }, count) => times(count, () => shortTurn(client, thread), 1) },
  branches: {
    usual: 10,
    async add({ client, thread }, count) {
      const message_id = (await client.snapshot(thread)).messages[0].id;
      const fork = () => client.send("fork", { thread_id: thread, message_id });
      await times(count, () => client.until("run.completed", thread, fork), 1);
    },
  },
  subscriptions: {
    usual: 100,
    async add({ system }, count) {
      const other = await system.connect("other");
      await times(count, () => other.thread());
    },
  },
  queued: {
    usual: 100,
    async add(scene, count) {
      const { client } = scene;
      const paused = await times(QUEUES, async (index) => {
        const thread = index === 0 ? scene.thread : await client.thread();
        await client.turn(thread, "pause", "run.paused");
        return thread;
      });
      const text = JSON.stringify(SHORT_TURN);
      await times(count, (index) => client.send("enqueue", { thread_id: paused[index % QUEUES], text }));
    },
  },
};

/** A pod and a store in which one thing has grown to `size`, with a full page of threads and its code warm. */
async function stage(rig, store, what, size) {
  const system = await threadwire(rig, { embedded: store === "embedded" });
  const client = await system.connect();
  await times(PAGE, () => create(client));
  const thread = await client.thread();
  await shortTurn(client, thread);
  const scene = { what, system, client, thread, size };
  await GROWTH[what].add(scene, size);
  // Code that is still being compiled at the usual size would hide growth.
  await times(rig.quick ? 0 : 1000, () => Promise.all([client.snapshot(thread), client.send("list")]), 1);
  return scene;
}

async function cpuEach(rig, processes, count, work, label) {
  return (await rig.cpu(processes, () => times(count, work, 1), label)) / count / 1000;
}

/**
 * The CPU of `work` at the usual size and at ten times it. The two take turns, as the machine's speed drifts by more
 * than most of these figures grow.
 */
async function inTurns(pair, turns, work) {
  const sums = [0, 0];
  for (let done = 0; done < turns; done++)
    for (const [index, scene] of pair.entries()) sums[index] += await work(scene);
  return { usual: sums[0] / turns, tenfold: sums[1] / turns };
}

function operation(rig, pair, name, work) {
  const each = (scene) =>
    cpuEach(rig, scene.system.processes, 25, () => work(scene), `${scene.what}-${scene.size}-${name}`);
  return medians(rig, () => inTurns(pair, rig.quick ? 1 : 4, each));
}

function idle(rig, pair) {
  const seconds = rig.quick ? 1 : 5;
  const each = async ({ what, size, system }) =>
    (await rig.cpu(system.processes, () => sleep(seconds * 1000), `${what}-${size}-idle`)) / 1000 / seconds;
  const round = async () => {
    const [usual, tenfold] = await Promise.all(pair.map(each));
    return { usual, tenfold };
  };
  return medians(rig, round, { warmUp: false });
}

export async function measure(rig) {
  const results = [];
  for (const store of ["threadwire", "embedded"]) {
    const pairs = [];
    for (const [what, { usual }] of Object.entries(GROWTH)) {
      console.log(`  ${store}, ${what}`);
      const sizes = [usual, usual * 10].map((size) => size / (rig.quick ? 10 : 1));
      const pair = await Promise.all(sizes.map((size) => stage(rig, store, what, size)));
      const snapshotMs = await operation(rig, pair, "snapshot", ({ client, thread }) => client.snapshot(thread));
      const listMs = await operation(rig, pair, "list", ({ client }) => client.send("list", { limit: PAGE }));
      const figures = { store, what, sizes, snapshotMs, listMs };
      await Promise.all(pair.map(({ system }) => system.writer.call("memory")));
      pairs.push({ pair, figures });
    }
    // Idle pods do not disturb each other, so they share the wait.
    const withIdle = async ({ pair, figures }) => ({ ...figures, idleMs: await idle(rig, pair) });
    results.push(...(await Promise.all(pairs.map(withIdle))));
    await rig.clear();
  }
  return results;
}
