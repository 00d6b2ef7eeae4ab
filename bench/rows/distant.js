import { setTimeout as sleep } from "node:timers/promises";
import { compare, medians, percentile, times } from "../rounds.js";
import { Client, JWT_SECRET } from "../systems/client.js";

const ROUND_TRIP_MS = 5;
/** Runs that stream on the pod throughout, and so have leases to lose. */
const RUNS = 20;
const TURNS_PER_SECOND = 150;

/** One pod, with a Postgres that is 5 ms away and, for `tiered`, a Redis beside the pod. */
async function deploy(rig, tiered) {
  const link = rig.process("rows/distant/link.js", { node: ["--import", "tsx"] });
  const store = ["--postgres", await link.call("open", (await rig.postgres()).url, ROUND_TRIP_MS)];
  const redis = tiered && (await rig.redis());
  if (redis) store.push("--redis", redis.url, "--offload-after", "2s");
  const pod = await rig.server("../dist/cli/main.js", {
    args: ["serve", "--config", "servers/project/langgraph.json", "--log-level", "warn", ...store],
    env: { THREADWIRE_JWT_SECRET: JWT_SECRET, BENCH_LIMITS: "{}" },
    profiled: "pod",
  });
  return { pod, redis };
}

/** The sum of the series whose name and labels match. */
async function metric({ url }, pattern) {
  const lines = (await (await fetch(`${url}/metrics`)).text()).split("\n");
  const series = lines.filter((line) => line.startsWith("threadwire_") && pattern.test(line));
  if (series.length === 0) throw new Error(`The pod has no metric ${pattern}.`);
  return series.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}

/** How long the turns take of a user who goes on chatting until the work is done. */
async function bystander(pod, work) {
  const client = await Client.connect(pod.url, crypto.randomUUID());
  const thread = await client.thread();
  const taken = [];
  let done = false;
  const chat = async () => {
    while (!done) {
      const began = performance.now();
      await client.turn(thread, { tokens: 5 });
      taken.push(performance.now() - began);
      await sleep(100);
    }
  };
  const [result] = await Promise.all([work().finally(() => (done = true)), chat()]);
  client.close();
  return { ...result, turnMs: percentile(taken, 0.5), slowestMs: Math.max(...taken) };
}

async function comeBack(rig, pod, tabs) {
  const lost = () => metric(pod, /state="lost"|recoveries_total/);
  const lostBefore = await lost();
  const running = await times(RUNS, async () => {
    const client = await Client.connect(pod.url, crypto.randomUUID());
    const thread_id = await client.thread();
    const { run_id } = await client.send("enqueue", {
      thread_id,
      text: JSON.stringify({ tokens: 10_000, everyMs: 100 }),
    });
    return () => client.send("cancel", { thread_id, run_id }).finally(() => client.close());
  });
  const { turnMs: quietMs } = await bystander(pod, () => sleep(rig.quick ? 1000 : 3000));
  let figures;
  await rig.cpu([pod], async () => (figures = await bystander(pod, () => tabs.call("return", pod.url))));
  await tabs.call("leave");
  await Promise.all(running.map((stop) => stop()));
  return { ...figures, quietMs, slowdown: figures.turnMs / quietMs, leasesLost: (await lost()) - lostBefore };
}

/** The most that the loss of Redis would have cost, while short turns arrive at a fixed rate. */
async function copyLag(rig, pod) {
  const seconds = rig.quick ? 3 : 30;
  const clients = await times(TURNS_PER_SECOND, () => Client.connect(pod.url, crypto.randomUUID()));
  let [lagS, done] = [0, false];
  const watch = async () => {
    for (; !done; await sleep(200)) lagS = Math.max(lagS, await metric(pod, /copy_lag_seconds/));
  };
  const chat = async (client, place) => {
    const began = performance.now() + (1000 * place) / TURNS_PER_SECOND;
    for (let second = 0; second < seconds; second++) {
      await sleep(Math.max(0, began + 1000 * second - performance.now()));
      await client.turn(await client.thread(), { tokens: 5 });
    }
    client.close();
  };
  const began = performance.now();
  await Promise.all([watch(), Promise.all(clients.map(chat)).finally(() => (done = true))]);
  return { lagS, turnsPerSecond: (1000 * seconds * TURNS_PER_SECOND) / (performance.now() - began) };
}

export function measure(rig) {
  const systems = { postgres: () => deploy(rig, false), tiered: () => deploy(rig, true) };
  return compare(rig, systems, async (start) => {
    const { pod, redis } = await start();
    const tabs = rig.process("rows/distant/tabs.js");
    await tabs.call("prepare", pod.url, rig.quick ? 500 : 5000);
    return medians(rig, async () => {
      // The tabs' threads have left Redis, so it is Postgres that answers.
      if (redis)
        await rig.until(
          async () => (await redis.client.exists("threadwire:due:copies", "threadwire:due:offloads")) === 0,
        );
      return { ...(await comeBack(rig, pod, tabs)), ...(redis && (await copyLag(rig, pod))) };
    });
  });
}
