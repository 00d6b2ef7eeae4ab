import { spawn } from "node:child_process";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { Line } from "../../src/engines/pool/line.ts";
import { Checkpoints } from "../../src/graphs/checkpoints/checkpoints.ts";
import { Heads } from "../../src/graphs/checkpoints/heads.ts";
import { Visitor } from "../../src/graphs/checkpoints/visitor.ts";
import { PYTHON } from "./support.ts";

/** The gateway's side of one visit, with a request under way for as long as the test lasts. */
async function hostOfVisit() {
  const documents = new Map();
  const checkpoints = new Checkpoints({
    put: (name, content) => documents.set(name, content),
    documents: async (names) => names.map((name) => documents.get(name)),
    documentNames: async (prefix) => [...documents.keys()].filter((name) => name.startsWith(prefix)),
  });
  return new Promise((resolve) => {
    const engine = { visit: (_, host) => ({ request: () => new Promise(() => resolve(host)) }) };
    void new Visitor(engine, {}, checkpoints).request(new Heads(checkpoints), "open", {});
  });
}

// The suite's parts on deleting, copying and pruning do not apply, as only the gateway does those things to a thread.
test("the engine's checkpointer passes LangGraph's own suite", async () => {
  const stdio = ["ignore", "pipe", "inherit", "pipe", "pipe"];
  const python = spawn(PYTHON, [join(import.meta.dirname, "checkpointer.py")], { stdio });
  onTestFinished(() => void python.kill());
  const hosts = new Map();
  const hostOf = (visit) => hosts.get(visit) ?? hosts.set(visit, hostOfVisit()).get(visit);
  const line = new Line(python.stdio[3], {
    answer: ({ visit, name, sent }) => hostOf(visit).then((host) => host.ask(name, sent)),
    hear: ({ visit, facts }) => hostOf(visit).then((host) => facts.forEach((fact) => host.fact(fact))),
    garbled: (error) => line.close(error),
  });

  const results = (await text(python.stdout)).trim().split("\n");
  expect(results.filter((result) => !result.startsWith("passed"))).toEqual([]);
  expect(results.length).toBeGreaterThan(40);
});
