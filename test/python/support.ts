import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { connect } from "../support/client.ts";
import { completes } from "../support/controls.ts";
import { CLI } from "../support/pods.ts";
import { launch, ROOT, scratchFolder } from "../support/programs.ts";

/** The interpreters of the environments that `npm run test:python` has made. */
export const [PYTHON, OLDEST_PYTHON] = ["newest", "oldest"].map((name) =>
  join(ROOT, ".venv-tests", name, "bin/python"),
);

export const projectAt = (name) => join(import.meta.dirname, "projects", name);

/** One pod for all tests of a file or a `describe`, with what they need to watch the tools of `kit/kit.py`. */
export function sharedPod(project, { flags = [], env = {}, python = PYTHON } = {}) {
  const shared = {
    folder: "",
    pod: undefined,
    url: "",
    async threadOf(graph, options) {
      const { url } = shared;
      return Object.assign(await (await connect(url, options)).create(graph), { url });
    },
    fileOf: ({ id }, suffix) => join(shared.folder, `${id}.${suffix}`),
    release: (thread) => writeFileSync(shared.fileOf(thread, "go"), ""),
    ran(thread) {
      const file = shared.fileOf(thread, "ran");
      return existsSync(file) ? readFileSync(file, "utf8").trim().split("\n") : [];
    },
    reaches: (thread, name) => expect.poll(() => shared.ran(thread)).toContain(name),
  };
  let folder;
  beforeAll(async () => {
    folder = scratchFolder();
    shared.folder = folder.path;
    const serving = ["--config", join(projectAt(project), "langgraph.json"), "--python", python, ...flags];
    const args = [CLI, "serve", "--port", "0", "--data", ":memory:", ...serving];
    shared.pod = launch(process.execPath, args, { env: { ...env, FOLDER: folder.path } });
    [, shared.url] = await shared.pod.prints(/"url":"([^"]+)"/);
  });
  afterAll(async () => {
    await shared.pod.kill();
    folder.remove();
  });
  return shared;
}

/** The text of the answer to a message. */
export async function answerTo(thread, text, fields) {
  await completes(thread, thread.say(text, fields));
  return thread.view.messages.at(-1).text;
}

/** The history that the model of `kit/kit.py` is given, without the note that closes a turn which has no answer. */
export async function recalled(thread) {
  return (await answerTo(thread, "recall")).split("\n").filter((line) => !line.startsWith("ai: [The turn ended here"));
}

/** Runs a script of the tests' own, and resolves with what it has printed. */
export async function runsPython(script, args) {
  const program = launch(PYTHON, [script, ...args]);
  await program.exited;
  return program.printed.stdout + program.printed.stderr;
}
