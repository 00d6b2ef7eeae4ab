// Installs what the lock file names, unless that is already done, so that `npm start` and `npm test` work on a fresh clone.
import { execSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

const packagesIn = (file) => (existsSync(file) ? JSON.parse(readFileSync(file, "utf8")).packages : {});

// npm writes this record at the end of every install that succeeds, whoever started it.
const installed = packagesIn("node_modules/.package-lock.json");
const complete = Object.entries(packagesIn("package-lock.json")).every(
  ([path, { version, optional }]) => path === "" || (installed[path] ? installed[path].version === version : optional),
);

if (!complete) {
  // Its report goes to stderr, as the caller's stdout may be read by a program.
  execSync("npm ci --include=dev --ignore-scripts --no-dry-run --no-audit --no-fund", { stdio: [0, 2, 2] });
}
