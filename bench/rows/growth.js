import { setTimeout as sleep } from "node:timers/promises";
import { medians, times } from "../rounds.js";
import { threadwire } from "../systems/threadwire.js";
import { Tally } from "../tally.js";

const SCRIPT = { tokens: 10 };
const PAGE = 20;
const QUEUES = 10;

async function turn(client, thread) {
  const tally = new Tally();
  client.onText = tally.reader(SCRIPT.tokens);
  await client.turn(thread, SCRIPT);
  await tally.complete();
}

const create = async (client) => (await client.send("create", { graph: "chat", title: "A thread" })).thread_id;

/** What can grow: its usual size, and how to add more of it. The snapshot is of `thread`. */
const GROWTH = {
  threads: { usual: 1000, add: ({ client }, count) => times(count, () => create(client)) },
  turns: { usual: 100, add: ({ client, thread }, count) => times(count, () => turn(client, thread), 1) },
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
      scene.paused ??= await times(QUEUES, async (index) => {
        const thread = index === 0 ? scene.thread : await client.thread();
        await client.turn(thread, "pause", "run.paused");
        return thread;
      });
      const text = JSON.stringify(SCRIPT);
      await times(count, (index) => client.send("enqueue", { thread_id: scene.paused[index % QUEUES], text }));
    },
  },
};

/** A pod and a store for one thing to grow in, with a full page of threads and its code warm. */
async function stage(rig, store, what) {
  const system = await threadwire(rig, { embedded: store === "embedded" });
  const client = await system.connect();
  await times(PAGE, () => create(client));
  const thread = await client.thread();
  await turn(client, thread);
  // Code that is still being compiled at the usual size would hide growth.
  await times(rig.quick ? 0 : 1000, () => Promise.all([client.snapshot(thread), client.send("list")]), 1);
  return { store, what, system, client, thread, size: 0 };
}

async function cpuEach(rig, processes, count, work, label) {
  return (await rig.cpu(processes, () => times(count, work, 1), label)) / count / 1000;
}

function operations(rig, { what, size, system, client, thread }) {
  return medians(rig, async () => {
    const count = rig.quick ? 10 : 50;
    const each = (name, work) => cpuEach(rig, system.processes, count, work, `${what}-${size}-${name}`);
    return {
      snapshotMs: await each("snapshot", () => client.snapshot(thread)),
      listMs: await each("list", () => client.send("list", { limit: PAGE })),
    };
  });
}

async function turns(rig, scene, alone) {
  const { size, system, client, thread } = scene;
  const count = rig.quick ? 2 : 5;
  await alone.call("remember", size, SCRIPT);
  await times(count * 10, () => alone.call("turn", SCRIPT), 1);
  const round = async () => {
    const turnMs = await cpuEach(rig, system.processes, count, () => turn(client, thread), `turn-${size}`);
    const graphMs = await cpuEach(rig, [alone], count, () => alone.call("turn", SCRIPT));
    scene.size += count;
    return { turnMs, graphMs, shareMs: turnMs - graphMs };
  };
  return medians(rig, round, { warmUp: false });
}

async function idle(rig, { what, size, system }) {
  const seconds = rig.quick ? 1 : 5;
  const round = async () => {
    const cpu = await rig.cpu(system.processes, () => sleep(seconds * 1000), `${what}-${size}-idle`);
    return { idleMs: cpu / 1000 / seconds };
  };
  return medians(rig, round, { warmUp: false });
}

export async function measure(rig) {
  const alone = rig.process("servers/in-process.js", { node: ["--import", "tsx"] });
  const kinds = ["threadwire", "embedded"].flatMap((store) => Object.keys(GROWTH).map((what) => [store, what]));
  const scenes = await times(kinds.length, (index) => stage(rig, ...kinds[index]), 2);
  const results = [];
  for (const factor of [1, 10]) {
    const grow = async (scene) => {
      const size = (GROWTH[scene.what].usual * factor) / (rig.quick ? 10 : 1);
      await GROWTH[scene.what].add(scene, size - scene.size);
      scene.size = size;
    };
    await Promise.all(scenes.map(grow));
    const measured = [];
    for (const scene of scenes) {
      const { store, what, size } = scene;
      console.log(`  ${store}, ${size} ${what}`);
      const ofTurn = what === "turns" ? await turns(rig, scene, alone) : undefined;
      measured.push({ store, what, size, turn: ofTurn, operations: await operations(rig, scene) });
      await scene.system.writer.call("memory");
    }
    // Idle pods do not disturb each other, so they share the wait.
    const idles = await Promise.all(scenes.map((scene) => idle(rig, scene)));
    results.push(...measured.map((figures, index) => ({ ...figures, idle: idles[index] })));
  }
  return results;
}
