import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { freePort, launch, ROOT, scratchFolder } from "../support/programs.ts";
import { startRedis } from "../support/redis.ts";

const PODS = 3;
const PROJECT = join(ROOT, "test/fixtures/chaos/langgraph.json");

/** Redis, three pods and an nginx in front of them, all on loopback. */
export class Cluster {
  pods = [];
  /** Every process, the dead ones too. */
  programs = [];
  #folder = scratchFolder();
  #redis;
  #stopped = false;

  constructor({ dist, leaseMs }) {
    this.dist = dist;
    this.leaseMs = leaseMs;
  }

  async start() {
    this.#redis = await startRedis();
    for (let index = 0; index < PODS; index++) this.pods.push({ port: await freePort() });
    await Promise.all(this.pods.map((pod) => this.boot(pod)));
    const port = await freePort();
    writeFileSync(join(this.#folder.path, "nginx.conf"), nginxConfig(port, this.pods));
    const nginx = this.#launch("nginx", ["-p", this.#folder.path, "-c", "nginx.conf", "-e", "stderr"]);
    await nginx.prints(/using the "\w+" event method/);
    this.url = `http://127.0.0.1:${port}`;
  }

  async boot(pod) {
    const flags = { config: PROJECT, port: pod.port, redis: this.#redis.url, "lease-ms": this.leaseMs };
    const args = Object.entries(flags).flatMap(([name, value]) => [`--${name}`, String(value)]);
    pod.program = this.#launch(process.execPath, [join(this.dist, "cli/main.js"), "serve", ...args]);
    try {
      await pod.program.prints(/"listening"/);
      await (await fetch(`http://127.0.0.1:${pod.port}/healthz`)).text();
    } catch (error) {
      // A pod whose connection is cut while it starts exits, and its supervisor starts it again.
      if (!/Redis/.test(error.message)) throw error;
      await sleep(200);
      await this.boot(pod);
    }
  }

  /** Closes every connection of that type: "normal" ones carry commands, and "pubsub" ones events. */
  async cut(type) {
    const admin = new Redis(this.#redis.url);
    await admin.client("KILL", "TYPE", type).finally(() => admin.disconnect());
  }

  async stop() {
    this.#stopped = true;
    await Promise.all([...this.programs.map((program) => program.kill()), this.#redis?.stop()]);
    this.#folder.remove();
  }

  #launch(command, args) {
    if (this.#stopped) throw new Error("The cluster has been stopped.");
    this.programs.push(launch(command, args));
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
