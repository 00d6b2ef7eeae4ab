import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { atDistance } from "../support/servers/distance.ts";
import { sql, startPostgres } from "../support/servers/postgres.ts";
import { freePort, launch, scratchFolder } from "../support/programs.ts";
import { startRedis } from "../support/servers/redis.ts";
import { startReceiver } from "./receiver.ts";
import { Shards } from "./shards.ts";

const PODS = 3;

export const STORES = ["redis", "cluster", "postgres", "both"];

/** The store, three pods and an nginx in front of them, all on loopback. */
export class Cluster {
  pods = [];
  /** Every process, the dead ones too. */
  programs = [];
  /** What failovers have taken from each thread. */
  losses = [];
  #folder = scratchFolder();
  #redis;
  #postgres;
  #shards;
  /** The URLs by which pods reach the stores, and the proxies that are in between. */
  #stores = {};
  #proxies = [];
  #stopped = false;

  /** `command` holds the arguments with which Node starts a pod. */
  constructor({
    command,
    engines = 0,
    leaseMs,
    paceMs,
    countdown = 0,
    store = "redis",
    storeDelayMs,
    repeatable = false,
  }) {
    this.storeDelayMs = storeDelayMs;
    this.repeatable = repeatable;
    this.store = store;
    this.command = command;
    this.engines = engines;
    this.leaseMs = leaseMs;
    this.paceMs = paceMs;
    this.countdown = countdown;
  }

  async start() {
    this.receiver = await startReceiver();
    if (this.store === "cluster") await (this.#shards = new Shards()).start();
    if (["redis", "both"].includes(this.store)) this.#redis = await startRedis();
    if (["postgres", "both"].includes(this.store)) this.#postgres = await startPostgres();
    for (const [name, server] of Object.entries({ redis: this.#redis ?? this.#shards, postgres: this.#postgres })) {
      const proxy = server && this.storeDelayMs && (await atDistance(server.url, this.storeDelayMs));
      if (proxy) this.#proxies.push(proxy);
      this.#stores[name] = (proxy || server)?.url;
    }
    for (let index = 0; index < PODS; index++) this.pods.push({ port: await freePort() });
    await Promise.all(this.pods.map((pod) => this.boot(pod)));
    const port = await freePort();
    writeFileSync(join(this.#folder.path, "nginx.conf"), nginxConfig(port, this.pods));
    const nginx = this.#launch("nginx", ["-p", this.#folder.path, "-c", "nginx.conf", "-e", "stderr"]);
    await nginx.prints(/using the "\w+" event method/);
    this.url = `http://127.0.0.1:${port}`;
  }

  async boot(pod) {
    const stores = { ...this.#stores, offloadAfterMs: 1000 };
    const options = { ...stores, port: pod.port, leaseMs: this.leaseMs, webhooks: [this.receiver.webhook] };
    const CHAOS_OPTIONS = JSON.stringify({ ...options, paceMs: this.paceMs, repeatable: this.repeatable });
    const env = {
      CHAOS_OPTIONS,
      CHAOS_COUNTDOWN: String(this.countdown),
      CHAOS_RECEIVER: this.receiver.url,
      REDIS_URL: "",
      PORT: "",
    };
    pod.program = this.#launch(process.execPath, this.command, { env });
    try {
      await pod.program.prints(/"listening"/);
      await (await fetch(`http://127.0.0.1:${pod.port}/healthz`)).text();
    } catch (error) {
      // A pod whose connection is cut while it starts exits, and its supervisor starts it again.
      if (!/Cannot use (Redis|Postgres)|is out of reach/.test(error.message)) throw error;
      await sleep(200);
      await this.boot(pod);
    }
  }

  /** Closes every connection of that type: "normal" ones carry commands, and "pubsub" ones events. */
  async cut(type) {
    await this.#onRedis((admin) => admin.client("KILL", "TYPE", type));
    // The connection that listens sends nothing but LISTEN and pings.
    const cut = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
      WHERE application_name = 'threadwire' AND (query ~ '^(LISTEN|SELECT 1$)') = $1`;
    if (this.#postgres) await sql(this.#postgres.url, cut, [type === "pubsub"]);
  }

  /** Postgres crashes, stays down for so long, and recovers. */
  async crashPostgres(ms) {
    await this.#postgres.crash();
    await sleep(ms);
    if (!this.#stopped) await this.#postgres.start();
  }

  /** The processes of the Redis masters. */
  get masters() {
    return this.#shards?.masters.map((master) => master.process) ?? [this.#redis.server];
  }

  async failOver(random, lagMs) {
    this.losses.push(...(await this.#shards.failOver(random.pick(this.#shards.masters), lagMs)));
  }

  emptyRedis() {
    return this.#onRedis((admin) => admin.flushall());
  }

  async #onRedis(command) {
    const admin = this.#redis && new Redis(this.#redis.url);
    if (admin) await command(admin).finally(() => admin.disconnect());
    for (const master of this.#shards?.masters ?? []) await command(master.admin);
  }

  async stop() {
    this.#stopped = true;
    await Promise.all(this.programs.map((program) => program.kill()));
    for (const server of [...this.#proxies, this.#redis, this.#shards, this.#postgres, this.receiver])
      await server?.stop();
    this.#folder.remove();
  }

  #launch(command, args, options?) {
    if (this.#stopped) throw new Error("The cluster has been stopped.");
    this.programs.push(launch(command, args, options));
    return this.programs.at(-1);
  }
}

function nginxConfig(port, pods) {
  const folders = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"].map((name) => `${name}_temp_path ${name};`);
  return `
    daemon off;
    master_process off;
    pid nginx.pid;
    error_log stderr notice;
    events { worker_connections 4096; }
    http {
      access_log off;
      ${folders.join(" ")}
      upstream pods { ${pods.map((pod) => `server 127.0.0.1:${pod.port} max_fails=0;`).join(" ")} }
      server {
        listen 127.0.0.1:${port};
        location / {
          proxy_pass http://pods;
          proxy_http_version 1.1;
          proxy_set_header Host $http_host;
          proxy_set_header Upgrade $http_upgrade;
          proxy_set_header Connection upgrade;
        }
      }
    }`;
}
