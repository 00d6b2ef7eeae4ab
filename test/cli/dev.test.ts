import { readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { write } from "../package/project.ts";
import { connect } from "../support/client.ts";
import { CLI, listening } from "../support/pods.ts";
import { freePort, launch, ROOT, scratchFolder } from "../support/programs.ts";

const GRAPH = `
import { Annotation, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { getLogger } from "@langchain/langgraph-sdk/logging";

const log = getLogger();
log.info("imported %s", "early");

export const graph = new StateGraph(Annotation.Root({ ...MessagesAnnotation.spec, plan: Annotation() }))
  .addNode("think", () => (log.warn("thinking", { level: "deep" }), { plan: "gold" }))
  .addNode("fail", () => Promise.reject(new Error("The key is missing.")))
  .addEdge(START, "think")
  .addEdge("think", "fail")
  .compile();
`;

function run(args, manifest, env) {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  symlinkSync(join(ROOT, "node_modules"), join(folder.path, "node_modules"));
  write(folder.path, {
    "package.json": { type: "module" },
    "langgraph.json": {
      node_version: "20",
      dockerfile_lines: [],
      dependencies: ["."],
      graphs: { agent: "./graph.js:graph" },
      ...manifest,
    },
    "graph.js": GRAPH,
  });
  const pod = launch(process.execPath, [CLI, ...args, "--port", "0"], { cwd: folder.path, env });
  onTestFinished(() => pod.kill());
  return pod;
}

const logOf = (pod) =>
  pod.printed.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
const statusFrom = async (url, origin) => (await fetch(`${url}/v1/info`, { headers: { origin } })).status;

test("dev shows state, real errors and the debug log with no config file, to this machine alone", async () => {
  const pod = await listening(run(["dev"], {}, { THREADWIRE_HOST: "0.0.0.0" }));
  expect(pod.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  const client = await connect(pod.url);
  const thread = await client.create("agent");
  expect((await thread.turn("hi")).payload.message).toBe("The key is missing.");
  expect(thread.view.values).toEqual({ plan: "gold" });
  await client.send({ type: "subscribe", thread_id: thread.id, view: "debug", after_seq: 0 });
  await client.frame(({ log, type }) => log === "debug" && type === "node.failed");
  expect(await statusFrom(pod.url, "http://localhost:3000")).toBe(200);
  expect(await statusFrom(pod.url, "https://other.example")).toBe(403);
  await pod.prints(/the option host is ignored/);

  const atRoot = await fetch(`${pod.url}/threads`, { method: "POST" });
  expect([atRoot.status, (await atRoot.json()).error.message]).toEqual([404, expect.stringContaining("/langgraph")]);
  const { store } = logOf(pod).find(({ msg }) => msg === "listening");
  expect(readFileSync(join(dirname(store), ".gitignore"), "utf8")).toBe("*\n");
});

test("dev leaves alone the deployment's stores that the project's env file names", async () => {
  const closed = `127.0.0.1:${await freePort()}`;
  const env = {
    REDIS_URL: `redis://${closed}`,
    THREADWIRE_POSTGRES: `postgres://${closed}`,
    THREADWIRE_ROLE: "worker",
  };
  const pod = await listening(run(["dev"], { env }, { REDIS_URL: undefined }));
  expect(logOf(pod).find(({ msg }) => msg === "listening")).toMatchObject({
    store: expect.stringMatching(/threads\.db$/),
    role: "all",
  });
  expect(pod.printed.stdout).toMatch(/pass --redis[^]*pass --postgres/);

  await run(["dev", "--redis", env.REDIS_URL], {}).prints(/Redis at 127\.0\.0\.1/);
});

test("serve stays closed, logs what graphs log, and names each key of langgraph.json that it ignores", async () => {
  const cors = { allow_origins: ["*", "https://Shop.example/"], allow_origin_regex: ".*" };
  const ignored = { checkpointer: { ttl: { default_ttl: 60 } }, ui: { agent: "./ui.tsx" }, htpp: {} };
  const pod = await listening(run(["serve"], { ...ignored, http: { cors, disable_store: true } }));
  const thread = await (await connect(pod.url)).create("agent");
  const { run_id } = await thread.turn("hi");
  expect(JSON.stringify(thread.events)).not.toMatch(/gold|key is missing/);
  await pod.prints(/the graph failed/);
  await pod.prints(/To see it all, run: threadwire dev/);

  const log = logOf(pod);
  expect(log).toContainEqual(expect.objectContaining({ level: 30, msg: "imported early" }));
  const line = { level: 40, msg: "thinking", data: { level: "deep" }, node: "think", thread_id: thread.id, run_id };
  expect(log).toContainEqual(expect.objectContaining(line));
  expect(log.flatMap(({ msg }) => /^"(.*?)" in .* is ignored: \w/.exec(msg)?.[1] ?? []).sort()).toEqual([
    "*",
    "checkpointer.ttl",
    "htpp",
    "http.cors.allow_origin_regex",
    "http.disable_store",
    "ui",
  ]);
  const origins = ["https://shop.example", "https://other.example", "http://localhost:3000"];
  expect(await Promise.all(origins.map((origin) => statusFrom(pod.url, origin)))).toEqual([200, 403, 403]);
});
