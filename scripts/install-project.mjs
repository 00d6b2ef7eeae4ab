// The Dockerfile runs this in its copy of a project, with the path of a packed Threadwire. It installs what the project
// needs in production, and deletes the files that hold secrets or local data. Never run it in a folder that you work in.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { isAbsolute, join, relative } from "node:path";

const LEFT_OUT = /^(node_modules|\.git|\.threadwire|\.langgraph_api|\.env(rc|\..*)?|.*\.env)$/;
/** These may hold a registry's token, which the install still needs. */
const LEFT_OUT_LATER = /^\.npmrc$/;

const [tarball] = process.argv.slice(2);
if (!tarball || !existsSync("langgraph.json")) {
  console.error("The project needs a langgraph.json at its top, and this script the path of a packed Threadwire.");
  process.exit(1);
}
const manifest = JSON.parse(new TextDecoder().decode(readFileSync("langgraph.json")));

function removeAll(pattern, folder = ".") {
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (pattern.test(entry.name)) rmSync(path, { recursive: true });
    else if (entry.isDirectory()) removeAll(pattern, path);
  }
}

/** The file that langgraph.json names can have any name. One outside the project was never copied. */
function removeEnvFile({ env }) {
  if (typeof env === "string" && !isAbsolute(env) && !relative(".", env).startsWith("..")) rmSync(env, { force: true });
}

function run(program, ...args) {
  execFileSync(program, args, { stdio: "inherit" });
}

removeAll(LEFT_OUT);
removeEnvFile(manifest);
run("npm", "install", "--omit=dev", "--save-prod", "--no-audit", "--no-fund", tarball);
removeAll(LEFT_OUT_LATER);
