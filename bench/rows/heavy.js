import { setTimeout as sleep } from "node:timers/promises";
import { percentile } from "../rounds.js";
import { threadwire } from "../systems/threadwire.js";
import { Tally } from "../tally.js";

/** Those of k8s/overlays/trial. */
const TRIAL = { heapMb: 700, maxmemory: "512mb", stored_bytes: 128 * 2 ** 20 };
const EVERY_MS = 40;
/** How long before its run a thread is made. */
const AHEAD_MS = 500;
/** Work at ten times the size is stopped after this long, where no limit ends it. */
const TENFOLD_MS = 10_000;

const usual = (label, deed, size) => ({ label, deed, size, isUsual: true });
const tenfold = (label, deed, size, ms) => ({ label, deed, size, ms });

/** What the heavy user does, in order. Each names a deed of servers/heavy-user.js. */
const WORK = [
  usual("one 3 MB photo", "photos", 1),
  usual("up to 5 photos", "photos", 5),
  usual("18 switches of branch", "clicks", 18),
  tenfold("180 switches", "clicks", 180),
  usual("40 tabs subscribe", "tabs", 40),
  tenfold("400 tabs", "tabs", 400, TENFOLD_MS),
  usual("up to 10 photos", "photos", 10),
  usual("a turn of three words", "words"),
  tenfold("up to 100 photos", "photos", 100),
  usual("5 photos from `useChat`, with its whole history", "useChat", 5),
  usual("3,000 messages, then 1,000 states", "history", 3000),
  tenfold("30,000 messages", "history", 30_000, TENFOLD_MS),
  usual("500 steps on a 1 MB field", "steps", 500),
  tenfold("5,000 steps", "steps", 5000, TENFOLD_MS),
  usual("10,000 `config.writer` calls", "writes", 10_000),
  usual("20,000 calls", "writes", 20_000),
  tenfold("200,000 calls", "writes", 200_000, TENFOLD_MS),
  usual("a 10 MB answer", "answer", 10),
  tenfold("a 100 MB answer", "answer", 100, TENFOLD_MS),
];

/**
 * Another user starts a run in a new thread every 40 ms for as long as `work` lasts. Each delay to the first token is
 * counted from when the run was due, so a stall counts for all that it holds up. It rejects unless every run completes.
 */
async function beside(system, work) {
  const client = await system.connect(crypto.randomUUID());
  const tally = new Tally();
  const readers = new Map();
  client.onText = (text, thread) => readers.get(thread)(text);
  const delays = [];
  const run = async (due) => {
    const thread_id = await client.thread();
    readers.set(thread_id, tally.reader(1, { onToken: () => delays.push(performance.now() - due) }));
    await sleep(due - performance.now());
    await client.turn(thread_id, { tokens: 1 });
    await client.send("delete", { thread_id });
  };
  const runs = [];
  const failures = [];
  const timer = setInterval(
    () => runs.push(run(performance.now() + AHEAD_MS).catch((error) => failures.push(error))),
    EVERY_MS,
  );
  const result = await sleep(AHEAD_MS)
    .then(work)
    .finally(() => clearInterval(timer));
  await Promise.all(runs);
  client.close();
  if (failures.length > 0) throw new Error(`${failures.length} runs of the other user failed.`, { cause: failures[0] });
  await tally.complete();
  return { ...result, delays };
}

async function threadMb(redis, thread) {
  const keys = await redis.keys(`threadwire:{${thread}}*`);
  const sizes = await Promise.all(keys.map((key) => redis.memory("USAGE", key, "SAMPLES", 0)));
  return sizes.reduce((sum, size) => sum + size, 0) / 1e6;
}

export async function measure(rig) {
  const trial = await pass(rig, TRIAL.heapMb, WORK);
  await rig.clear();
  // Twice the heap is room for a second engine.
  const two = await pass(
    rig,
    2 * TRIAL.heapMb,
    WORK.filter(({ isUsual }) => isUsual),
  );
  const withTwo = new Map(two.work.map(({ label, p99Ms }) => [label, p99Ms]));
  const work = trial.work.map((done) => ({ ...done, twoP99Ms: withTwo.get(done.label) }));
  return { ...trial, work, twoQuiet: two.quiet, twoUsual: two.usual };
}

async function pass(rig, heapMb, deeds) {
  const system = await threadwire(rig, {
    pooled: true,
    limits: { stored_bytes: TRIAL.stored_bytes },
    node: [`--max-old-space-size=${heapMb}`],
    project: "servers/heavy",
  });
  const { reader: pod, redis } = system;
  await redis.client.config("SET", "maxmemory", TRIAL.maxmemory);
  const user = rig.process("servers/heavy-user.js", { env: { POD_PORT: new URL(pod.url).port } });
  const readBytes = async () => Number(/total_net_output_bytes:(\d+)/.exec(await redis.client.info("stats"))[1]);

  const observed = (label, work) =>
    beside(system, async () => {
      const [began, readBefore] = [performance.now(), await readBytes()];
      await pod.call("longestStallMs");
      let result;
      const cpuUs = await rig.cpu(system.processes, async () => (result = await work()), label);
      const [stallMs, readMb] = [await pod.call("longestStallMs"), ((await readBytes()) - readBefore) / 1e6];
      return { ...result, stallMs, readMb, cpuS: cpuUs / 1e6, seconds: (performance.now() - began) / 1000 };
    });

  await observed("warm-up", () => sleep(rig.quick ? 1000 : 5000));
  const quiet = await observed("quiet", () => sleep(rig.quick ? 1000 : 10_000));
  const work = [];
  const [all, ofUsual] = [[], []];
  for (const { label, deed, size, ms, isUsual } of deeds) {
    const asked = [deed, rig.quick && size ? Math.ceil(size / 10) : size, ms && (rig.quick ? ms / 5 : ms)];
    const done = await observed(`${deed}-${size}`, () => user.call("do", ...asked));
    const { ended, seconds, stallMs, delays } = done;
    console.log(`  ${label}: ${ended}, ${Math.round(seconds)} s`);
    // The other user costs what they did in the quiet.
    const own = (name) => Math.max(0, done[name] - (quiet[name] * seconds) / quiet.seconds);
    const storedMb = await threadMb(redis.client, done.thread_id);
    work.push({
      label,
      ended,
      seconds,
      cpuS: own("cpuS"),
      readMb: own("readMb"),
      storedMb,
      stallMs,
      p99Ms: percentile(delays, 0.99),
    });
    all.push(...delays);
    if (isUsual) ofUsual.push(...delays);
  }
  const summary = (delays) => ({
    runs: delays.length,
    p50Ms: percentile(delays, 0.5),
    p99Ms: percentile(delays, 0.99),
  });
  return {
    quiet: summary(quiet.delays),
    usual: summary(ofUsual),
    all: { ...summary(all), peakMb: (await pod.call("peakMemory")) / 2 ** 20 },
    work,
  };
}
