import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { ROOT } from "../support/programs.ts";

const FENCE = /if (\S+) ~= token then return 'refused' end/;

/** This file finds the package's manifest by its own place. */
const atHome = {
  name: "at home",
  setup: ({ onLoad }) =>
    onLoad({ filter: /src\/engines\/js\/versions\.ts$/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8").replace("import.meta.url", JSON.stringify(path)),
      loader: "ts",
    })),
};

/** Makes Redis store appends from a pod without the lease. */
const withoutFence = {
  name: "without the fence",
  setup: ({ onLoad }) =>
    onLoad({ filter: /src\/redis\/scripts\.ts$/ }, ({ path }) => {
      const source = readFileSync(path, "utf8");
      if (!FENCE.test(source)) throw new Error(`The lease check of the append script is not in ${path}.`);
      return { contents: source.replace(FENCE, "if $1 ~= token then thread[2] = number - 1 end"), loader: "ts" };
    }),
};

/** Builds the pod and returns its path. Starting pods is most of a run's work, and a bundle starts three times as fast. */
export async function bundlePod(folder, { breakFence }) {
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  await build({
    entryPoints: [join(ROOT, "test/fixtures/chaos/pod.ts")],
    outdir: folder,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    splitting: true,
    keepNames: true,
    platform: "node",
    format: "esm",
    external: ["libsql", "pg-native"],
    banner: { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' },
    plugins: breakFence ? [atHome, withoutFence] : [atHome],
  });
  return join(folder, "pod.mjs");
}
