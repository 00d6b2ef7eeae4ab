import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { agent } from "../../examples/support/agent.ts";
import { startGateway } from "../support/pods.ts";
import { launch, ROOT, scratchFolder } from "../support/programs.ts";
import { chatExample } from "./support.ts";

/** A folder in which "threadwire" is the built package. */
function project(files) {
  const { path, remove } = scratchFolder();
  onTestFinished(remove);
  cpSync(join(ROOT, "package.json"), join(path, "package.json"));
  for (const name of ["dist", "node_modules"]) symlinkSync(join(ROOT, name), join(path, name));
  mkdirSync(join(path, "app"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(path, "app", name), text);
  return join(path, "app");
}

const firstExample = /```ts\n(.*?)```/s.exec(readFileSync(join(ROOT, "docs/client.md"), "utf8"))[1];

test("the client is at most 24 KB gzipped, with its dependencies", async () => {
  const entryPoints = [join(ROOT, "dist/client/index.js")];
  const { outputFiles } = await build({ entryPoints, bundle: true, minify: true, format: "esm", write: false });
  expect(gzipSync(outputFiles[0].contents).length).toBeLessThanOrEqual(24_000);
});

test("the examples compile against the package's types, and values are typed from a graph's state", async () => {
  const typed = `
    import { Annotation } from "@langchain/langgraph";
    import { createClient } from "threadwire/client";
    import { useValues } from "threadwire/react";
    const State = Annotation.Root({ score: Annotation<number>() });
    export const score: number | undefined = createClient().thread<typeof State.State>("t").state.view?.values.score;
    // @ts-expect-error
    export const wrong: string | undefined = useValues<typeof State.State>("t").score;
    // @ts-expect-error
    void createClient().create({});`;
  const compilerOptions = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    module: "nodenext",
    jsx: "react-jsx",
    types: ["node"],
  };
  const cwd = project({
    "tsconfig.json": JSON.stringify({ compilerOptions }),
    "readme.tsx": chatExample("README.md"),
    "script.ts": firstExample,
    "typed.ts": typed,
  });
  const tsc = launch(join(ROOT, "node_modules/.bin/tsc"), [], { cwd });
  expect({ code: await tsc.exited, ...tsc.printed }).toEqual({ code: 0, stdout: "", stderr: "" });
});

test("the manual's script prints an answer and exits by itself", async () => {
  const { url } = await startGateway({ support: agent });
  const cwd = project({ "script.js": firstExample.replace("http://127.0.0.1:8787", url) });
  const script = launch(process.execPath, ["script.js"], { cwd });
  onTestFinished(() => script.kill());
  expect(await script.exited).toBe(0);
  expect(script.printed.stdout).toMatch(/^Order \*\*2026-001\*\* is on its way.*returns policy\.$/s);
});
