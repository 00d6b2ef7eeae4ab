import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { ROOT } from "../programs.ts";

/** The release that stored format 1. */
const COMMIT = "19c040b";
/** Inside `node_modules`, so that the build finds the packages that are installed. */
const FOLDER = join(ROOT, "node_modules/.cache", `threadwire-${COMMIT}`);

/** False in a copy of the source without its history. */
export const hasRelease = spawnSync("git", ["cat-file", "-e", COMMIT], { cwd: ROOT }).status === 0;

export function releasedFile(path) {
  return execFileSync("git", ["show", `${COMMIT}:${path}`], { cwd: ROOT, encoding: "utf8" });
}

function build() {
  const unfinished = `${FOLDER}.${process.pid}`;
  mkdirSync(unfinished, { recursive: true });
  const source = ["archive", COMMIT, "src", "package.json", "tsconfig.json"];
  execFileSync("tar", ["-x", "-C", unfinished], {
    input: execFileSync("git", source, { cwd: ROOT, maxBuffer: 2 ** 26 }),
  });
  execFileSync(join(ROOT, "node_modules/.bin/tsc"), ["--noCheck"], { cwd: unfinished });
  renameSync(unfinished, FOLDER);
}

/** A gateway of that release in this process, built once from the repository's history. */
export async function startReleased(graphs, options) {
  if (!existsSync(FOLDER)) build();
  const { createGateway } = await import(join(FOLDER, "dist/index.js"));
  const gateway = await createGateway({ graphs, port: 0, logLevel: "silent", drainMs: 0, ...options });
  onTestFinished(() => gateway.close());
  return gateway;
}
