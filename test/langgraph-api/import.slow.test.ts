import { join } from "node:path";
import { Client } from "@langchain/langgraph-sdk";
import { expect, onTestFinished, test } from "vitest";
import { saying } from "../dialects/langgraph/gateway.ts";
import { sqliteFile } from "../pods/project.ts";
import { connect } from "../support/client.ts";
import { CLI, startPod } from "../support/pods.ts";
import { launch, ROOT } from "../support/programs.ts";
import { startLangGraphApi } from "./start.ts";

const PROJECT = join(ROOT, "test/fixtures/moving");
const headersOf = (user) => ({ authorization: `Bearer ${user}` });

test(
  "the threads and memory of LangGraph's server come over with their owners, and go on",
  { timeout: 300_000 },
  async () => {
    const theirs = await startLangGraphApi(PROJECT);
    onTestFinished(theirs.stop);
    const [ada, bob] = ["ada", "bob"].map(
      (user) => new Client({ apiUrl: theirs.url, apiKey: null, defaultHeaders: headersOf(user) }),
    );
    const say = (client, { thread_id }, text) => client.runs.wait(thread_id, "agent", { input: saying(text) });
    const [talk, paused, empty] = [await ada.threads.create(), await bob.threads.create(), await bob.threads.create()];
    await Promise.all([say(ada, talk, "look"), say(bob, paused, "pay")]);

    const flags = ["--data", sqliteFile().data];
    async function bring(...more) {
      const { exited, printed } = launch(process.execPath, [CLI, "import", "--from", theirs.url, ...flags, ...more], {
        cwd: PROJECT,
      });
      return { code: await exited, ...printed };
    }
    expect(await bring()).toMatchObject({ code: 1, stderr: expect.stringMatching(/answered 401.*--header/) });
    const asAdmin = ["--header", "Authorization: Bearer admin", "--owner-key", "owner"];
    expect(await bring(...asAdmin)).toMatchObject({
      code: 0,
      stdout:
        "Imported 3 threads and 2 items of long-term memory. Waiting for an answer there, and idle here: 1 thread.\n",
    });
    await say(ada, talk, "later");
    expect((await bring(...asAdmin)).stdout).toBe(
      "Imported 1 thread and 1 item of long-term memory. Already here: 2 threads and 2 items.\n",
    );

    const { url } = await startPod(flags, { cwd: PROJECT });
    const [adas, bobs] = await Promise.all(["ada", "bob"].map((user) => connect(url, { headers: headersOf(user) })));
    const { created_at, updated_at } = await ada.threads.get(talk.thread_id);
    expect((await adas.send({ type: "list" })).threads).toMatchObject([
      { thread_id: talk.thread_id, created_at, updated_at, preview: "look" },
    ]);
    expect((await bobs.send({ type: "list" })).threads.map(({ thread_id }) => thread_id)).toEqual([
      paused.thread_id,
      empty.thread_id,
    ]);
    expect(await bobs.refused({ type: "subscribe", thread_id: talk.thread_id })).toMatchObject({ code: "not_found" });

    const thread = await adas.follow(talk.thread_id);
    expect(JSON.stringify(thread.view)).not.toMatch(/"pin"|private/);
    await thread.turn("here");
    expect(thread.lines).toEqual([
      "user: look",
      "tool look ok",
      "answer: Done.",
      "user: later",
      "answer: 5 messages; asked look; knows look",
      "user: here",
      "answer: 7 messages; asked look,later; knows look,later",
    ]);
    const waited = await bobs.follow(paused.thread_id);
    await waited.turn("no");
    expect(waited.lines).toEqual([
      "user: pay",
      "tool pay error",
      "user: no",
      "answer: 4 messages; asked pay; knows pay",
    ]);
  },
);
