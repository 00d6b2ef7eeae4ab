// Runs the graph tests on the lowest versions of LangGraph and LangChain that the peer ranges admit. Arguments go to
// vitest. It needs a build, which it copies with the sources beside those versions in .lowest. Every other package is
// found in the folder above.
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";

const root = join(import.meta.dirname, "..");
const folder = join(root, ".lowest");
const stamp = join(folder, "node_modules/.lowest");

function run(command, args) {
  const shell = command === "npm" && process.platform === "win32";
  const { status } = spawnSync(command, args, { cwd: folder, stdio: "inherit", shell });
  if (status !== 0) process.exit(status ?? 1);
}

if (!existsSync(join(root, "dist"))) throw new Error("There is no build to test. Run: npm run build");

const { peerDependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const { LANGCHAIN_RANGE } = await import("../dist/engines/js/versions.js");
const lowest = Object.entries({ ...peerDependencies, langchain: LANGCHAIN_RANGE })
  .filter(([name]) => name.includes("langchain"))
  .map(([name, range]) => `${name}@${range.slice(1)}`);

if (!existsSync(stamp) || readFileSync(stamp, "utf8") !== lowest.join()) {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  writeFileSync(join(folder, "package.json"), "{}");
  run("npm", ["install", "--save-exact", "--ignore-scripts", "--no-audit", "--no-fund", ...lowest]);
  writeFileSync(stamp, lowest.join());
}

for (const name of ["dist", "src", "test", "examples", "package.json", "tsconfig.json", "vitest.config.ts"]) {
  rmSync(join(folder, name), { recursive: true, force: true });
  cpSync(join(root, name), join(folder, name), {
    recursive: true,
    filter: (path) => basename(path) !== "node_modules",
  });
}

console.log(`Testing on ${lowest.join(", ")}`);
const given = process.argv.slice(2);
const files = given.some((argument) => argument.startsWith("test/")) ? [] : ["test/graphs/", "test/engines/js/"];
run(process.execPath, [join(root, "node_modules/vitest/vitest.mjs"), "run", ...files, ...given]);
