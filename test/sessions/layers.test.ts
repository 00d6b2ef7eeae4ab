import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/programs.ts";

/** The folders of src/sessions, lowest first. A folder may import only those before it. */
const LAYERS = [
  "attachments",
  "delivery",
  "state",
  "quotas",
  "input",
  "access",
  "usage",
  "branches",
  "webhooks",
  "schedules",
  "commands",
  "queries",
  "live-list",
  "commit",
  "accounts",
  "sweeps",
  "blame",
  "execution",
];

test("the folders of src/sessions import each other in one direction only", () => {
  const root = join(ROOT, "src/sessions");
  const folders = readdirSync(root).filter((name) => !name.endsWith(".ts"));
  expect(folders.toSorted()).toEqual(LAYERS.toSorted());

  const upwards = folders.flatMap((folder) =>
    readdirSync(join(root, folder)).flatMap((file) => {
      const imports = readFileSync(join(root, folder, file), "utf8").matchAll(/from "\.\.\/([a-z-]+)\//g);
      const higher = [...imports].filter(([, other]) => LAYERS.indexOf(other) > LAYERS.indexOf(folder));
      return higher.map(([, other]) => `${folder}/${file} imports ${other}`);
    }),
  );
  expect(upwards).toEqual([]);
});
