import { cpSync, mkdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { basename, join, relative, resolve } from "node:path";
import { launch, ROOT } from "../support/programs.ts";

const linesOf = (file) =>
  readFileSync(join(ROOT, file), "utf8")
    .split("\n")
    .filter((line) => /^[^#\s]/.test(line));

function isIgnored(path) {
  return linesOf(".dockerignore").some((pattern) => {
    const source = pattern
      .replaceAll(".", "\\.")
      .replace(/\*\*\/|\*/g, (stars) => (stars === "*" ? "[^/]*" : "(.*/)?"));
    return new RegExp(`^${source}$`).test(relative(ROOT, path));
  });
}

const INSTRUCTIONS = {
  WORKDIR(stage, path) {
    stage.cwd = join(stage.root, path);
    mkdirSync(stage.cwd, { recursive: true });
  },
  COPY(stage, text, stages) {
    const from = /--from=(\S+)/.exec(text)?.[1];
    const sources = text.split(" ").filter((word) => !word.startsWith("--"));
    const target = sources.pop();
    const destination = join(target.startsWith("/") ? stage.root : stage.cwd, target);
    for (const source of sources.map((path) => join(from ? stages[from].root : ROOT, path))) {
      const name = target.endsWith("/") && statSync(source).isFile() ? basename(source) : "";
      const filter = (path) => from !== undefined || !isIgnored(path);
      cpSync(source, resolve(destination, name), { recursive: true, verbatimSymlinks: true, filter });
    }
  },
  async RUN({ cwd }, command) {
    // The same lock file has just been installed for the tests themselves.
    if (command.startsWith("npm ci ")) return symlinkSync(join(ROOT, "node_modules"), join(cwd, "node_modules"));
    const step = launch("sh", ["-c", command], { cwd, env: { npm_config_prefer_offline: "true" } });
    if ((await step.exited) !== 0) throw new Error(`${command} failed:\n${step.printed.stdout}${step.printed.stderr}`);
  },
  ENV: (stage, text) => Object.assign(stage.env, Object.fromEntries(text.split(" ").map((pair) => pair.split("=")))),
  USER: (stage, user) => (stage.user = user),
  EXPOSE: (stage, port) => (stage.port = Number(port)),
  ENTRYPOINT: (stage, json) => (stage.entrypoint = JSON.parse(json)),
  CMD: (stage, json) => (stage.cmd = JSON.parse(json)),
};

/**
 * Follows the Dockerfile with a folder for each stage, and this machine's Node for the base image. Stages in `given`
 * are taken as they are, like a named build context. The last stage is `image`.
 */
export async function build(folder, given = {}) {
  const stages = { ...given };
  let stage;
  for (const line of linesOf("Dockerfile")) {
    const [, instruction, text] = /^(\w+) (.*)/.exec(line);
    if (instruction === "FROM") {
      const name = / AS (\S+)/.exec(text)?.[1] ?? "image";
      const root = join(folder, name);
      stage = given[name] ? undefined : (stages[name] = { root, cwd: root, env: {} });
    } else if (stage) await INSTRUCTIONS[instruction](stage, text, stages);
  }
  return stages;
}
