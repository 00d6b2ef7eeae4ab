import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import Database from "libsql";
import { expect, onTestFinished, test } from "vitest";
import { withFlags } from "../../src/cli/serve/flags.ts";
import { connect } from "../support/client.ts";
import { CLI, redisFlags, startPod } from "../support/pods.ts";
import { freePort, launch, ROOT, scratchFolder } from "../support/programs.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { redisOptions } from "../support/stores.ts";

const GRAPHS = `
import { AIMessage } from "@langchain/core/messages";
import { MessagesAnnotation, MemorySaver, START, StateGraph } from "@langchain/langgraph";
import { greeting } from "./greeting.js";

const saying = (text: string) =>
  new StateGraph(MessagesAnnotation).addNode("say", () => ({ messages: [new AIMessage(greeting + text)] })).addEdge(START, "say");

export const compiled = saying("compiled").compile({ checkpointer: new MemorySaver() });
export const builder = saying("builder");
export const promised = Promise.resolve(saying("promised").compile({ checkpointer: false }));
export const factory = async (config: any) => saying(config.configurable.thread_id ?? "").compile();
export default saying("default").compile();
export const notAGraph = 42;
`;

const AGENT = `
import { FakeListChatModel } from "@langchain/core/utils/testing";
import { createAgent } from "langchain";
export const agent = createAgent({ model: new FakeListChatModel({ responses: [process.env.GREETING + "agent"] }) });
`;

const MANIFEST = { graphs: { chat: "./src/graphs.ts:compiled" } };

/** A project in a folder of its own, with these files in place of the usual ones. */
function project(files) {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  symlinkSync(join(ROOT, "node_modules"), join(folder.path, "node_modules"));
  const usual = {
    "package.json": { type: "module" },
    "langgraph.json": MANIFEST,
    "src/graphs.ts": GRAPHS,
    "src/greeting.ts": 'export const greeting: string = process.env.GREETING ?? "";',
  };
  for (const [name, content] of Object.entries({ ...usual, ...files })) {
    if (content === undefined) continue;
    mkdirSync(dirname(join(folder.path, name)), { recursive: true });
    writeFileSync(join(folder.path, name), content.constructor === Object ? JSON.stringify(content) : content);
  }
  return { cwd: folder.path };
}

async function answerOf(url, graph, options) {
  const thread = await (await connect(url, options)).create(graph, { thread_id: graph });
  await thread.turn("hi");
  return thread.view.messages[1]?.text;
}

test.each(["module", "commonjs"])("every export form loads, in a %s project", async (type) => {
  const graphs = {
    compiled: "./src/graphs.ts:compiled",
    builder: { path: "./src/graphs.ts:builder", description: "ignored" },
    promised: "./src/graphs.ts:promised",
    factory: "src/graphs.ts:factory",
    default: "./src/graphs.ts",
    agent: "./src/agent.ts:agent",
  };
  const manifest = { node_version: "20", dependencies: ["."], graphs, env: { GREETING: "I am " } };
  const { url } = await startPod(
    [],
    project({ "package.json": { type }, "langgraph.json": manifest, "src/agent.ts": AGENT }),
  );

  for (const name of Object.keys(graphs)) expect(await answerOf(url, name)).toBe(`I am ${name}`);
});

