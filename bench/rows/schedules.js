import { setTimeout as sleep } from "node:timers/promises";
import { COMMIT_ID_MS } from "../../src/store/store.ts";
import { percentile, times } from "../rounds.js";
import { threadwire } from "../systems/threadwire.js";

const SCRIPT = JSON.stringify({ tokens: 1 });
/** As many as one principal may have by default. */
const OF_A_PRINCIPAL = 100;
const EVERY_MS = 40;
/** Time enough to set a thousand schedules before they are due. */
const SET_UP_MS = 20_000;

/** Gives each of so many principals its schedules, spread over `threads` threads. Resolves with their clients. */
function scheduleFor(system, principals, threads, when) {
  const fill = async () => {
    const client = await system.connect(crypto.randomUUID());
    const ids = await times(threads, () => client.thread(), 10);
    const add = (index) => client.send("schedule", { thread_id: ids[index % threads], text: SCRIPT, ...when });
    await times(OF_A_PRINCIPAL, add, 10);
    return { client, ids };
  };
  return times(principals, fill, 4);
}

/** The CPU of an idle pod and its Redis, with some schedules that are far off and with ten times as many. */
async function idle(rig) {
  const [count, seconds] = rig.quick ? [1000, 3] : [10_000, 20];
  const holding = async (schedules) => {
    const system = await threadwire(rig);
    for (const { client } of await scheduleFor(system, schedules / OF_A_PRINCIPAL, 10, { after_ms: 86_400_000 }))
      client.close();
    return system;
  };
  const systems = [await holding(10 * count), await holding(count)];
  // Until the ids of the commits that set the schedules have expired, Redis is not idle.
  await sleep(rig.quick ? 0 : COMMIT_ID_MS + 10_000);
  const cost = async ({ processes }) => ({
    idleMs: (await rig.cpu(processes, () => sleep(seconds * 1000))) / 1000 / seconds,
  });
  const [many, few] = await Promise.all(systems.map(cost));
  await rig.clear();
  return { few, many };
}

/** A bystander's times from `enqueue` to the first token, for runs that start on time until `done` resolves. */
async function bystander(client, threads, done) {
  const began = new Map();
  const taken = [];
  const turns = [];
  client.onText = (_, thread) => taken.push(performance.now() - began.get(thread));
  const starts = setInterval(() => {
    const thread = threads.pop();
    if (!thread) return;
    began.set(thread, performance.now());
    turns.push(client.turn(thread, { tokens: 1 }));
  }, EVERY_MS);
  await done.finally(() => clearInterval(starts));
  await Promise.all(turns);
  return percentile(taken, 0.99);
}

/** 1,000 schedules of ten principals, each in a thread of its own, fall due at one moment. */
async function crowd(rig) {
  const system = await threadwire(rig);
  const client = await system.connect("bystander");
  const threads = await times(1000, () => client.thread());
  await bystander(client, threads, sleep(3000));
  const quietP99Ms = await bystander(client, threads, sleep(6000));

  const due = Date.now() + SET_UP_MS;
  const owners = await scheduleFor(system, 10, OF_A_PRINCIPAL, { at: new Date(due).toISOString() });
  if (Date.now() > due) throw new Error("The schedules were due before all of them were set.");
  const started = ({ client: owner, ids }) =>
    ids.map((id) => owner.next(({ type, thread_id }) => type === "run.started" && thread_id === id));
  const all = Promise.all(owners.flatMap(started));
  await sleep(due - Date.now());
  const p99Ms = await bystander(client, threads, all);
  const lastStartS = Math.max(...(await all).map(({ occurred_at }) => Date.parse(occurred_at) - due)) / 1000;
  return { quiet: { p99Ms: quietP99Ms }, crowd: { p99Ms, lastStartS } };
}

export async function measure(rig) {
  return { ...(await idle(rig)), ...(await crowd(rig)) };
}
