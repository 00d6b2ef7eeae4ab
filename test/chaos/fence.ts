import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../support/programs.ts";

const FENCE = /if (\S+) ~= token then return 'refused' end/;

/** Makes a copy of the build that stores appends from a pod without the lease, and returns its path. */
export function buildWithoutFence(folder) {
  for (const name of ["dist", "package.json"]) cpSync(join(ROOT, name), join(folder, name), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  const file = join(folder, "dist/redis/scripts.js");
  const source = readFileSync(file, "utf8");
  if (!FENCE.test(source)) throw new Error(`The lease check of the append script is not in ${file}.`);
  writeFileSync(file, source.replace(FENCE, "if $1 ~= token then thread[2] = number - 1 end"));
  return join(folder, "dist");
}
