import { execFileSync } from "node:child_process";
import { get } from "node:http";
import { describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../support/client.ts";
import { CLI, listening } from "../support/pods.ts";
import { hasPostgres, sql, startPostgres } from "../support/servers/postgres.ts";
import { launch, ROOT, scratchFolder, which } from "../support/programs.ts";
import { hasRedis, startRedis } from "../support/servers/redis.ts";
import { connectAs, SECRET } from "../support/tokens.ts";
import { containerOf, environmentOf, expand, find, hasKustomize, render } from "./manifests.ts";
import { unreadVariables } from "./variables.ts";

/** A pod with a container's variables, moved to a free port on loopback. */
function startWith(env) {
  const moved = { ...env, THREADWIRE_HOST: "127.0.0.1", THREADWIRE_PORT: "0" };
  return listening(launch(process.execPath, [CLI, "serve"], { cwd: `${ROOT}/examples`, env: moved }));
}

async function redisWith(args) {
  const redis = await startRedis({ args });
  onTestFinished(redis.stop);
  return redis;
}

/** A Postgres as its image sets one up from these variables. Gives the URL, moved to it. */
async function postgresWith({ POSTGRES_USER: user, POSTGRES_PASSWORD: password }, url) {
  const access = "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
  const postgres = await startPostgres({ files: { "pg_hba.conf": access } });
  onTestFinished(postgres.stop);
  await sql(postgres.url, `CREATE ROLE ${user} LOGIN PASSWORD '${password}'`);
  await sql(postgres.url, `CREATE DATABASE ${user} OWNER ${user}`);
  return Object.assign(new URL(url), { host: `127.0.0.1:${postgres.port}` }).href;
}

async function keepsTurns(url, client) {
  await (await client.create("support")).turn("Hello");
  await expect.poll(() => sql(url, "SELECT FROM threadwire.documents WHERE name LIKE 'ending:%'")).toHaveLength(1);
}

/** Unlike `fetch`, this sends the path as it is written. */
function statusOf({ url }, path) {
  return new Promise((resolve, reject) => {
    get(url, { path }, (response) => resolve(response.resume().statusCode)).on("error", reject);
  });
}

async function probe(deployment, pod) {
  const { startupProbe, livenessProbe, readinessProbe } = containerOf(deployment);
  return {
    startup: await statusOf(pod, startupProbe.httpGet.path),
    liveness: await statusOf(pod, livenessProbe.httpGet.path),
    readiness: await statusOf(pod, readinessProbe.httpGet.path),
    scrape: await statusOf(pod, deployment.spec.template.metadata.annotations["prometheus.io/path"]),
  };
}

const HEALTHY = { startup: 200, liveness: 200, readiness: 200, scrape: 200 };

describe.skipIf(!hasKustomize || !hasRedis)("pods with the variables of", () => {
  test("the trial overlay use its Redis, and outlive it", async () => {
    const objects = render("overlays/trial");
    const secret = { THREADWIRE_JWT_SECRET: SECRET, REDIS_PASSWORD: "0f3a" };
    const set = find(objects, "StatefulSet", "threadwire-redis");
    const redisEnv = environmentOf(set, objects, secret);
    const volume = scratchFolder();
    onTestFinished(volume.remove);
    const { args, volumeMounts, readinessProbe } = containerOf(set);
    const redis = await redisWith(
      args.map((arg) => (arg === volumeMounts[0].mountPath ? volume.path : expand(arg, redisEnv))),
    );
    const [cli, ...ping] = readinessProbe.exec.command;
    const env = { ...process.env, ...redisEnv };
    expect(String(execFileSync(cli, ["-p", String(redis.port), ...ping], { env }))).toBe("PONG\n");

    const deployment = find(objects, "Deployment");
    const variables = environmentOf(deployment, objects, secret);
    const address = new URL(variables.REDIS_URL);
    expect(find(objects, "Service", address.hostname).spec.ports[0].port).toBe(Number(address.port));
    address.host = `127.0.0.1:${redis.port}`;
    const pod = await startWith({ ...variables, REDIS_URL: address.href });
    expect(await probe(deployment, pod)).toEqual(HEALTHY);
    expect(await statusOf(pod, "/v1/threads/any")).toBe(401);
    // A proxy that does not normalize paths passes these on, as they start with a routed prefix.
    for (const path of ["/v1/../metrics", "/v1/%2e%2e/metrics"]) expect(await statusOf(pod, path)).toBeGreaterThan(399);

    await redis.stop();
    expect(await probe(deployment, pod)).toEqual({ ...HEALTHY, readiness: 503 });
  }, 120_000);

  test.skipIf(!hasPostgres)(
    "the postgres overlay keep their threads in its Postgres",
    { timeout: 120_000 },
    async () => {
      const objects = render("overlays/postgres");
      const secret = { THREADWIRE_JWT_SECRET: SECRET, REDIS_PASSWORD: "0f3a", POSTGRES_PASSWORD: "7c1d" };
      const deployment = find(objects, "Deployment");
      const variables = environmentOf(deployment, objects, secret);
      const { hostname, port } = new URL(variables.THREADWIRE_POSTGRES);
      expect(find(objects, "Service", hostname).spec.ports[0].port).toBe(Number(port));
      expect(variables.REDIS_URL).toBe("redis://:0f3a@threadwire-redis:6379");
      const set = find(objects, "StatefulSet", hostname);
      const url = await postgresWith(environmentOf(set, objects, secret), variables.THREADWIRE_POSTGRES);

      const pod = await startWith({ ...variables, THREADWIRE_POSTGRES: url, REDIS_URL: (await redisWith([])).url });

      expect(await probe(deployment, pod)).toEqual(HEALTHY);
      await keepsTurns(url, await connectAs(pod.url, "ada"));
    },
  );

  test("the split overlay take a command on the gateway and run it on the worker", async () => {
    const objects = render("overlays/split");
    const secret = { THREADWIRE_JWT_SECRET: SECRET, REDIS_URL: (await redisWith([])).url };
    const deployments = ["threadwire", "threadwire-worker"].map((name) => find(objects, "Deployment", name));
    const envs = deployments.map((deployment) => environmentOf(deployment, objects, secret));
    expect(envs.map((env) => env.THREADWIRE_ROLE)).toEqual(["gateway", "worker"]);
    const [gateway, worker] = await Promise.all(envs.map(startWith));
    expect([await probe(deployments[0], gateway), await probe(deployments[1], worker)]).toEqual([HEALTHY, HEALTHY]);

    const thread = await (await connectAs(gateway.url, "ada")).create("support");
    const { type, run_id } = await thread.turn("Hello");
    expect(type).toBe("run.completed");
    await worker.prints(new RegExp(run_id));
  }, 120_000);
});

test.skipIf(!which("docker-compose") || !hasRedis)(
  "the two pods of the compose file share their threads",
  async () => {
    const { services } = JSON.parse(execFileSync("docker-compose", ["config", "--format=json"], { cwd: ROOT }));
    const { redis: store, ...rest } = services;
    const redis = await redisWith(store.command.slice(1));
    const pods = await Promise.all(
      Object.values(rest).map(async ({ environment, ports, healthcheck }) => {
        expect(unreadVariables(Object.keys(environment))).toEqual([]);
        expect(services[new URL(environment.REDIS_URL).hostname]).toBe(store);
        expect(ports).toMatchObject([{ host_ip: "127.0.0.1", target: 8787 }]);
        const pod = await startWith({ ...environment, REDIS_URL: redis.url });
        const check = healthcheck.test.slice(2).map((arg) => arg.replace("http://127.0.0.1:8787", pod.url));
        expect(await launch(process.execPath, check).exited).toBe(0);
        return pod;
      }),
    );

    const thread = await (await connect(pods[0].url)).create("support");
    const elsewhere = await (await connect(pods[1].url)).follow(thread.id);
    expect(await elsewhere.ended(await thread.say("Hello"))).toMatchObject({ type: "run.completed" });
  },
  120_000,
);

test.skipIf(!which("docker-compose") || !hasRedis || !hasPostgres)(
  "the second compose file gives both pods a Postgres",
  { timeout: 120_000 },
  async () => {
    const args = ["-f", "compose.yaml", "-f", "compose.postgres.yaml", "config", "--format=json"];
    const { services } = JSON.parse(execFileSync("docker-compose", args, { cwd: ROOT }));
    const { environment, depends_on } = services["pod-a"];
    expect(services["pod-b"]).toMatchObject({ environment, depends_on });
    expect([Object.keys(depends_on), unreadVariables(Object.keys(environment))]).toEqual([["postgres", "redis"], []]);
    const given = environment.THREADWIRE_POSTGRES;
    const url = await postgresWith(services[new URL(given).hostname].environment, given);

    const pod = await startWith({ ...environment, THREADWIRE_POSTGRES: url, REDIS_URL: (await redisWith([])).url });

    await keepsTurns(url, await connect(pod.url));
  },
);
