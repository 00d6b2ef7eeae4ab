import { cpSync, existsSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { basename, delimiter, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../support/client.ts";
import { listening } from "../support/pods.ts";
import { launch, ROOT, scratchFolder, which } from "../support/programs.ts";
import { projectFiles, write } from "./project.ts";

const INSTALL_MS = 600_000;
const scratch = scratchFolder();
const clone = join(scratch.path, "clone");
const tarball = join(scratch.path, "threadwire.tgz");
const manifest = readJson(ROOT, "package.json");
/** The versions that are in npm's cache already. */
const peers = ["@langchain/core", "@langchain/langgraph"].map(
  (name) => `${name}@${readJson(ROOT, "node_modules", name, "package.json").version}`,
);

/** A user's shell, where this project's programs are not on the path. */
const shell = {
  PATH: process.env.PATH.split(delimiter)
    .filter((folder) => !folder.includes("node_modules"))
    .join(delimiter),
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
};

function readJson(...path) {
  return JSON.parse(readFileSync(join(...path), "utf8"));
}

async function run(cwd, command, args, env) {
  const { exited, printed } = launch(command, args, { cwd, env: { ...shell, ...env } });
  if ((await exited) !== 0) throw new Error(`${command} ${args.join(" ")} failed:\n${printed.stdout}${printed.stderr}`);
  return printed.stdout;
}

function serve(cwd) {
  return launch("npx", ["--no", "--", "threadwire", "serve", "--port", "0"], { cwd, env: shell });
}

/** Streams, pauses and stops runs, for which the graph's LangGraph and the gateway's must agree, and loads the console. */
async function expectToServe(project) {
  const pod = await listening(serve(project));
  const thread = await (await connect(pod.url)).create("agent");
  await thread.turn("hi");
  expect(thread.events.filter(({ type }) => type === "text.delta").length).toBeGreaterThan(1);

  const asking = await thread.say("ask");
  const [approval] = await thread.paused(asking);
  await thread.send("resume", { run_id: asking, answers: { [approval.id]: "Grace" } });
  await thread.ended(asking);

  const long = await thread.say("long");
  await thread.event("text.delta", long);
  await thread.send("cancel", { run_id: long });
  await thread.turn("hi");
  expect(thread.lines.filter((line) => line.startsWith("answer:"))).toEqual([
    "answer: Hello Ada, 1",
    "answer: Hello Grace, 3",
    "answer: Hello Ada, 7",
  ]);
  expect(pod.printed.stdout).not.toContain("second copy");

  const page = await (await fetch(pod.url)).text();
  const [, script] = /<script [^>]*src="([^"]+)"/.exec(page);
  expect((await fetch(new URL(script, pod.url))).headers.get("content-type")).toContain("javascript");
}

beforeAll(() => {
  const ignored = ["node_modules", "dist", ".git", ".lowest", ".threadwire", ".env"];
  cpSync(ROOT, clone, { recursive: true, filter: (path) => !ignored.includes(basename(path)) });
});
afterAll(scratch.remove, INSTALL_MS);

test("the lock file names no registry, so it installs from any", () => {
  expect(Object.values(readJson(ROOT, "package-lock.json").packages).filter((entry) => entry.resolved)).toEqual([]);
});

test(
  "npm start on a fresh clone installs, builds once and serves, even in production",
  { timeout: INSTALL_MS },
  async () => {
    const builds = join(scratch.path, "builds");
    const script = readFileSync(join(clone, "scripts/build.js"), "utf8");
    const counter = `(await import("node:fs")).appendFileSync(${JSON.stringify(builds)}, "built");`;
    write(clone, { "scripts/build.js": `${script}\n${counter}\n` });
    onTestFinished(() => write(clone, { "scripts/build.js": script }));

    const env = { ...shell, NODE_ENV: "production", PORT: "0" };
    const pod = await listening(launch("npm", ["start"], { cwd: clone, env }));
    const thread = await (await connect(pod.url)).create("support");
    expect((await thread.turn("Hello")).type).toBe("run.completed");
    expect(readFileSync(builds, "utf8")).toBe("built");

    write(clone, { "node_modules/kept": "" });
    await run(clone, "node", ["scripts/install.js"]);
    expect(existsSync(join(clone, "node_modules/kept"))).toBe(true);
  },
);

