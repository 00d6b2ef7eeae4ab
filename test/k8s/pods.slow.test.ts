import { execFileSync } from "node:child_process";
import { get } from "node:http";
import { describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../support/client.ts";
import { CLI, listening } from "../support/pods.ts";
import { launch, ROOT, scratchFolder, which } from "../support/programs.ts";
import { hasRedis, startRedis } from "../support/redis.ts";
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
