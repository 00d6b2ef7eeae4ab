import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { Client } from "@langchain/langgraph-sdk";
import { afterAll, beforeAll, expect, test } from "vitest";
import { clientOf, saying } from "../dialects/langgraph/gateway.ts";
import { all } from "../dialects/langgraph/sdk.ts";
import * as graphs from "../fixtures/parity/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { ROOT } from "../support/programs.ts";
import { scripts } from "./scripts.ts";
import { startLangGraphApi } from "./start.ts";

const ID = /(run-)?[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}([.-][\w.-]+)?|\b[\da-f]{32}\b/g;
const TIME = /\d{4}-\d\d-\d\dT[\d:.]+Z/g;

/** The methods that answer 501 here, each with its arguments. */
const NOT_OFFERED = {
  "runs.cancelMany": [{ status: "all" }],
  "runs.createBatch": [[{ assistantId: "chat", input: saying("hi") }]],
  "runs.delete": ["t", randomUUID()],
  "threads.joinStream": ["t"],
  "threads.patchState": ["t", {}],
  "threads.prune": [["t"]],
};

let theirs;
beforeAll(async () => void (theirs = await startLangGraphApi(join(ROOT, "test/fixtures/parity"))), 300_000);
afterAll(() => theirs?.stop());

async function ours() {
  const open = Object.entries(graphs).map(([name, graph]) => [name, { graph, open: true }]);
  return clientOf((await startGateway(Object.fromEntries(open))).url);
}

function withoutIds(seen) {
  return JSON.parse(JSON.stringify(seen).replaceAll(ID, "<id>").replaceAll(TIME, "<time>"));
}

function methodsOf(client) {
  return ["assistants", "crons", "runs", "store", "threads"].flatMap((part) =>
    Object.getOwnPropertyNames(Object.getPrototypeOf(client[part]))
      .filter((name) => name !== "constructor")
      .map((name) => `${part}.${name}`),
  );
}

test.each(Object.keys(scripts))("the same on both servers: %s", { timeout: 180_000 }, async (name) => {
  const there = new Client({ apiUrl: theirs.url, apiKey: null, callerOptions: { maxRetries: 0 } });
  const expected = withoutIds(await scripts[name](there));
  expect(withoutIds(await scripts[name](await ours()))).toEqual(expected);
});

test("every method of the client is in a script, or else answers 501", async () => {
  const client = await ours();
  const source = Object.values(scripts).join();
  expect(
    methodsOf(client)
      // That server has no crons to compare with, so test/dialects/langgraph/resources/crons.test.ts has them.
      .filter((method) => !source.includes(`${method}(`) && !method.startsWith("crons."))
      .sort(),
  ).toEqual(Object.keys(NOT_OFFERED));
  for (const [method, args] of Object.entries(NOT_OFFERED)) {
    const [part, name] = method.split(".");
    const result = client[part][name](...args);
    await expect(result.next ? all(result) : result, method).rejects.toMatchObject({ status: 501 });
  }
});
