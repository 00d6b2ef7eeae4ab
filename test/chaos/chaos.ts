import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ROOT, scratchFolder } from "../support/programs.ts";
import { audit } from "./audit.ts";
import { bundlePod } from "./bundle.ts";
import { Cluster } from "./cluster.ts";
import { injectFaults } from "./faults.ts";
import { Link } from "./link.ts";
import { randomOf } from "./random.ts";
import { User } from "./user.ts";

const THREADS_PER_SOCKET = 5;
/** Runs that have lost several pods take turns, which can last minutes. */
const REST_MS = 300_000;
/** What ended this long ago must outlive the loss of Redis. */
const COPY_MS = 5000;

/** One run. It ends all that it started, however it ends, and at once when the signal aborts. */
export async function runChaos(settings, signal) {
  const folder = scratchFolder();
  const command = settings.engines > 0 ? serving(settings) : [await bundlePod(folder.path, settings)];
  const cluster = new Cluster({ ...settings, command });
  const links = [];
  try {
    const aborted = once(signal, "abort").then(() => signal.throwIfAborted());
    return await Promise.race([aborted, drive(cluster, links, settings)]);
  } finally {
    for (const link of links) link.close();
    await cluster.stop();
    folder.remove();
  }
}

/** Only `threadwire serve` starts engines, so such pods run from the build, and take longer to start. */
function serving({ engines, python }) {
  const project = join(ROOT, "test/fixtures/chaos", python ? "python" : "", "langgraph.json");
  const flags = ["--config", project, "--engines", String(engines), ...(python ? ["--python", python] : [])];
  return [join(ROOT, "dist/cli/main.js"), "serve", ...flags];
}

async function drive(cluster, links, settings) {
  const { seed, threads, thinkMs } = settings;
  await cluster.start();
  while (links.length < Math.max(3, threads / THREADS_PER_SOCKET)) links.push(new Link(cluster.url));

  const users = [];
  let faulting = true;
  /** A user who deletes their thread starts another. */
  const live = async (seat) => {
    const random = randomOf(seed, seat);
    const own = [links[seat % links.length], links[(seat + 1) % links.length]];
    for (let thread = 1, user; ;) {
      if (!user || user.gone) {
        users.push((user = new User(`t${seat}.${thread++}`, cluster.url, own, random)));
        await user.begin();
      }
      await sleep(thinkMs * random.between(0, 2));
      if (!faulting) return;
      await user.move();
    }
  };
  const began = performance.now();
  const [faults] = await Promise.all([
    injectFaults(cluster, links, randomOf(seed, "faults"), settings).finally(() => (faulting = false)),
    ...Array.from({ length: threads }, (_, seat) => live(seat)),
  ]);
  const faultsMs = performance.now() - began;
  await audit(cluster, users, REST_MS);
  if (cluster.store === "both") await auditWithoutRedis(cluster, users);
  for (const { record } of users) record.effects = cluster.receiver.effectsOf(record.thread_id);
  const logs = cluster.programs.map(({ printed }) => printed.stdout + printed.stderr);
  const lines = logs.join("\n").match(/^\{.*"crashes":\d.*\}$/gm) ?? [];
  for (const { thread_id, run_id } of lines.map((line) => JSON.parse(line)))
    (users.find(({ record }) => record.thread_id === thread_id).record.suspects ??= []).push(run_id);
  return { faults, faultsMs, records: users.map((user) => user.record), logs };
}

/** Puts what Postgres holds in place of what the first audit found. */
async function auditWithoutRedis(cluster, users) {
  await sleep(COPY_MS);
  await cluster.emptyRedis();
  for (const { record } of users) Object.assign(record, { view: undefined, log: undefined, history: undefined });
  await audit(cluster, users, REST_MS);
}
