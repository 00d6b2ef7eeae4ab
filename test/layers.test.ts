import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "./support/programs.ts";

test("no two sibling folders of src import each other", () => {
  /** By the two siblings, the importing one first: a file that makes it so. */
  const imports = new Map();
  for (const file of readdirSync(join(ROOT, "src"), { recursive: true, encoding: "utf8" })) {
    if (!/\.tsx?$/.test(file)) continue;
    for (const [, target] of readFileSync(join(ROOT, "src", file), "utf8").matchAll(/(?:from |import\()"(\.[^"]+)"/g)) {
      // The tiered store builds on src/redis, which itself implements the interface in src/store.
      if (file.startsWith(join("store", "tiered")) && target.includes("/redis/")) continue;
      const [from, to] = [file, join(dirname(file), target)].map((path) => path.split(sep).slice(0, -1));
      const level = from.findIndex((folder, index) => folder !== to[index]);
      if (level >= 0 && level < to.length)
        imports.set([from, to].map((folders) => folders.slice(0, level + 1).join("/")).join(" "), file);
    }
  }

  expect(imports.has("sessions/commit sessions/state")).toBe(true);
  const mutual = [...imports].filter(([pair]) => imports.has(pair.split(" ").reverse().join(" ")));
  expect(mutual).toEqual([]);
});
