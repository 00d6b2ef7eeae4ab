import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { checkLangGraph } from "../../../src/engines/js/self-check.ts";
import { checkVersions } from "../../../src/engines/js/versions.ts";
import { saying } from "../../support/agents.ts";
import { chain } from "../../support/graphs.ts";
import { threadOf } from "../../support/pods.ts";
import { launch, ROOT, scratchFolder } from "../../support/programs.ts";

const LANGGRAPH = dirname(createRequire(import.meta.url).resolve("@langchain/langgraph/package.json"));

function scratch() {
  const { path, remove } = scratchFolder();
  onTestFinished(remove);
  return path;
}

/** A built Threadwire beside a copy of LangGraph, in whose code `from` is replaced. */
function withChangedLangGraph(from, to) {
  const folder = scratch();
  const copy = join(folder, "node_modules/@langchain/langgraph");
  for (const name of ["dist", "package.json"]) cpSync(join(ROOT, name), join(folder, name), { recursive: true });
  cpSync(LANGGRAPH, copy, { recursive: true, filter: (path) => !/\.(map|c?ts)$/.test(path) });
  let changed = 0;
  for (const file of readdirSync(join(copy, "dist"), { recursive: true }).filter((name) => name.endsWith(".js"))) {
    const code = readFileSync(join(copy, "dist", file), "utf8");
    if (!code.includes(from)) continue;
    writeFileSync(join(copy, "dist", file), code.replaceAll(from, to));
    changed++;
  }
  expect(changed).toBeGreaterThan(0);

  const linked = new Set(["@langchain/langgraph"]);
  for (const modules of createRequire(join(ROOT, "package.json")).resolve.paths("zod").filter(existsSync)) {
    const names = readdirSync(modules).flatMap((name) =>
      name === "@langchain" ? readdirSync(join(modules, name)).map((inner) => `${name}/${inner}`) : name,
    );
    for (const name of names.filter((each) => !linked.has(each))) {
      symlinkSync(join(modules, name), join(folder, "node_modules", name));
      linked.add(name);
    }
  }
  return folder;
}

async function runScript(code, options) {
  const program = launch(process.execPath, ["--input-type=module", "--eval", code], options);
  onTestFinished(() => program.kill());
  return { code: await program.exited, ...program.printed };
}

const START_AND_CLOSE = `
  const { MessagesAnnotation, START, StateGraph } = await import("@langchain/langgraph");
  const { createGateway } = await import("./dist/index.js");
  const graph = new StateGraph(MessagesAnnotation).addNode("own", () => ({})).addEdge(START, "own").compile();
  await (await createGateway({ graphs: { graph }, port: 0, data: ":memory:", logLevel: "silent" })).close();
`;

test.for([
  ["checkpoints are not stored", "__pregel_checkpointer", "__pregel_saver"],
  ["callbacks do not report", "graph:step:", "graph:superstep:"],
  [
    "stop does not reach",
    "function combineAbortSignals(...x) {",
    "function combineAbortSignals() { const x = [new AbortController().signal];",
  ],
])("a LangGraph on which %s is refused, with what to do", async ([fault, from, to]) => {
  const { code, stderr } = await runScript(START_AND_CLOSE, { cwd: withChangedLangGraph(from, to) });
  expect(code).toBe(1);
  expect(stderr).toMatch(
    new RegExp(
      `cannot run on @langchain/langgraph 1\\S+ with @langchain/core 1\\S+: ${fault}.*npm install @langchain/langgraph@1`,
    ),
  );
});

test("neither LangSmith nor a global handler hears of the check, while both hear of the user's graph", async () => {
  let traced = "";
  const langsmith = createServer((request, response) => {
    request.on("data", (data) => (traced += data)).on("end", () => response.end("{}"));
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void langsmith.close());
  await once(langsmith, "listening");
  const LANGSMITH_ENDPOINT = `http://127.0.0.1:${langsmith.address().port}`;
  const script = `
    import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
    import { awaitAllCallbacks } from "@langchain/core/callbacks/promises";
    import { registerConfigureHook, setContextVariable } from "@langchain/core/context";
    setContextVariable("handler", BaseCallbackHandler.fromMethods({ handleChainStart: (...args) => console.log(args[7]) }));
    registerConfigureHook({ contextVar: "handler" });
    ${START_AND_CLOSE}
    await graph.invoke({ messages: [] });
    await awaitAllCallbacks();
  `;
  const env = {
    LANGSMITH_TRACING: "true",
    LANGSMITH_API_KEY: "a-key",
    LANGSMITH_ENDPOINT,
    LANGCHAIN_ENDPOINT: LANGSMITH_ENDPOINT,
  };
  const { code, stdout } = await runScript(script, { env });
  expect(code).toBe(0);
  for (const heard of [stdout, traced]) {
    expect(heard).toContain("own");
    expect(heard).not.toContain("reply");
  }
});

test("the check runs once in a process", async () => {
  const first = checkLangGraph();
  await first;
  expect(checkLangGraph()).toBe(first);
});

test("a run that completes without storing a checkpoint fails", async () => {
  const graph = chain({ say: saying("hi") });
  const stream = graph.stream.bind(graph);
  graph.stream = (input, config) => stream(input, { ...config, configurable: {} });
  expect(await (await threadOf(graph)).turn("hello")).toMatchObject({
    type: "run.failed",
    payload: { code: "graph_error" },
  });
});

test("a project with an untested langchain is served, with a warning", () => {
  const withLangchain = (version) => {
    const project = scratch();
    mkdirSync(join(project, "node_modules/langchain"), { recursive: true });
    writeFileSync(join(project, "node_modules/langchain/package.json"), JSON.stringify({ version }));
    return project;
  };
  expect(checkVersions(scratch())).toEqual([]);
  expect(checkVersions(withLangchain("1.5.10"))).toEqual([]);
  expect(checkVersions(withLangchain("1.5.9"))).toEqual([
    expect.stringMatching(/^langchain 1.5.9 is untested.*npm install/),
  ]);
});
