import { join } from "node:path";
import { Client } from "@langchain/langgraph-sdk";
import { expect, onTestFinished, test } from "vitest";
import { startPod } from "../support/pods.ts";
import { ROOT } from "../support/programs.ts";
import { startLangGraphApi } from "./start.ts";

const PROJECT = join(ROOT, "test/fixtures/portable");

const NAMED = [expect.stringMatching(/^[\da-f-]{36}$/), "mirror"];

/** There and here, in the order of the table in docs/graphs.md. */
const DIFFERENCES = {
  "configurable.user-agent": [expect.any(String), undefined],
  "configurable.user_id": ["bob", "ann"],
  "configurable.tone": [undefined, "dry"],
  "context.model": [undefined, "small"],
  "context.user_id": [undefined, "bob"],
  "runtime.executionRuntime.context.model": [undefined, "small"],
  "runtime.executionRuntime.context.user_id": [undefined, "bob"],
  "configurable.assistant_id": NAMED,
  "metadata.assistant_id": NAMED,
  "serverInfo.assistantId": NAMED,
  "metadata.created_by": ["system", undefined],
  "metadata.langgraph_host": ["self-hosted", undefined],
  "metadata.langgraph_plan": ["developer", undefined],
  "configurable.langgraph_auth_user.secret": ["private", undefined],
  "serverInfo.user.secret": ["private", undefined],
};

/** What the project's graph says that it was given, by path, with the ids of its thread and run as words. */
async function reportOf(apiUrl) {
  const defaultHeaders = { authorization: "Bearer ann", "x-plan": "gold" };
  const client = new Client({ apiUrl, apiKey: null, defaultHeaders });
  const { thread_id } = await client.threads.create({ metadata: { team: "red" } });
  const { run_id } = await client.runs.create(thread_id, "mirror", {
    input: { question: "?" },
    context: { tone: "dry" },
    metadata: { why: "test" },
    config: { tags: ["trial"], recursion_limit: 7, configurable: { model: "small", user_id: "bob" } },
  });
  const { seen } = await client.runs.join(thread_id, run_id);
  return flat(JSON.parse(JSON.stringify(seen).replaceAll(thread_id, "THREAD").replaceAll(run_id, "RUN")));
}

function flat(value, path = []) {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return { [path.join(".")]: value };
  return Object.assign({}, ...Object.entries(value).map(([key, item]) => flat(item, [...path, key])));
}

test("one project is given the same under both servers, but for what the docs list", { timeout: 300_000 }, async () => {
  const theirs = await startLangGraphApi(PROJECT);
  onTestFinished(theirs.stop);
  const pod = await startPod(["--data", ":memory:"], { cwd: PROJECT });
  const [there, here] = [await reportOf(theirs.url), await reportOf(`${pod.url}/langgraph`)];

  const paths = Object.keys({ ...there, ...here }).sort();
  const differing = paths.filter((path) => JSON.stringify(there[path]) !== JSON.stringify(here[path]));
  expect(Object.fromEntries(differing.map((path) => [path, [there[path], here[path]]]))).toEqual(DIFFERENCES);
  expect(here).toMatchObject({
    "context.tone": "dry",
    "configurable.x-plan": "gold",
    "configurable.langgraph_auth_user.identity": "ann",
    "metadata.team": "red",
    "metadata.why": "test",
    "serverInfo.user.identity": "ann",
    "runtime.accessContext": "threads.create_run",
    recursionLimit: 7,
    store: true,
    trace: "RUN",
  });

  for (const server of [theirs, pod]) {
    await server.prints(/the mirror is imported/);
    await server.prints(/looking/);
    const plans = (user) => fetch(`${server.url}/plans`, { headers: { authorization: `Bearer ${user}` } });
    expect(await (await plans("ann")).json()).toEqual({ user: "ann", scopes: ["shop"] });
    expect((await plans("debtor")).status).toBe(402);
  }
});
