import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { ROOT } from "../programs.ts";

/** The last release of each earlier format. */
const COMMITS = { 1: "19c040b", 2: "6f2fa4a" };

/** False in a copy of the source without its history. */
export const hasRelease = spawnSync("git", ["cat-file", "-e", COMMITS[1]], { cwd: ROOT }).status === 0;

export function releasedFile(format, path) {
  return execFileSync("git", ["show", `${COMMITS[format]}:${path}`], { cwd: ROOT, encoding: "utf8" });
}

function build(commit, folder) {
  const unfinished = `${folder}.${process.pid}`;
  mkdirSync(unfinished, { recursive: true });
  const source = ["archive", commit, "src", "package.json", "tsconfig.json"];
  execFileSync("tar", ["-x", "-C", unfinished], {
    input: execFileSync("git", source, { cwd: ROOT, maxBuffer: 2 ** 26 }),
  });
  execFileSync(join(ROOT, "node_modules/.bin/tsc"), ["--noCheck"], { cwd: unfinished });
  renameSync(unfinished, folder);
}

/** A gateway of that format's release in this process, built once from the repository's history. */
export async function startReleased(format, graphs, options) {
  // Inside `node_modules`, so that the build finds the packages that are installed.
  const folder = join(ROOT, "node_modules/.cache", `threadwire-${COMMITS[format]}`);
  if (!existsSync(folder)) build(COMMITS[format], folder);
  const { createGateway } = await import(join(folder, "dist/index.js"));
  const gateway = await createGateway({ graphs, port: 0, logLevel: "silent", drainMs: 0, ...options });
  onTestFinished(() => gateway.close());
  return gateway;
}
