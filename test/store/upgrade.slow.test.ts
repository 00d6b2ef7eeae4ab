import { AIMessage } from "@langchain/core/messages";
import { Redis } from "ioredis";
import { describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../support/client.ts";
import { completes, hanging, stop } from "../support/controls.ts";
import { digestOf, download, inline, looking, photo, reference, saying, show, upload } from "../support/files.ts";
import { chain, echo, gate } from "../support/graphs.ts";
import { warnings } from "../support/logs.ts";
import { startGateway } from "../support/pods.ts";
import { hasRedis, startRedis } from "../support/servers/redis.ts";
import { hasRelease, releasedFile, startReleased } from "../support/servers/released.ts";
import { redisOptions } from "../support/stores.ts";
import { redis as dumps } from "./dumps.ts";

const file = photo(200_000);

/** A pod of the last release with a thread, and then a pod of this one on the same Redis. */
async function rollingDeploy(graph, before = async (_) => {}, newOptions = {}) {
  const options = redisOptions();
  const old = await startReleased({ graph }, options);
  const onOld = await (await connect(old.url)).create("graph");
  await before(onOld);
  const { url } = await startGateway({ graph }, { ...options, ...newOptions });
  const onNew = Object.assign(await (await connect(url)).follow(onOld.id), { url });
  return { options, old, onOld, onNew };
}

describe.skipIf(!hasRedis || !hasRelease)("a rolling deploy from format 1", () => {
  test("a thread that a new pod has only read goes on working on the old one, and both show it", async () => {
    const { onOld, onNew } = await rollingDeploy(echo().graph);

    await completes(onNew, onOld.say("hi"));

    expect(onNew.lines).toEqual(["user: hi", "answer: re: hi"]);
  });

  test("an old pod shows, runs and changes nothing of a thread that a new one has written", async () => {
    const { options, old, onOld, onNew } = await rollingDeploy(looking(), (thread) => show(thread, inline(file)));
    const heard = onOld.events.length;
    const other = photo(200_000, 1);
    await show(onNew, inline(other), reference(await upload(onNew, other)));
    const fresh = await onNew.client.create("graph");
    const contents = async () =>
      Object.entries(await dumps.dump(options))
        .filter(([key]) => key.startsWith("{"))
        .map(([key, writes]) => [key, writes.filter(([, field]) => field !== "" && field !== "view").sort()])
        .sort();
    const stored = await contents();

    for (const thread_id of [onOld.id, fresh.id]) {
      const message_id = onOld.view.messages[0].id;
      for (const command of [
        { type: "subscribe" },
        { type: "history" },
        { type: "enqueue", text: "hi" },
        { type: "fork", message_id },
        { type: "create", graph: "graph" },
        { type: "delete" },
      ])
        expect(await onOld.client.refused({ ...command, thread_id })).toMatchObject({ code: "unavailable" });
      expect((await fetch(`${old.url}/langgraph/threads/${thread_id}/state`)).status).toBe(503);
    }

    expect(onNew.lines.at(-1)).toBe(`answer: saw ${[file, other, other].map(digestOf).join(" ")}`);
    expect(onOld.events).toHaveLength(heard);
    expect(await contents()).toEqual(stored);
    expect((await fetch(`${old.url}/readyz`)).status).toBe(200);
    await expect(startReleased({ graph: looking() }, options)).rejects.toThrow("Redis holds format 2");
  });

  test("work that a new pod leaves waiting is not taken or lost by an old one", async () => {
    const { options, onNew } = await rollingDeploy(looking(), undefined, { role: "gateway" });
    const run = await onNew.say(undefined, saying(inline(file)));
    const admin = new Redis(options.redis);
    onTestFinished(() => admin.disconnect());
    const dueAt = async () => (await admin.zrange(`${options.redisPrefix}due:runs`, 0, -1, "WITHSCORES"))[1];
    const first = await dueAt();

    // The old pod's sweep moves the hint on each time that it tries.
    await expect.poll(dueAt).not.toBe(first);
    expect(onNew.view.queue).toHaveLength(1);
    await startGateway({ graph: looking() }, options);

    await completes(onNew, run);
    expect(onNew.lines.at(-1)).toBe(`answer: saw ${digestOf(file)}`);
  });

  test("an old pod keeps its run, and takes a plain message and a stop from a new one, but no file", async () => {
    let run;
    const { onOld, onNew } = await rollingDeploy(echo().graph, async (thread) => {
      await hanging(thread, (run = await thread.say("hang")));
    });

    const next = await onNew.say("next");
    expect(await onNew.refused("enqueue", saying(inline(file)))).toMatchObject({ code: "unavailable" });
    expect(await upload(onNew, file)).toMatchObject({ status: 503 });
    await stop(onNew, run);

    await Promise.all([completes(onOld, next), completes(onNew, next)]);
    expect(onOld.lines).toEqual(["user: hang", "answer (partial): so far ", "user: next", "answer: re: next"]);
    expect(onNew.lines).toEqual(onOld.lines);
  });

  test("a new pod goes on with the run that an old one hands over", async () => {
    const [began, release] = [gate(), gate()];
    const ran = [];
    const step = (name) => async () => {
      ran.push(name);
      began.open();
      await release.opened;
      return { messages: [new AIMessage(name)] };
    };
    const graph = chain({ one: step("one"), two: step("two") });
    const options = redisOptions();
    const old = await startReleased({ graph }, { ...options, drainMs: 20_000 });
    const onOld = await (await connect(old.url)).create("graph");
    const run = await onOld.say("go");
    await began.opened;
    const onNew = await (await connect((await startGateway({ graph }, options)).url)).follow(onOld.id);

    const closed = old.close();
    release.open();
    await closed;

    await completes(onNew, run);
    expect([ran, onNew.lines]).toEqual([
      ["one", "two"],
      ["user: go", "answer: one", "answer: two"],
    ]);
  });

  test("the limits on bytes refuse a file, and never a text turn, on a thread of the last release", async () => {
    const limits = { thread_bytes: 1000, stored_bytes: 1000, queue_bytes: 1000, answer_bytes: 1000 };
    const turns = async (thread) => {
      for (let turn = 0; turn < 3; turn++) await show(thread, inline(photo(1_600_000, turn)));
    };
    const { onNew } = await rollingDeploy(looking(), turns, { limits });

    for (const text of ["one", "two"]) await completes(onNew, onNew.say(text));
    const response = await fetch(`${onNew.url}/langgraph/threads/${onNew.id}/runs/wait`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ assistant_id: "graph", input: { messages: ["three"] } }),
    });

    expect((await response.json()).messages.at(-2).content).toBe("three");
    expect(await onNew.refused("enqueue", saying(inline(file)))).toMatchObject({ code: "limit" });
  });

  test("a pod whose Redis user has the released ACL starts, warns of what it cannot do, and does the rest", async () => {
    const { url, stop: stopRedis } = await startRedis();
    const admin = new Redis(url);
    onTestFinished(() => stopRedis(admin.disconnect()));
    const [, rules] = /ACL SETUSER ([^`]+)/.exec(releasedFile("docs/redis.md"));
    await admin.acl("SETUSER", ...rules.trim().split(/\s+/));
    const options = { redis: url.replace("//", "//threadwire:secret@") };
    const onOld = await (await connect((await startReleased({ graph: looking() }, options)).url)).create("graph");
    await onOld.turn("old");

    const { lines, logger } = warnings();
    const more = { logger, threadTtlMs: 86_400_000, limits: { stored_bytes: 10_000_000 } };
    const pod = await startGateway({ graph: looking() }, { ...options, ...more });
    const thread = Object.assign(await (await connect(pod.url)).follow(onOld.id), { url: pod.url });
    const attachment = await upload(thread, file);
    await show(thread, reference(attachment));

    expect(thread.lines.at(-1)).toBe(`answer: saw ${digestOf(file)}`);
    expect(await download(thread, attachment)).toMatchObject({ digest: digestOf(file) });
    await thread.send("delete");
    await expect.poll(() => lines).toContainEqual(expect.stringContaining("the Redis user lacks +scan"));
  });
});
