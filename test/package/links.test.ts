import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/programs.ts";

const manual = readdirSync(join(ROOT, "docs")).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : []));
const pages = ["README.md", "CONTRIBUTING.md", "examples/README.md", ...manual];

const proseOf = (page) => readFileSync(join(ROOT, page), "utf8").replaceAll(/^ *```.*?^ *```/gms, "");

/** As GitHub makes them of headings. */
function anchorsOf(page) {
  return [...proseOf(page).matchAll(/^#+ (.+)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replaceAll(/[^\p{L}\d _-]/gu, "")
      .replaceAll(" ", "-"),
  );
}

function linksOf(page) {
  return [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    page,
    file: path ? join(dirname(page), path) : page,
    anchor,
  }));
}

test("every link in the docs leads to a file, and to a heading that it has", () => {
  const leads = ({ file, anchor }) => existsSync(join(ROOT, file)) && (!anchor || anchorsOf(file).includes(anchor));
  expect(pages.flatMap(linksOf).filter((link) => !leads(link))).toEqual([]);
});

test("every page of the manual can be reached from the README", () => {
  const reached = new Set(["README.md"]);
  for (const page of reached) for (const { file } of linksOf(page)) if (pages.includes(file)) reached.add(file);
  expect(manual.filter((page) => !reached.has(page))).toEqual([]);
});

test("every file of the repository that the docs name is there", () => {
  const named = pages.flatMap((page) => proseOf(page).match(/(?<=`)(?:src|test|bench|k8s)\/[\w./-]+\.\w+(?=`)/g) ?? []);
  // The reader writes the first, and the second is Agent Chat UI's.
  const elsewhere = ["k8s/overlays/mine/kustomization.yaml", "src/providers/Stream.tsx"];
  expect(named.filter((path) => !existsSync(join(ROOT, path)) && !elsewhere.includes(path))).toEqual([]);
});
