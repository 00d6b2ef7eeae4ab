import { fork, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { createConnection } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { Mutex } from "../src/async/mutex.ts";
import { hasPostgres, sql, startPostgres } from "../test/support/servers/postgres.ts";
import { freePort, scratchFolder } from "../test/support/programs.ts";
import { startRedis } from "../test/support/servers/redis.ts";

export const OUT = join(import.meta.dirname, "out");

/** The processes of one row. It starts them, asks what they have used, and ends them. */
export class Rig {
  #row;
  #profile;
  #endings = [];
  #turns = new Mutex();

  constructor(row, { quick = false, profile = false }) {
    this.#row = row;
    this.#profile = profile;
    this.quick = quick;
    process.setMaxListeners(process.getMaxListeners() + 1).on("exit", () => void this.clear());
  }

  /** Measurements that are begun together take turns, so a drift in the machine's speed touches them all alike. */
  inTurn(work) {
    return this.#turns.take(() => work());
  }

  /** What `ending` does before its first await is also done when the benchmark is interrupted. */
  defer(ending) {
    this.#endings.push(ending);
  }

  async clear() {
    await Promise.all(
      this.#endings
        .splice(0)
        .toReversed()
        .map((ending) => ending()),
    );
  }

  folder() {
    const { path, remove } = scratchFolder();
    this.defer(async () => remove(await sleep(100)));
    return path;
  }

  async redis() {
    const { url, stop } = await startRedis();
    const client = new Redis(url);
    this.defer(() => stop(client.disconnect()));
    return {
      url,
      client,
      async cpu() {
        const info = await client.info("cpu");
        return [...info.matchAll(/^used_cpu_(?:sys|user):([\d.]+)/gm)].reduce((sum, [, s]) => sum + s * 1e6, 0);
      },
    };
  }

  async postgres() {
    if (!hasPostgres) throw new Error("This row needs Postgres's initdb on PATH.");
    const { url, server, stop } = await startPostgres({ settings: { fsync: "on" } });
    this.defer(stop);
    const { pid } = server.child;
    return {
      url,
      rows: (text, values) => sql(url, text, values),
      /** Each connection is a process. The time of those that have ended is with their parent's. */
      cpu: () => [pid, ...readProc(pid, `task/${pid}/children`).split(" ")].reduce((sum, each) => sum + cpuOf(each), 0),
    };
  }

  async until(holds) {
    while (!(await holds())) await sleep(50);
  }

  /** A Node process that answers the calls of servers/agent.js. It gets none of this shell's settings, such as tracing. */
  process(script, { args = [], env, node = [], profiled } = {}) {
    const child = fork(join(import.meta.dirname, script), args, {
      env: { PATH: process.env.PATH, NODE_ENV: "production", ...env },
      execArgv: ["--import", import.meta.resolve("./servers/agent.js"), ...node],
      cwd: import.meta.dirname,
      stdio: ["ignore", "pipe", "pipe", "ipc"],
    });
    const { died, stop } = this.#own(child, script);
    const waiting = new Map();
    let calls = 0;
    child.on("message", ({ id, result }) => {
      waiting.get(id)(result);
      waiting.delete(id);
    });
    const call = (name, ...given) => {
      const id = ++calls;
      child.send({ id, name, given }, () => {});
      return Promise.race([died, new Promise((resolve) => waiting.set(id, resolve))]);
    };
    return { call, died, stop, profiled, cpu: async () => (await call("cpu")) + cpuBelow(child.pid) };
  }

  /** Any other server, which is told its port by `args(port)`. */
  async program(command, args, { cwd, env }) {
    const port = await freePort();
    const child = spawn(command, args(String(port)), { cwd, env: { PATH: process.env.PATH, ...env } });
    const { died } = this.#own(child, command);
    while (!(await accepts(port))) await Promise.race([died, sleep(50)]);
    return { died, url: `http://127.0.0.1:${port}`, cpu: () => exactCpuOf(child.pid) + cpuBelow(child.pid) };
  }

  #own(child, name) {
    let printed = "";
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (text) => (printed = (printed + text).slice(-4000)));
    const closed = once(child, "close");
    const died = closed.then(([code, signal]) => {
      throw new Error(`${name} ended with ${code ?? signal}:\n${printed}`);
    });
    died.catch(() => {});
    const stop = () => (child.kill("SIGKILL"), closed);
    this.defer(stop);
    return { died, stop };
  }

  /** A process that listens on loopback at `PORT`. */
  async server(script, options = {}) {
    const port = await freePort();
    const server = this.process(script, { ...options, env: { PORT: String(port), ...options.env } });
    while (!(await accepts(port))) await Promise.race([server.died, sleep(50)]);
    return { ...server, url: `http://127.0.0.1:${port}` };
  }

  /** The microseconds of CPU, user and system, that the processes use during the work, by their own accounts. */
  async cpu(processes, work, label) {
    const total = async () => (await Promise.all(processes.map((each) => each.cpu()))).reduce((a, b) => a + b);
    const profiled = this.#profile ? processes.filter((each) => each.profiled) : [];
    await Promise.all(profiled.map((each) => each.call("startProfile")));
    const before = await total();
    await Promise.race([work(), ...processes.flatMap((each) => each.died ?? [])]);
    const used = (await total()) - before;
    for (const each of profiled) {
      mkdirSync(OUT, { recursive: true });
      const name = [this.#row, each.profiled, label].filter(Boolean).join("-");
      await each.call("saveProfile", join(OUT, `${name}.cpuprofile`));
    }
    return used;
  }
}

function readProc(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    // The process has just ended.
    return "";
  }
}

/** In microseconds, from the ticks of 10 ms that Linux counts for a process and the children that it has waited for. */
function cpuOf(pid) {
  const fields = pid ? (readProc(pid, "stat").split(") ")[1] ?? "").split(" ") : [];
  return fields.slice(11, 15).reduce((sum, ticks) => sum + ticks * 10_000, 0);
}

function threadsOf(pid) {
  return readProc(pid, "stat") ? readdirSync(`/proc/${pid}/task`) : [];
}

/** In microseconds, from the nanoseconds that the scheduler counts for each of a process's living threads. */
function exactCpuOf(pid) {
  return threadsOf(pid).reduce(
    (sum, thread) => sum + (parseInt(readProc(pid, `task/${thread}/schedstat`)) || 0) / 1000,
    0,
  );
}

/** The CPU of all living processes below this one, such as a pod's engines. */
function cpuBelow(pid) {
  const children = threadsOf(pid).flatMap((thread) =>
    readProc(pid, `task/${thread}/children`).split(" ").filter(Boolean),
  );
  return children.reduce((sum, child) => sum + exactCpuOf(child) + cpuBelow(child), 0);
}

async function accepts(port) {
  const socket = createConnection(port, "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
