import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, JWT_SECRET } from "./client.js";

/** One principal and a few sockets stand in for many users. The limits are still counted. */
const RAISED_LIMITS = {
  connections: 100_000,
  active_runs: 100_000,
  commands_per_second: 1_000_000,
  sent_bytes_per_second: 2 ** 30,
  command_burst: 1_000_000,
};

/**
 * `threadwire serve` from dist/. With two pods, runs are on the first and their readers on the second. Graphs run
 * in the pod's own process, where the benchmark can reach them, unless it is `pooled`.
 */
export async function threadwire(rig, options = {}) {
  const { embedded = false, store: kind = "redis", pods = 1, limits = RAISED_LIMITS, node, args = [] } = options;
  const { pooled = false, project = "servers/project" } = options;
  const redis = embedded || kind === "postgres" ? undefined : await rig.redis();
  const postgres = kind === "redis" ? undefined : await rig.postgres();
  const store = [
    redis ? ["--redis", redis.url] : [],
    postgres ? ["--postgres", postgres.url] : [],
    embedded ? ["--data", join(rig.folder(), "threads.db")] : [],
  ].flat();
  const names = embedded ? ["embedded"] : pods === 2 ? ["writer", "reader"] : ["pod"];
  const start = async (profiled) => {
    const pod = await rig.server("../dist/cli/main.js", {
      args: [
        "serve",
        "--config",
        join(project, "langgraph.json"),
        "--log-level",
        "warn",
        ...(pooled ? [] : ["--engines", "0"]),
        ...store,
        ...args,
      ],
      env: { THREADWIRE_JWT_SECRET: JWT_SECRET, BENCH_LIMITS: JSON.stringify(limits) },
      node,
      profiled,
    });
    const statuses = await Promise.all(
      ["/v1/threads/any", "/metrics"].map(async (path) => (await fetch(pod.url + path)).status),
    );
    if (String(statuses) !== "401,200") throw new Error("The pod must run with auth and metrics on.");
    return pod;
  };
  const servers = await Promise.all(names.map(start));
  const [writer, reader = writer] = servers;
  let owner;

  async function follow(thread_id, after_seq, onText) {
    const client = Object.assign(await Client.connect(reader.url), { onText });
    await client.send("subscribe", { thread_id, after_seq });
    return { close: () => client.close(), rejoin: (read) => follow(thread_id, client.seq, read) };
  }

  return {
    processes: [...servers, redis, postgres].filter(Boolean),
    writer,
    reader,
    redis,
    postgres,
    /** Resolves once nothing is left to copy to Postgres. */
    settled: () => rig.until(async () => !(await redis?.client.zcard("threadwire:due:copies"))),
    connect: (principal) => Client.connect(reader.url, principal),
    listen: (stream, onText) => follow(stream, 0, onText),

    async open() {
      const client = await (owner ??= Client.connect(writer.url));
      const { thread_id } = await client.send("create", { graph: "relay" });
      await client.send("enqueue", { thread_id, text: thread_id });
      while (!(await writer.call("isOpen", thread_id))) await sleep(20);
      return thread_id;
    },

    async end(thread_id) {
      const client = await owner;
      await client.snapshot(thread_id);
      await client.until("run.completed", thread_id, () => writer.call("end", thread_id));
      await client.send("unsubscribe", { thread_id });
    },

    async chat(onText, graph, principal) {
      const client = Object.assign(await Client.connect(writer.url, principal), { onText });
      const thread_id = await client.thread(graph);
      let started;
      return {
        run(script, { cancelled = false } = {}) {
          const enqueue = () => (started = client.send("enqueue", { thread_id, text: JSON.stringify(script) }));
          return client.until(cancelled ? "run.cancelled" : "run.completed", thread_id, enqueue);
        },
        cancel: async () => client.send("cancel", { thread_id, run_id: (await started).run_id }),
        close: () => client.close(),
      };
    },
  };
}
