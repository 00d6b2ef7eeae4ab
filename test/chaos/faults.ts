import { spawnSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";

/** Each resolves when its pod serves again. */
const OF_PODS = {
  async kill({ cluster, pod }) {
    await pod.program.kill();
    await cluster.boot(pod);
  },
  async restart({ cluster, pod }) {
    pod.program.signal("SIGTERM");
    const code = await pod.program.exited;
    if (code !== 0) throw new Error(`A pod exited with ${code} on SIGTERM:\n${pod.program.printed.stderr}`);
    await cluster.boot(pod);
  },
  freeze: ({ cluster, pod, random }) => freeze(pod.program, cluster.leaseMs * random.between(0.8, 2.5)),
  "engine-kill": async ({ pod, random }) => engineOf(pod, random).signal("SIGKILL"),
  // After 10 s of silence, the pod moves an engine's runs to another.
  "engine-freeze": ({ pod, random }) => freeze(engineOf(pod, random), random.pick([1000, 3000, 12_000])),
};

/** Each resolves when the store is whole again. */
const OTHERS = {
  cut: ({ cluster, random }) => cluster.cut(random.pick(["normal", "normal", "pubsub"])),
  outage: ({ cluster, random }) => cluster.crashPostgres(cluster.leaseMs * random.between(0.1, 1.5)),
  lossy: ({ cluster, random }) => cluster.failOver(random, random.between(20, 400)),
  failover: ({ cluster, random }) => cluster.failOver(random, 0),
  stall: ({ cluster, random }) => freeze(random.pick(cluster.masters), cluster.leaseMs * random.between(0.1, 1.5)),
  disconnect: async ({ links }) => links.forEach((link) => link.cut()),
};

const ONLY_ON = {
  outage: ["postgres", "both"],
  lossy: ["cluster"],
  failover: ["cluster"],
  stall: ["redis", "cluster", "both"],
};

export const FAULT_KINDS = Object.keys({ ...OF_PODS, ...OTHERS });

export function kindsOn({ store, engines }, wanted) {
  return wanted.filter((kind) => (kind.startsWith("engine-") ? engines > 0 : (ONLY_ON[kind]?.includes(store) ?? true)));
}

/** One of the processes that the pod has started for its graph. It may have none just now, or lose it at any moment. */
function engineOf({ program }, random) {
  const search = ["-P", String(program.child.pid), "-f", "process/main.js|python"];
  const pid = random.pick(spawnSync("pgrep", search, { encoding: "utf8" }).stdout.match(/\d+/g) ?? []);
  return {
    signal(name) {
      try {
        if (pid) process.kill(Number(pid), name);
      } catch (error) {
        if (error.code !== "ESRCH") throw error;
      }
    },
  };
}

async function freeze(program, ms) {
  program.signal("SIGSTOP");
  await sleep(ms);
  program.signal("SIGCONT");
}

/** Faults overlap: up to two pods and the store suffer at once. Returns the kind of each. */
export async function injectFaults(cluster, links, random, { faults, kinds: wanted, gapMs }) {
  const kinds = kindsOn(cluster, wanted);
  const injected = [];
  const suffering = new Map();
  let ofStore;
  for (let index = 0; index < faults; index++) {
    await sleep(gapMs * random.between(0.2, 1.8));
    // Every kind comes once before chance takes over, so that a short run has them all.
    const kind = kinds[index] ?? random.pick(kinds);
    let over;
    if (kind in OF_PODS) {
      if (suffering.size === cluster.pods.length - 1) await Promise.race(suffering.values());
      const pod = random.pick(cluster.pods.filter((each) => !suffering.has(each)));
      suffering.set(pod, (over = OF_PODS[kind]({ cluster, pod, random }).then(() => suffering.delete(pod))));
    } else {
      await ofStore;
      over = ofStore = OTHERS[kind]({ cluster, links, random });
    }
    // A fault that fails is thrown where it is next awaited.
    over.catch(() => {});
    injected.push(kind);
  }
  await Promise.all([ofStore, ...suffering.values()]);
  return injected;
}
