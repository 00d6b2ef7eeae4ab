import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { connect } from "../support/client.ts";
import { listening, startPod } from "../support/pods.ts";
import { launch, ROOT, scratchFolder } from "../support/programs.ts";

const PROJECT = join(ROOT, "test/fixtures/bad-graphs");

/** Pods of a graph that does what its message names, and a record of what it has done on any of them. */
export function badGraphs(variables) {
  const { path, remove } = scratchFolder();
  onTestFinished(remove);
  const env = { FOLDER: path, ...variables };
  const write = (name) => writeFileSync(join(path, name), "");
  const count = (deed) =>
    readFileSync(join(path, "deeds"), "utf8")
      .split("\n")
      .filter((each) => each === deed).length;
  write("deeds");
  return {
    write,
    erase: (name) => rmSync(join(path, name)),
    count,
    /** The processes that have imported the graph, oldest first. */
    pids: () => readFileSync(join(path, "pids"), "utf8").trim().split("\n").map(Number),
    serve: (flags) => startPod(["--config", join(PROJECT, "langgraph.json"), ...flags], { env }),
    embed: () => listening(launch(process.execPath, [join(PROJECT, "embedded.js")], { env })),
    /** Threads whose runs have begun that deed. */
    async begin({ url }, deed, many = 1) {
      const client = await connect(url);
      const before = count(deed);
      const threads = await Promise.all(Array.from({ length: many }, () => client.create("bad")));
      for (const thread of threads) thread.run = await thread.say(deed);
      await expect.poll(() => count(deed)).toBeGreaterThanOrEqual(before + many);
      return threads;
    },
  };
}

/** How the runs of these threads end, as a pod tells it: "completed", or a failure's code. */
export async function endings({ url }, threads) {
  const client = await connect(url);
  const endingOf = async ({ id, run }) => {
    const { type, payload } = await (await client.follow(id, { after_seq: 0 })).ended(run);
    return payload.code ?? type.slice("run.".length);
  };
  return Promise.all(threads.map(endingOf));
}
