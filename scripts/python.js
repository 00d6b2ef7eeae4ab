// `node scripts/python.js example` serves the Python example, and `node scripts/python.js test` checks the Python engine.
// Each first makes the environments that it needs. Further arguments go to `threadwire dev`, or to vitest.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const root = join(import.meta.dirname, "..");
const windows = process.platform === "win32";
const environments = join(root, ".venv-tests");
const PYTHON_FOLDERS = ["python", "test/python", "test/fixtures/chaos/python", "examples/python"];

const programIn = (environment, name) => join(environment, windows ? "Scripts" : "bin", name);

function succeeds(command, args) {
  return spawnSync(command, args, { cwd: root, stdio: "inherit" }).status === 0;
}

function run(command, args) {
  if (succeeds(command, args)) return;
  console.error(`This failed: ${command} ${args.join(" ")}\nIt needs Python 3.11 or later, or uv.`);
  process.exit(1);
}

/** The uv on the PATH, or else one that pip installs here. It makes an environment in seconds. */
function uv() {
  if (spawnSync("uv", ["--version"]).status === 0) return "uv";
  const folder = join(environments, "uv");
  if (!existsSync(programIn(folder, windows ? "uv.exe" : "uv"))) {
    run(windows ? "python" : "python3", ["-m", "venv", folder]);
    run(programIn(folder, "python"), ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv"]);
  }
  return programIn(folder, "uv");
}

/** Makes the environment, unless it was made from the same requirements. */
function environmentOf(folder, requirements) {
  const [stamp, wanted] = [join(folder, ".requirements"), readFileSync(join(root, requirements), "utf8")];
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === wanted) return folder;
  console.error(`Installing ${requirements}`);
  run(uv(), ["venv", "--quiet", "--clear", "--no-project", "--python", ">=3.11", folder]);
  run(uv(), ["pip", "install", "--quiet", "--compile-bytecode", "--python", folder, "-r", requirements]);
  writeFileSync(stamp, wanted);
  return folder;
}

function example(args) {
  const folder = environmentOf(join(root, "examples/python/.venv"), "examples/python/requirements.txt");
  const flags = ["--config", "examples/python/langgraph.json", "--python", programIn(folder, "python")];
  return succeeds(process.execPath, ["dist/cli/main.js", "dev", ...flags, ...args]);
}

/** With files among the arguments, only those run, and nothing is linted. */
function test(args) {
  const [newest] = ["newest", "oldest"].map((name) =>
    environmentOf(join(environments, name), `test/python/requirements-${name}.txt`),
  );
  const vitest = ["node_modules/vitest/vitest.mjs", "run", "--mode", "python", ...args];
  if (args.some((argument) => argument.startsWith("test/"))) return succeeds(process.execPath, vitest);
  const settings = ["--config", "python/pyproject.toml"];
  return [
    succeeds(programIn(newest, "ruff"), ["check", ...settings, ...PYTHON_FOLDERS]),
    succeeds(programIn(newest, "ruff"), ["format", "--check", ...settings, ...PYTHON_FOLDERS]),
    succeeds(programIn(newest, "mypy"), ["--config-file", "python/pyproject.toml", "python"]),
    succeeds(process.execPath, vitest),
  ].every(Boolean);
}

const [task, ...args] = process.argv.slice(2);
process.exit({ example, test }[task](args) ? 0 : 1);
