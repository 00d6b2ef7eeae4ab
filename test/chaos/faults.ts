import { setTimeout as sleep } from "node:timers/promises";

/** Each resolves when its pod serves again. */
const FAULTS = {
  async kill(cluster, pod) {
    await pod.program.kill();
    await cluster.boot(pod);
  },
  async restart(cluster, pod) {
    pod.program.signal("SIGTERM");
    const code = await pod.program.exited;
    if (code !== 0) throw new Error(`A pod exited with ${code} on SIGTERM:\n${pod.program.printed.stderr}`);
    await cluster.boot(pod);
  },
  async freeze(cluster, pod, random) {
    pod.program.signal("SIGSTOP");
    await sleep(cluster.leaseMs * random.between(0.8, 2.5));
    pod.program.signal("SIGCONT");
  },
  cut: (cluster, _, random) => cluster.cut(random.pick(["normal", "normal", "pubsub"])),
  outage: (cluster, _, random) => cluster.crashPostgres(cluster.leaseMs * random.between(0.1, 1.5)),
};

export const FAULT_KINDS = Object.keys(FAULTS);

/** Faults overlap, but one pod is always left alone. Returns the kind of each. */
export async function injectFaults(cluster, random, { faults, kinds: wanted, gapMs }) {
  // A Redis that crashes may lose what it has acknowledged, so only Postgres has outages.
  const kinds = wanted.filter((kind) => kind !== "outage" || cluster.store !== "redis");
  const injected = [];
  const suffering = new Map();
  for (let index = 0; index < faults; index++) {
    await sleep(gapMs * random.between(0.2, 1.8));
    // Every kind comes once before chance takes over, so that a short run has them all.
    const kind = kinds[index] ?? random.pick(kinds);
    const pod = random.pick(cluster.pods);
    await suffering.get(pod);
    if (suffering.size === cluster.pods.length - 1) await Promise.race(suffering.values());
    const over = FAULTS[kind](cluster, pod, random).then(() => suffering.delete(pod));
    // A fault that fails stays in the map, and is thrown where it is next awaited.
    over.catch(() => {});
    suffering.set(pod, over);
    injected.push(kind);
  }
  await Promise.all(suffering.values());
  return injected;
}