test("the env file, the config and the Auth object count, also as Windows saves them", async () => {
  const windows = (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`;
  const where = project({
    "langgraph.json": windows(
      JSON.stringify({ ...MANIFEST, env: ".env", auth: { path: "./src/auth.ts:auth" } }, null, 2),
    ),
    ".env": windows('GREETING="héllo # "\n# a comment\n  \nexport THREADWIRE_DATA=:memory:\nTHREADWIRE_ROLE=worker\n'),
    "threadwire.config.ts":
      'export default { limits: { queue_length: 7 }, graphs: { chat: { nodes: { say: { label: "Saying" } } } } };',
    "src/auth.ts":
      'import { Auth } from "@langchain/langgraph-sdk/auth"; export const auth = new Auth().authenticate((request) => request.headers.get("x-user"));',
  });
  const pod = await startPod([], { ...where, env: { THREADWIRE_ROLE: "all" } });
  const options = { headers: { "x-user": "ann" } };

  expect(await answerOf(pod.url, "chat", options)).toBe("héllo # compiled");
  expect(await (await fetch(`${pod.url}/v1/info`, options)).json()).toMatchObject({
    principal: "ann",
    limits: { queue_length: 7 },
  });
  expect((await (await fetch(`${pod.url}/v1/threads/chat`, options)).json()).run.nodes).toMatchObject([
    { label: "Saying" },
  ]);
  expect((await fetch(`${pod.url}/v1/info`)).status).toBe(401);
  expect(pod.printed.stdout).toContain('"store":":memory:"');
});

const config = (text) => ({ "threadwire.config.mjs": `export default ${text};` });
const graphAt = (reference) => ({ "langgraph.json": { graphs: { chat: reference } } });

test.each([
  ["no langgraph.json", { "langgraph.json": undefined }, [], /no .*langgraph\.json.*--config/],
  ["broken JSON", { "langgraph.json": '{\n"graphs": {,\n}' }, [], /langgraph\.json as JSON/],
  ["no graphs", { "langgraph.json": {} }, [], /"graphs" is missing/],
  ["a missing file", graphAt("./nope.ts:graph"), [], /nope\.ts does not exist/],
  ["a wrong export name", graphAt("./src/graphs.ts:grahp"), [], /no export "grahp".*builder, compiled.*\.$/m],
  ["an export that is no graph", graphAt("./src/graphs.ts:notAGraph"), [], /"chat" is not a compiled graph/],
  ["a syntax error", { "src/greeting.ts": "export const = ;" }, [], /greeting\.ts:1:13/],
  [
    "an error as a file loads",
    { "src/greeting.ts": 'type Text = string;\n\nexport const greeting: Text = JSON.parse("");' },
    [],
    /graphs\.ts: .*JSON.* \(at .*greeting\.ts:3:\d+\)/,
  ],
  [
    "an env file in UTF-16",
    { "langgraph.json": { ...MANIFEST, env: ".env" }, ".env": Buffer.from("\ufeffA=1", "utf16le") },
    [],
    /\.env.*UTF-8/,
  ],
  ["an unknown option", config("{ leaseMS: 5 }"), [], /"leaseMS" is unknown/],
  [
    "an unknown rule",
    config("{ graphs: { chat: { nodes: { say: { lable: '' } } } } }"),
    [],
    /"graphs.chat.nodes.say.lable" is unknown/,
  ],
  ["rules for no graph", config("{ graphs: { caht: {} } }"), [], /"graphs.caht" has no graph/],
  ["an unknown flag", {}, ["--prot", "1"], /unknown option '--prot'/],
  ["a port that is no number", {}, ["--port", "http"], /--port must be a whole number, not "http"/],
  ["a public address without auth", {}, ["--host", "0.0.0.0"], /--no-auth/],
  ["a JWT secret that can be guessed", {}, ["--jwt-secret", "hunter2"], /shorter than 32 bytes.*openssl rand/],
  ["an unreachable Redis", {}, ["--redis", "redis://:hunter2@127.0.0.1:CLOSED"], /Redis at 127\.0\.0\.1:\d+.*refused/],
])("%s is named in a line or two", async (_, files, args, message) => {
  const closed = String(await freePort());
  const pod = launch(
    process.execPath,
    [CLI, "serve", "--port", "0", ...args.map((arg) => arg.replace("CLOSED", closed))],
    project(files),
  );
  onTestFinished(() => pod.kill());

  expect(await pod.exited).toBe(1);
  expect(pod.printed.stderr).toMatch(message);
  expect(pod.printed.stderr.trim().split("\n").length).toBeLessThanOrEqual(2);
  expect(pod.printed.stderr).not.toContain("hunter2");
});

test.skipIf(!hasRedis)("a pod whose store a newer release has upgraded sends its clients away, and exits", async () => {
  const store = redisOptions();
  const pod = await startPod(redisFlags(store), project({}));
  const client = await connect(pod.url);
  execFileSync("redis-cli", ["-u", store.redis, "set", `${store.redisPrefix}format`, "999"]);

  expect([await client.closed, await pod.exited]).toEqual([1012, 1]);
  expect(pod.printed.stdout).toMatch(/"level":50.*format 999/);
});

test("a data file of a newer format is refused", async () => {
  const where = project({});
  new Database(join(where.cwd, "threads.db")).exec("PRAGMA user_version = 999");

  await expect(startPod(["--data", "threads.db"], where)).rejects.toThrow(/format 999/);
});

test("a flag beats its variable, which beats PORT and the config", () => {
  const base = { port: 1, leaseMs: 1, auth: { audience: "chat" } };
  const env = {
    PORT: "2",
    THREADWIRE_LEASE_MS: "3",
    THREADWIRE_JWT_SECRET: "s",
    THREADWIRE_NO_AUTH: "true",
    THREADWIRE_THREAD_TTL: "2h",
  };

  expect(withFlags(base, { auth: true }, env)).toEqual({
    port: 2,
    leaseMs: 3,
    noAuth: true,
    threadTtlMs: 7_200_000,
    auth: { audience: "chat", jwtSecret: "s" },
  });
  expect(
    withFlags({}, { auth: false, leaseMs: "4" }, { PORT: "2", THREADWIRE_PORT: "5", THREADWIRE_LEASE_MS: "3" }),
  ).toEqual({ port: 5, leaseMs: 4, noAuth: true });
});

test("a variable that Kubernetes makes for a service named threadwire is not a port", () => {
  expect(withFlags({}, { auth: true }, { THREADWIRE_PORT: "tcp://10.0.0.1:80", PORT: "2" })).toEqual({ port: 2 });
});

test("only the port ignores the address that Kubernetes sets for a service", () => {
  const env = { THREADWIRE_PORT: "tcp://10.0.0.1:80", PORT: "80", REDIS_URL: "tcp://redis:6379" };

  expect(withFlags({}, {}, env)).toEqual({ port: 80, redis: "tcp://redis:6379" });
});
