import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { connect } from "../support/client.ts";
import { listening } from "../support/pods.ts";
import { launch, ROOT, scratchFolder } from "../support/programs.ts";
import { build } from "./dockerfile.ts";
import { unreadVariables } from "./variables.ts";

const BUILD_MS = 400_000;

const readJson = (file) => JSON.parse(readFileSync(join(ROOT, file), "utf8"));

function run({ cwd, env, entrypoint: [program, ...args], cmd }, variables) {
  return launch(program, [...args, ...cmd], { cwd, env: { ...env, THREADWIRE_PORT: "0", ...variables } });
}

async function connectTo(image) {
  const { url } = await listening(run(image, { THREADWIRE_HOST: "127.0.0.1" }));
  return connect(url);
}

test("the image's examples get the versions that the tests run them with", () => {
  const { dependencies, devDependencies } = readJson("package.json");
  expect({ ...dependencies, ...devDependencies }).toMatchObject(readJson("k8s/examples.package.json").dependencies);
});

describe.skipIf(process.platform === "win32")("the Dockerfile's steps", () => {
  let folder;
  let stages;
  beforeAll(async () => {
    folder = scratchFolder();
    stages = await build(join(folder.path, "examples"));
    return folder.remove;
  }, BUILD_MS);

  test("make an image that serves the examples", async () => {
    const { image } = stages;
    expect(image).toMatchObject({ user: "1000:1000", port: 8787 });
    expect(unreadVariables(Object.keys(image.env))).toEqual([]);
    const thread = await (await connectTo(image)).create("support");
    expect(await thread.turn("Hello")).toMatchObject({ type: "run.completed" });
  });

  test("make an image that does not start without auth", async () => {
    const pod = run(stages.image);
    expect(await pod.exited).toBe(1);
    expect(pod.printed.stderr).toMatch(/0\.0\.0\.0.*--no-auth/);
  });

  test(
    "pack a user's project, without its secrets or what only development needs",
    async () => {
      const root = join(folder.path, "my-agent");
      const { peerDependencies } = readJson("package.json");
      const dependencies = {
        "@langchain/langgraph": peerDependencies["@langchain/langgraph"],
        threadwire: "file:../elsewhere/threadwire-0.1.0.tgz",
      };
      const files = {
        "package.json": JSON.stringify({ type: "module", dependencies, devDependencies: { yaml: "^2" } }),
        "langgraph.json": JSON.stringify({ graphs: { mine: "./src/graph.ts:graph" }, env: ".env" }),
        "src/graph.ts": `
          import { MessagesAnnotation, StateGraph } from "@langchain/langgraph";
          const content: string = "from my graph";
          export const graph = new StateGraph(MessagesAnnotation)
            .addNode("reply", () => ({ messages: [{ role: "ai", content }] }))
            .addEdge("__start__", "reply");`,
        ".env": "KEY=secret",
        ".npmrc": "fund=false",
        "src/.npmrc": "fund=false",
        "src/.env.local": "KEY=secret",
        ".threadwire/threads.db": "",
      };
      for (const [name, text] of Object.entries(files)) {
        mkdirSync(dirname(join(root, name)), { recursive: true });
        writeFileSync(join(root, name), text);
      }

      const { image } = await build(join(folder.path, "mine"), { package: stages.package, project: { root } });
      const list = (path) => readdirSync(join(image.cwd, path));
      expect(list(".")).toEqual(["langgraph.json", "node_modules", "package-lock.json", "package.json", "src"]);
      expect(list("src")).toEqual(["graph.ts"]);
      expect(list("node_modules")).not.toContain("yaml");
      const thread = await (await connectTo(image)).create("mine");
      await thread.turn("Hello");
      expect(thread.lines).toEqual(["user: Hello", "answer: from my graph"]);
    },
    BUILD_MS,
  );
});
