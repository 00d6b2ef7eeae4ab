// The Dockerfile runs this in its copy of a project, with the path of a packed Threadwire. It installs what the project
// needs in production, and deletes the files that hold secrets or local data. Never run it in a folder that you work in.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";

const LEFT_OUT = /^(node_modules|\.venv|__pycache__|\.git|\.threadwire|\.langgraph_api|\.env(rc|\..*)?|.*\.env)$/;
const JAVASCRIPT = /\.[cm]?[jt]sx?(:[^:]+)?$/;

const [tarball] = process.argv.slice(2);
if (!tarball || !existsSync("langgraph.json"))
  fail("The project needs a langgraph.json at its top, and this script the path of a packed Threadwire.");
const manifest = JSON.parse(new TextDecoder().decode(readFileSync("langgraph.json")));

function fail(message) {
  console.error(message);
  process.exit(1);
}

function removeAll(matches, folder = ".") {
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (matches(entry.name, path)) rmSync(path, { recursive: true });
    else if (entry.isDirectory()) removeAll(matches, path);
  }
}

/** The file that langgraph.json names can have any name, and can be a link. One outside the project was never copied. */
function removeEnvFile({ env }) {
  if (typeof env !== "string" || !existsSync(env)) return;
  for (const path of [realpathSync(env), env]) if (!relative(".", path).startsWith("..")) rmSync(path, { force: true });
}

function run(program, ...args) {
  execFileSync(program, args, { stdio: "inherit" });
}

/** What `uv pip install` takes for an entry of "dependencies", which is a folder of the project or a package. */
function requirementsOf(dependency) {
  if (!dependency.startsWith(".")) return [dependency];
  const has = (name) => existsSync(join(dependency, name));
  return [
    ...(has("pyproject.toml") || has("setup.py") ? ["--editable", dependency] : []),
    ...(has("requirements.txt") ? ["--requirements", join(dependency, "requirements.txt")] : []),
  ];
}

/** Makes the project's .venv, where the gateway looks for an interpreter. uv stays outside it, and out of the image. */
function installPython({ dependencies = ["."] }) {
  if (spawnSync("python3", ["--version"]).error)
    fail("The project has Python graphs. Build with --build-arg RUNTIME=python.");
  const tools = mkdtempSync(join(tmpdir(), "uv-"));
  run("python3", "-m", "pip", "install", "--quiet", "--target", tools, "uv");
  // An interpreter that uv downloaded would stay behind in this stage. The image's user cannot write compiled files.
  Object.assign(process.env, { UV_PYTHON: "python3", UV_PYTHON_DOWNLOADS: "never", UV_COMPILE_BYTECODE: "1" });
  const uv = (...args) => run(join(tools, "bin/uv"), ...args);
  const locked = existsSync("uv.lock");
  if (locked) uv("sync", "--frozen", "--no-dev");
  else uv("venv");
  const wanted = dependencies.filter((each) => !locked || relative(".", each) !== "").flatMap(requirementsOf);
  if (wanted.length > 0) uv("pip", "install", "--python", ".venv", ...wanted);
  rmSync(tools, { recursive: true });
}

removeEnvFile(manifest);
// A virtual environment can have any name, and is known by its pyvenv.cfg.
removeAll((name, path) => LEFT_OUT.test(name) || existsSync(join(path, "pyvenv.cfg")));
const graphs = Object.values(manifest.graphs ?? {}).map((entry) => entry.path ?? entry);
if (graphs.some((path) => !JAVASCRIPT.test(path))) installPython(manifest);
run("npm", "install", "--prefix=.", "--omit=dev", "--save-prod", "--no-audit", "--no-fund", tarball);
// The install may have needed a registry's token from one of these.
removeAll((name) => /^\.(npmrc|netrc|pypirc)$/.test(name));
