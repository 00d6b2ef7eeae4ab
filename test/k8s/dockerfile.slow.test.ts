// There is no container engine here, so no image is built. What the Dockerfile does to a project is one script, which
// these tests run as it does, on a real package. The result is then started with the image's command and variables.
import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { write } from "../package/project.ts";
import { connect } from "../support/client.ts";
import { listening } from "../support/pods.ts";
import { launch, ROOT, scratchFolder, which } from "../support/programs.ts";
import { unreadVariables } from "./variables.ts";

const INSTALL_MS = 400_000;
const DOCKERFILE = readFileSync(join(ROOT, "Dockerfile"), "utf8");

const readJson = (file) => JSON.parse(readFileSync(join(ROOT, file), "utf8"));
const lineOf = (instruction) => new RegExp(`^${instruction} (.*)`, "m").exec(DOCKERFILE)[1];
const variables = Object.fromEntries(
  lineOf("ENV")
    .split(" ")
    .map((pair) => pair.split("=")),
);

function start(cwd, more?) {
  const [program, ...args] = [lineOf("ENTRYPOINT"), lineOf("CMD")].flatMap((line) => JSON.parse(line));
  return launch(program, args, { cwd, env: { ...variables, THREADWIRE_PORT: "0", ...more } });
}

async function connectTo(project) {
  return connect((await listening(start(project, { THREADWIRE_HOST: "127.0.0.1" }))).url);
}

test("the image's examples get the versions that the tests run them with", () => {
  const { dependencies, devDependencies } = readJson("package.json");
  expect({ ...dependencies, ...devDependencies }).toMatchObject(readJson("k8s/examples.package.json").dependencies);
});

test("the image sets only variables that a pod reads", () => {
  expect(unreadVariables(Object.keys(variables))).toEqual([]);
});

describe.skipIf(process.platform === "win32")("the Dockerfile's script", { timeout: INSTALL_MS }, () => {
  let folder, tarball;
  beforeAll(() => {
    folder = scratchFolder();
    const pack = ["pack", "--ignore-scripts", "--silent", "--pack-destination", folder.path];
    tarball = join(
      folder.path,
      String(execFileSync("npm", pack, { cwd: ROOT }))
        .trim()
        .split("\n")
        .at(-1),
    );
    return folder.remove;
  }, INSTALL_MS);

  async function install(cwd) {
    const script = join(ROOT, "scripts/install-project.mjs");
    const step = launch(process.execPath, [script, tarball], { cwd, env: { npm_config_prefer_offline: "true" } });
    expect(await step.exited, step.printed.stderr).toBe(0);
  }

  test("makes a folder that serves the examples, but not without auth", async () => {
    const project = join(folder.path, "examples");
    cpSync(join(ROOT, "examples"), project, { recursive: true });
    cpSync(join(ROOT, "k8s/examples.package.json"), join(project, "package.json"));
    await install(project);

    const thread = await (await connectTo(project)).create("support");
    expect(await thread.turn("Hello")).toMatchObject({ type: "run.completed" });
    const pod = start(project);
    expect(await pod.exited).toBe(1);
    expect(pod.printed.stderr).toMatch(/0\.0\.0\.0.*--no-auth/);
  });

  test.skipIf(!which("python3"))(
    "gives a Python project an environment of its own, and no LangChain for Node",
    async () => {
      const project = join(folder.path, "python-agent");
      write(project, {
        "langgraph.json": { graphs: { mine: "./agent/graph.py:graph" }, dependencies: ["."] },
        "requirements.txt": "langgraph\n",
        "agent/graph.py": [
          "from langgraph.graph import MessagesState, StateGraph",
          'graph = StateGraph(MessagesState).add_node("reply", lambda _: {"messages": [("ai", "from Python")]})',
          'graph.add_edge("__start__", "reply")',
        ].join("\n"),
        "env/pyvenv.cfg": "home = /elsewhere",
      });
      await install(project);

      expect(readdirSync(project)).not.toContain("env");
      expect(readdirSync(join(project, "node_modules"))).not.toContain("@langchain");
      const thread = await (await connectTo(project)).create("mine");
      await thread.turn("Hello");
      expect(thread.lines).toEqual(["user: Hello", "answer: from Python"]);
    },
  );

  test("packs a user's project, without its secrets or what only development needs", async () => {
    const project = join(folder.path, "my-agent");
    const dependencies = {
      "@langchain/langgraph": readJson("package.json").peerDependencies["@langchain/langgraph"],
      threadwire: "file:../elsewhere/threadwire-0.1.0.tgz",
    };
    const secrets = [".env", ".envrc", "prod.env", "src/.env.local", "src/settings.txt", ".netrc"];
    write(project, {
      "package.json": { type: "module", dependencies, devDependencies: { yaml: "^2" } },
      "langgraph.json": `\uFEFF${JSON.stringify({ graphs: { mine: "./src/graph.ts:graph" }, env: "./settings" })}`,
      "src/graph.ts": `
        import { MessagesAnnotation, StateGraph } from "@langchain/langgraph";
        const content: string = "from my graph";
        export const graph = new StateGraph(MessagesAnnotation)
          .addNode("reply", () => ({ messages: [{ role: "ai", content }] }))
          .addEdge("__start__", "reply");`,
      ...Object.fromEntries(secrets.map((name) => [name, "KEY=secret"])),
      ".npmrc": "fund=false",
      "src/.npmrc": "fund=false",
      ".threadwire/threads.db": "",
    });
    symlinkSync("src/settings.txt", join(project, "settings"));
    await install(project);

    const list = (path) => readdirSync(join(project, path));
    expect(list(".")).toEqual(["langgraph.json", "node_modules", "package-lock.json", "package.json", "src"]);
    expect(list("src")).toEqual(["graph.ts"]);
    expect(list("node_modules")).not.toContain("yaml");
    const thread = await (await connectTo(project)).create("mine");
    await thread.turn("Hello");
    expect(thread.lines).toEqual(["user: Hello", "answer: from my graph"]);
  });
});
