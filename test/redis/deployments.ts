import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { onTestFinished } from "vitest";
import { freePort, launch, ROOT, scratchFolder, which } from "../support/programs.ts";

export const PASSWORD = "p@ss/w:rd?#&%+";
export const PROGRAMS = {
  "the Redis on PATH": which("redis-server"),
  "Redis 8": process.env.REDIS8_SERVER,
  Valkey: process.env.VALKEY_SERVER,
};
export const hasOpenssl = which("openssl") !== undefined;

/** The rules of the user in the manual, so that what it says is what is tested. */
export const DOCUMENTED_RULES = /ACL SETUSER threadwire on >secret([^`]+)/
  .exec(readFileSync(join(ROOT, "docs/redis.md"), "utf8"))[1]
  .trim()
  .split(/\s+/);

const ADMIN = "admin-password";

/** The chaos run uses this file too, outside Vitest. */
export async function eventually(check) {
  for (const deadline = performance.now() + 45_000; performance.now() < deadline; await sleep(25)) {
    const result = await check();
    if (result) return result;
  }
  throw new Error(`This did not come true: ${check}`);
}

/** Real servers on loopback, which stop together. A secured fleet takes only TLS, with client certificates and ACL users. */
export class Fleet {
  #folder = scratchFolder();
  #nodes = [];
  #program;
  #secured;
  #rules;

  constructor({ program = "redis-server", secured = false, rules = [] } = {}) {
    this.#rules = rules;
    this.#program = program;
    this.#secured = secured;
    this.cert = join(this.#folder.path, "cert.pem");
    this.key = join(this.#folder.path, "key.pem");
    if (!secured) return;
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=redis.test";
    const names = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:redis.test"];
    execFileSync("openssl", [...request.split(" "), ...names, "-keyout", this.key, "-out", this.cert], {
      stdio: "pipe",
    });
  }

  async standalone(settings = []) {
    const master = await this.#server(settings);
    return { url: this.#url("", [master]), master };
  }

  /** A master, its replica and three sentinels. */
  async sentinel() {
    const master = await this.#server([]);
    const replica = await this.#server([]);
    await replica.admin.replicaof("127.0.0.1", master.port);
    await synced(replica);
    const settings = [
      `sentinel monitor main 127.0.0.1 ${master.port} 2`,
      `sentinel known-replica main 127.0.0.1 ${replica.port}`,
      "sentinel failover-timeout main 3000",
      ...(this.#secured ? [`sentinel auth-pass main ${ADMIN}`] : []),
      ...this.#user("watcher", ["+info +ping +sentinel|get-master-addr-by-name"]),
    ];
    const sentinels = await Promise.all([1, 2, 3].map(() => this.#start(settings, ["--sentinel"])));
    const login = this.#secured ? `&sentinel_username=watcher&sentinel_password=${encodeURIComponent(PASSWORD)}` : "";
    const hurry = async () => {
      for (const { admin } of sentinels) await admin.call("sentinel", "set", "main", "down-after-milliseconds", 1000);
    };
    const acquainted = async () => {
      for (const { admin } of sentinels) await eventually(async () => (await admin.info()).includes("sentinels=3"));
    };
    return { url: this.#url("+sentinel", sentinels, "/main") + login, master, replica, sentinels, acquainted, hurry };
  }

  /** Three masters. The URL names only the first. */
  async cluster() {
    const masters = await Promise.all([1, 2, 3].map(() => this.#clusterNode()));
    for (const [index, { admin }] of masters.entries()) {
      await admin.cluster("SET-CONFIG-EPOCH", index + 1);
      await admin.cluster("ADDSLOTSRANGE", index * 5462, Math.min(index * 5462 + 5461, 16_383));
    }
    await this.#join();
    const ownerOf = async (key) => {
      const slot = await masters[0].admin.cluster("KEYSLOT", key);
      return { slot, owner: masters[Math.floor(slot / 5462)] };
    };
    const replicate = async (master) => {
      const replica = await this.#clusterNode();
      await this.#join();
      await replica.admin.cluster("REPLICATE", master.id);
      await synced(replica);
      await this.#agreed((nodes) => nodes.includes(`slave ${master.id}`));
      return replica;
    };
    const crash = async (master) => {
      // A node that reads old gossip late takes a new master for a replica, until that says otherwise. If it dies first,
      // Redis never replaces it.
      const leads = new RegExp(`^${master.id} \\S+ (myself,)?master `, "m");
      await this.#agreed((nodes) => leads.test(nodes) && nodes.includes(`slave ${master.id}`));
      await master.kill();
      for (const node of this.#nodes) if (node !== master) await node.admin.config("SET", "cluster-node-timeout", 1500);
    };
    return { url: this.#url("+cluster", masters.slice(0, 1)), masters, ownerOf, replicate, crash };
  }

  async stop() {
    await Promise.all(this.#nodes.map((node) => node.kill()));
    this.#folder.remove();
  }

  async #clusterNode() {
    const bus = await freePort();
    const settings = ["cluster-enabled yes", `cluster-port ${bus}`, `cluster-config-file nodes-${bus}.conf`];
    const tls = this.#secured ? ["tls-cluster yes"] : [];
    const node = await this.#server(
      [...settings, ...tls, "cluster-replica-validity-factor 0"],
      "+cluster|slots +asking",
    );
    return Object.assign(node, { bus, id: await node.admin.cluster("MYID") });
  }

  async #join() {
    for (const [index, { admin }] of this.#nodes.entries())
      for (const { port, bus } of this.#nodes.slice(0, index)) await admin.cluster("MEET", "127.0.0.1", port, bus);
    await this.#agreed((nodes, info) => this.#nodes.every(({ id }) => nodes.includes(id)) && info.includes("state:ok"));
  }

  async #agreed(holds) {
    for (const { admin } of this.#nodes)
      await eventually(async () => holds(await admin.cluster("NODES"), await admin.cluster("INFO")));
  }

  #server(settings, moreRules = "") {
    const user = this.#user("threadwire", [...DOCUMENTED_RULES, "+wait", ...this.#rules, moreRules]);
    const replication = ["repl-diskless-sync-delay 0", "repl-diskless-load swapdb"];
    return this.#start([
      'save ""',
      ...replication,
      ...(this.#secured ? [`masterauth ${ADMIN}`] : []),
      ...user,
      ...settings,
    ]);
  }

  #user(name, rules) {
    return this.#secured ? [`user ${name} on >${PASSWORD} ${rules.join(" ")}`] : [];
  }

  async #start(settings, flags = []) {
    const port = await freePort();
    const files = [`tls-cert-file ${this.cert}`, `tls-key-file ${this.key}`, `tls-ca-cert-file ${this.cert}`];
    const listening = this.#secured
      ? ["port 0", `tls-port ${port}`, ...files, "tls-replication yes", `requirepass ${ADMIN}`]
      : [`port ${port}`];
    const config = join(this.#folder.path, `${port}.conf`);
    const storage = [`dir ${this.#folder.path}`, ...(flags.length > 0 ? [] : [`dbfilename ${port}.rdb`])];
    writeFileSync(config, ["bind 127.0.0.1", ...storage, ...listening, ...settings].join("\n"));

    const [cert, key] = this.#secured ? [readFileSync(this.cert), readFileSync(this.key)] : [];
    const login = this.#secured && { password: ADMIN, tls: { ca: cert, cert, key } };
    const node = {
      port,
      start: async () => {
        node.process = launch(this.#program, [config, ...flags]);
        await node.process.prints(/Ready to accept connections|\+monitor master/i);
        node.admin = new Redis({ host: "127.0.0.1", port, ...login }).on("error", () => {});
      },
      kill: () => {
        node.admin?.disconnect();
        return node.process.kill();
      },
    };
    this.#nodes.push(node);
    await node.start();
    return node;
  }

  #url(mode, nodes, path = "") {
    const hosts = nodes.map(({ port }) => `127.0.0.1:${port}`).join(",");
    if (!this.#secured) return `redis${mode}://${hosts}${path}`;
    const files = `ca=${this.cert}&cert=${this.cert}&key=${this.key}`;
    return `rediss${mode}://threadwire:${encodeURIComponent(PASSWORD)}@${hosts}${path}?${files}`;
  }
}

export function fleetForTest(options) {
  const fleet = new Fleet(options);
  onTestFinished(() => fleet.stop());
  return fleet;
}

/** Lets the replica catch up, and then keeps it from hearing any more from its master. */
export async function stallReplica(master, replica) {
  await caughtUp(master, replica);
  await replica.admin.config("SET", "masteruser", "nobody", "masterauth", "wrong");
  await replica.admin.client("KILL", "TYPE", "master");
}

export async function caughtUp(master, replica) {
  const offset = async ({ admin }) => Number(/master_repl_offset:(\d+)/.exec(await admin.info("replication"))[1]);
  const written = await offset(master);
  await eventually(async () => (await offset(replica)) >= written);
}

function synced(replica) {
  return eventually(async () => (await replica.admin.info("replication")).includes("master_link_status:up"));
}
