import { appendFileSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../support/client.ts";
import { startPod } from "../../support/pods.ts";
import { ROOT, scratchFolder } from "../../support/programs.ts";

const GRAPHS = `
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { Client } from "@langchain/langgraph-sdk";
import { appendFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const collectGarbage = () => (setFlagsFromString("--expose-gc"), runInNewContext("gc")());
appendFileSync("imports", process.argv.includes("serve") ? "gateway\\n" : "engine\\n");

export const answering = (answer) =>
  new StateGraph(MessagesAnnotation)
    .addNode("say", async (_, config) => ({ messages: [{ role: "assistant", content: String(await answer(config)) }] }))
    .addEdge(START, "say")
    .compile();

export const pid = answering(() => process.pid);
export const busy = answering(async () => {
  for (const end = Date.now() + 4000; Date.now() < end; ) await new Promise(setImmediate);
});
export const stored = answering(async ({ store }) => (await store.get(["a"], "b"))?.value.text);
export const threads = answering(async () => (await new Client().threads.search()).map(({ thread_id }) => thread_id).sort());
export const leaves = answering(async ({ configurable }) => {
  const leaving = new AbortController();
  const { signal } = leaving;
  const stream = new Client().runs.joinStream(configurable.thread_id, configurable.run_id, { signal });
  try {
    for await (const _ of stream) setTimeout(() => (collectGarbage(), leaving.abort()), 20);
  } catch {}
  return signal.aborted;
});
`;

/** A project in a folder of its own, which names these exports of `GRAPHS`. */
function project(names, files = {}) {
  const { path, remove } = scratchFolder();
  onTestFinished(remove);
  symlinkSync(join(ROOT, "node_modules"), join(path, "node_modules"));
  const graphs = Object.fromEntries(names.map((name) => [name, `./graphs.mjs:${name}`]));
  const all = { "langgraph.json": JSON.stringify({ graphs }), "graphs.mjs": GRAPHS, ...files };
  for (const [name, text] of Object.entries(all)) writeFileSync(join(path, name), text);
  return {
    path,
    serve: (env?, engines = "1") => startPod(["--data", ":memory:", "--engines", engines], { cwd: path, env }),
  };
}

async function answerOf({ url }, graph, user?, thread_id?) {
  const thread = await (await connect(url, user && { headers: { "x-user": user } })).create(graph, { thread_id });
  await thread.turn("hi");
  return thread.view.messages[1]?.text;
}

test("the gateway's own process loads no LangChain package", async () => {
  const { path, serve } = project(["pid"], {
    "threadwire.config.mjs": "export default { graphs: { pid: { debug: true } } };",
    "spy.mjs": `import { register } from "node:module"; register("./hook.mjs", import.meta.url);`,
    "hook.mjs": `import { appendFileSync } from "node:fs";
      export const load = (url, context, next) => (appendFileSync("loaded-" + process.pid, url + "\\n"), next(url, context));`,
  });
  const pod = await serve({ NODE_OPTIONS: `--import ${pathToFileURL(join(path, "spy.mjs")).href}` });
  const engine = await answerOf(pod, "pid");

  const loadedBy = (pid) => readFileSync(join(path, `loaded-${pid}`), "utf8");
  expect(loadedBy(engine)).toContain("@langchain/langgraph");
  expect(loadedBy(pod.child.pid)).toContain("gateway/pod.js");
  expect(loadedBy(pod.child.pid).match(/.*(node_modules\/@?langchain|graphs\.mjs).*/g)).toBeNull();
});

test("the config file's graph and store reach the engine, and its hooks run in the gateway", async () => {
  const pod = await project(["stored"], {
    "threadwire.config.mjs": `
      import { InMemoryStore } from "@langchain/langgraph";
      import { pid } from "./graphs.mjs";
      const store = new InMemoryStore();
      await store.put(["a"], "b", { text: "from the option" });
      export default { store, graphs: { extra: { graph: pid } }, authenticate: () => "in " + process.pid };`,
  }).serve();

  expect(await answerOf(pod, "stored")).toBe("from the option");
  expect(Number(await answerOf(pod, "extra"))).not.toBe(pod.child.pid);
  expect(await (await fetch(`${pod.url}/v1/info`)).json()).toMatchObject({ principal: `in ${pod.child.pid}` });
});

test.each(["1", "0"])(
  "with --engines %s, a graph's calls to its gateway are its user's, and can be aborted",
  async (engines) => {
    const pod = await project(["threads", "leaves"], {
      "threadwire.config.mjs": `export default { authenticate: ({ headers }) => headers.get("x-user") };`,
    }).serve(undefined, engines);

    expect(await answerOf(pod, "threads", "ann", "ann-1")).toBe("ann-1");
    expect(await answerOf(pod, "threads", "bob", "bob-1")).toBe("bob-1");
    expect(await answerOf(pod, "threads", "ann", "ann-2")).toBe("ann-1,ann-2");
    expect(await answerOf(pod, "leaves", "ann")).toBe("true");
  },
);

test("a new process does not serve files that have changed since the pod started", async () => {
  const { path, serve } = project(["pid"]);
  const pod = await serve();
  const engine = Number(await answerOf(pod, "pid"));

  appendFileSync(join(path, "graphs.mjs"), "// A deploy in place.\n");
  process.kill(engine, "SIGKILL");

  expect(await pod.exited).toBe(1);
  expect(pod.printed.stdout).toContain("files have changed since the pod started");
});

test("the project's own listener for SIGTERM is called once the pod has drained", async () => {
  const farewell = `${GRAPHS} process.on("SIGTERM", () => setTimeout(() => console.log("farewell"), 10));`;
  const pod = await project(["pid"], { "graphs.mjs": farewell }).serve();

  pod.child.kill("SIGTERM");

  expect(await pod.exited).toBe(0);
  expect(pod.printed.stdout).toMatch(/draining[^]*farewell/);
});

test.for([
  ["the option store", `export default { store: new InMemoryStore() };`],
  [
    "a graph's filled store",
    `const store = new InMemoryStore();
     await store.put(["a"], "b", {});
     export default { graphs: { pid: { graph: Object.assign(pid, { store }) } } };`,
  ],
])("with an InMemoryStore as %s, a busy pod keeps to one engine by default", async ([, config]) => {
  const { path } = project(["pid", "busy"], {
    "threadwire.config.mjs": `import { InMemoryStore } from "@langchain/langgraph"; import { pid } from "./graphs.mjs"; ${config}`,
  });
  const pod = await startPod(["--data", ":memory:"], { cwd: path });

  await answerOf(pod, "busy");

  expect(readFileSync(join(path, "imports"), "utf8")).toBe("gateway\nengine\n");
});

test("in process, a TypeScript graph and Auth object load side by side with no config file", async () => {
  const { path } = project([], {
    "langgraph.json": JSON.stringify({ graphs: { pid: "./typed.mts:pid" }, auth: { path: "./auth.mts:auth" } }),
    "typed.mts": `export { pid } from "./graphs.mjs"; export type Name = string;`,
    "auth.mts": `import { Auth } from "@langchain/langgraph-sdk/auth";
      export const auth = new Auth().authenticate((): string => "ann");`,
  });
  const pod = await startPod(["--data", ":memory:", "--engines", "0"], { cwd: path });

  expect(Number(await answerOf(pod, "pid"))).toBe(pod.child.pid);
});
