// From a project's files to a gateway that serves them, or to one clear message.
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { write } from "../package/project.ts";
import { connect } from "../support/client.ts";
import { answer, completes } from "../support/controls.ts";
import { CLI, listening, startPod } from "../support/pods.ts";
import { freePort, launch, ROOT, scratchFolder } from "../support/programs.ts";
import { answerTo, PYTHON } from "./support.ts";

const GRAPH = `
from langgraph.graph import START, MessagesState, StateGraph
from words import GREETING

graph = StateGraph(MessagesState).add_node("greet", lambda _: {"messages": [("ai", GREETING)]}).add_edge(START, "greet")
`;

/** A project with an environment in its `.venv`, and with no `package.json`. */
function project(files) {
  const { path, remove } = scratchFolder();
  onTestFinished(remove);
  write(path, { "langgraph.json": { graphs: { agent: "./agent.py:graph" } }, "agent.py": GRAPH, ...files });
  symlinkSync(join(PYTHON, "../.."), join(path, ".venv"));
  return path;
}

function threadwire(cwd, ...args) {
  const program = launch(process.execPath, [CLI, ...args], { cwd, env: { VIRTUAL_ENV: undefined } });
  onTestFinished(() => program.kill());
  return program;
}

test.for<[string, object, string, RegExp]>([
  ["no interpreter", {}, "./nowhere", /interpreter \S+nowhere cannot be run.*uv sync.*--python/],
  ["a missing package", {}, "", /agent\.py", line 3.*No module named 'words'\nThe interpreter is \S+\.venv.*uv sync/s],
  [
    "an error at import",
    { "words.py": "GREETING = 1 / 0" },
    "",
    /Cannot load \.\/agent\.py:\nTraceback.*\n {2}File "\S+agent\.py", line 3[^]*words\.py", line 1[^]*ZeroDivisionError/,
  ],
  [
    "a builder that does not compile",
    { "agent.py": "from langgraph.graph import MessagesState, StateGraph\ngraph = StateGraph(MessagesState)" },
    "",
    /Cannot compile a graph:[^]*must have an entrypoint/,
  ],
  ["a wrong name", { "agent.py": "" }, "", /agent\.py: it has no variable "graph"/],
  ["something that is no graph", { "agent.py": "graph = 1" }, "", /"agent" is not a compiled graph/],
])("%s is one message", async ([, files, python, message]) => {
  const program = threadwire(project(files), "serve", "--port", "0", ...(python ? ["--python", python] : []));
  expect(await program.exited).toBe(1);
  expect(program.printed.stderr).toMatch(message);
  expect(program.printed.stderr).not.toMatch(/threadwire_engine|importlib/);
});

test("an environment with no LangGraph, or with one that is too old, is one message", async () => {
  const folder = project({});
  await launch(PYTHON, ["-m", "venv", "--without-pip", join(folder, "bare")]).exited;
  const refusal = async (env) => {
    const program = launch(process.execPath, [CLI, "serve", "--port", "0"], { cwd: folder, env });
    await program.exited;
    return program.printed.stderr;
  };
  const VIRTUAL_ENV = join(folder, "bare");
  expect(await refusal({ VIRTUAL_ENV })).toMatch(/LangGraph is not installed for \S+bare.*uv sync/);
  write(folder, { "old/langgraph-0.6.0.dist-info/METADATA": "Name: langgraph\nVersion: 0.6.0\n" });
  expect(await refusal({ VIRTUAL_ENV, PYTHONPATH: "old" })).toMatch(/has LangGraph 0\.6\.0.*needs 1\.0 or later/);
});

test("dev waits out a mistake, and starts again when a Python file changes", { timeout: 120_000 }, async () => {
  const folder = project({ "words.py": "GREETING = " });
  const dev = threadwire(folder, "dev", "--port", String(await freePort()));
  await dev.prints(/SyntaxError[^]*Waiting for a change/);
  write(folder, { "words.py": 'GREETING = "Hello"' });
  const { url } = await listening(dev);
  const thread = await (await connect(url)).create("agent");
  expect(await answerTo(thread, "hi")).toBe("Hello");

  write(folder, { "words.py": 'GREETING = "Good day"' });
  await dev.prints(/"msg":"listening"[^]*"msg":"listening"/);
  expect(await answerTo(await (await connect(url)).follow(thread.id, { after_seq: 0 }), "hi")).toBe("Good day");
});

test("the example looks an order up, and pays a refund that is approved", async () => {
  const example = ["--config", join(ROOT, "examples/python/langgraph.json"), "--python", PYTHON];
  const pod = await startPod([...example, "--data", ":memory:"], { env: { MODEL: "" } });
  const thread = await (await connect(pod.url)).create("shop");
  expect(await answerTo(thread, "Where is order 7?")).toContain("Leeds depot");
  const run = await thread.say("Refund order 7");
  await answer(thread, (await thread.paused(run))[0], { decisions: [{ type: "approve" }] });
  await completes(thread, run);

  const summaries = thread.view.messages.flatMap(({ summary }) => summary ?? []);
  expect(summaries).toEqual(["Last seen at Leeds depot", "£128 paid back"]);
  expect(JSON.stringify(thread.events)).not.toContain("card");
});

test("the Python track of the tutorial pays a refund", async () => {
  const tutorial = readFileSync(join(ROOT, "docs/tutorial-python.md"), "utf8");
  const files = [...tutorial.matchAll(/`([\w.-]+)`:\n\n```\w+\n(.*?)^```/gms)].map(([, name, code]) => [name, code]);
  const { url } = await listening(threadwire(project(Object.fromEntries(files)), "serve", "--port", "0"));
  const thread = await (await connect(url)).create("shop");
  const run = await thread.say("Refund order 7");
  await answer(thread, (await thread.paused(run))[0], { decisions: [{ type: "approve" }] });
  await completes(thread, run);

  expect(thread.view.messages.find(({ kind }) => kind === "tool").summary).toBe("£128 paid back");
  expect(thread.lines.at(-1)).toBe("answer: The money is on its way.");
});