describe("from npm pack", () => {
  const project = join(scratch.path, "packed");
  const installed = join(project, "node_modules/threadwire");
  const tool = (name, args) => run(project, join(ROOT, "node_modules/.bin", name), args, { NO_COLOR: "1" });

  beforeAll(async () => {
    await run(clone, "npm", ["pack"]);
    renameSync(join(clone, `threadwire-${manifest.version}.tgz`), tarball);
    write(project, projectFiles("module"));
    await run(project, "npm", ["install", tarball, ...peers]);
  }, INSTALL_MS);

  test("it serves a project's graph and the console", async () => {
    await expectToServe(project);
  });

  test("publint and Are the Types Wrong find nothing", { timeout: INSTALL_MS }, async () => {
    expect(await tool("publint", ["run", tarball, "--strict"])).toContain("All good!");
    expect(await tool("attw", [tarball, "--profile", "esm-only", "--no-definitely-typed"])).toContain(
      "threadwire/react",
    );
  });

  test("its entry points load without React, by import and by require", async () => {
    expect(existsSync(join(project, "node_modules/react"))).toBe(false);
    const script = `
      const loaded = [require("threadwire"), require("threadwire/client"), await import("threadwire/protocol")];
      console.log(loaded.map((each) => Object.keys(each).length > 0), require("threadwire/schema/asyncapi.json").asyncapi);`;
    expect(await run(project, "node", ["-e", `(async () => {${script}})()`])).toBe("[ true, true, true ] 3.0.0\n");
  });

  test("its types check a user's code", async () => {
    write(project, {
      "check.ts": `
        import type { Config } from "threadwire";
        import { reduce } from "threadwire/protocol";
        export const good: Config = { graphs: { agent: { show: "all" } } };
        // @ts-expect-error
        export const bad: Config = { graphs: { agent: { show: 1 } } };
        // @ts-expect-error
        reduce(null, { type: "nothing" });`,
    });
    const options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext"];
    expect(await tool("tsc", [...options, "check.ts"])).toBe("");
  });

  test("each module has a source map that holds its source", () => {
    const modules = readdirSync(join(installed, "dist"), { recursive: true, encoding: "utf8" }).filter(
      (file) => file.endsWith(".js") && !file.startsWith("console"),
    );
    expect(modules).toContain("index.js");
    expect(modules.filter((file) => !readJson(installed, "dist", `${file}.map`).sourcesContent[0])).toEqual([]);
  });

  /** Replaces a package's manifest until the test ends. */
  function pretend(folder, changes) {
    const file = join(project, folder, "package.json");
    const original = readFileSync(file, "utf8");
    writeFileSync(file, JSON.stringify({ ...JSON.parse(original), ...changes }));
    onTestFinished(() => writeFileSync(file, original));
  }

  async function refusal() {
    const { exited, printed } = serve(project);
    expect(await exited).toBe(1);
    return printed.stderr;
  }

  test.for([
    ["@langchain/langgraph", "0.4.9"],
    ["@langchain/langgraph", "2.0.0"],
    ["@langchain/core", "1.0.10"],
  ])("%s %s is refused in a line, before it is imported", async ([name, version]) => {
    pretend(`node_modules/${name}`, { version, exports: { "./package.json": "./package.json" } });
    expect(await refusal()).toMatch(
      new RegExp(`^threadwire: ${name} ${version}, in .*, is not supported. Run: npm install "${name}@.*"\n$`),
    );
  });

  test("a missing LangGraph is named in a line", async () => {
    const folder = join(project, "node_modules/@langchain/langgraph");
    renameSync(folder, `${folder}.away`);
    onTestFinished(() => renameSync(`${folder}.away`, folder));
    expect(await refusal()).toMatch(/^threadwire: @langchain\/langgraph is not installed. Run: npm install .*\n$/);
  });

  test("a second copy is named, and a later minor version is accepted", async () => {
    const copy = "node_modules/threadwire/node_modules/@langchain/langgraph";
    cpSync(join(project, "node_modules/@langchain/langgraph"), join(project, copy), { recursive: true });
    onTestFinished(() => renameSync(join(project, dirname(copy)), join(scratch.path, "copy")));
    pretend("node_modules/@langchain/langgraph", { version: "1.100.0" });
    const pod = await listening(serve(project));
    expect(pod.printed.stdout).toMatch(new RegExp(`the gateway a second copy from \\S*${copy};`));
  });
});

test.skipIf(!which("git"))("from a git URL, it serves a CommonJS project", { timeout: INSTALL_MS }, async () => {
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
  await run(clone, "git", ["init"]);
  await run(clone, "git", ["add", "."]);
  await run(clone, "git", [...author, "commit", "--message", "Add everything"]);
  const project = join(scratch.path, "cloned");
  write(project, projectFiles(undefined));
  await run(project, "npm", ["install", `git+${pathToFileURL(clone).href}`, ...peers]);
  await expectToServe(project);
});
