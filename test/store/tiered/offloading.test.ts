import { describe, expect, test } from "vitest";
import { gatewayOn, steered } from "../../pods/project.ts";
import { ownPostgres } from "../postgres/servers.ts";
import { connect } from "../../support/client.ts";
import { answer, completes, fork } from "../../support/controls.ts";
import { echo } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { hasPostgres } from "../../support/servers/postgres.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { listed, metric, tiers } from "./tiers.ts";

describe.skipIf(!hasPostgres || !hasRedis)("threads that leave Redis", () => {
  const postgres = ownPostgres();

  test("an idle thread leaves nothing behind, is read where it is, and comes back for its next turn", async () => {
    const stores = await tiers(postgres);
    const { graph, prompts } = echo();
    const [a, b] = await Promise.all([1, 2].map(() => startGateway({ graph }, stores.options)));
    const thread = await (await connect(a.url)).create("graph");
    const run = await thread.say("one", { key: "k" });
    await completes(thread, run);
    await stores.left(thread);
    await expect.poll(stores.lastingKeys).toEqual(["due:surveys", "format", "postgres"]);

    const client = await connect(b.url);
    const restored = () => metric(b, 'thread_moves_total{how="restored"}');
    expect((await client.follow(thread.id, { after_seq: 0 })).events).toEqual(thread.events);
    expect((await (await connect(b.url)).follow(thread.id)).view).toEqual(thread.view);
    expect(await listed(client)).toEqual([thread.id]);
    expect(await client.send({ type: "enqueue", thread_id: thread.id, text: "one", key: "k" })).toMatchObject({
      run_id: run,
    });
    expect(await client.refused({ type: "create", graph: "graph", thread_id: thread.id })).toMatchObject({
      code: "conflict",
    });
    expect([await stores.inRedis(thread), await restored()]).toEqual([false, 0]);

    await completes(thread, (await client.send({ type: "enqueue", thread_id: thread.id, text: "two" })).run_id);
    expect(prompts.at(-1)).toEqual(["human: one", "ai: re: one", "human: two"]);
    // It rests for so short a time here that it can leave again before the command is stored.
    expect(await restored()).toBeGreaterThan(0);
    await stores.left(thread);
    await completes(thread, fork(thread, thread.view.messages[2], { text: "2" }));

    expect(prompts.at(-1)).toEqual(["human: one", "ai: re: one", "human: 2"]);
    expect(thread.events.map(({ seq }) => seq)).toEqual(thread.events.map((_, index) => index + 1));
    expect(thread.client.frames.filter(({ type }) => type === "snapshot")).toEqual([]);
  });

  test("a paused thread leaves and is answered, while one with a lease or a queued run stays", async () => {
    const stores = await tiers(postgres);
    const pod = await gatewayOn(stores.options);
    const [running, queued, paused] = await Promise.all([
      steered(pod, "steps", "first"),
      steered(pod, "asking"),
      steered(pod, "asking"),
    ]);
    await running.say("one");
    await queued.paused(await queued.say("one"));
    await queued.say("two");
    await Promise.all([stores.copied(running), stores.copied(queued)]);
    const run = await paused.say("one");

    for (const nth of [1, 2]) {
      const [approval] = await paused.paused(run, nth);
      await stores.left(paused);
      await answer(paused, approval, `yes ${nth}`);
    }
    await completes(paused, run);

    expect(paused.lines.at(-1)).toBe("answer: yes 1 and yes 2");
    expect([await stores.inRedis(running), await stores.inRedis(queued)]).toEqual([true, true]);
    running.release("first");
  });

  test("a list pages through threads that have left, come back or not been copied, each once", async () => {
    const stores = await tiers(postgres);
    const { graph } = echo();
    const first = await startGateway({ graph }, stores.options);
    const old = [];
    for (const thread_id of "abcdef") old.push(await (await connect(first.url)).create("graph", { thread_id }));
    await old[4].send("update", { archived: true });
    await Promise.all(old.map(stores.left));
    await first.close();

    const client = await connect((await startGateway({ graph }, { ...stores.options, offloadAfterMs: 600_000 })).url);
    await client.create("graph", { thread_id: "g" });
    await (await client.follow("b")).turn("up");
    const pages = [];
    for (let cursor; pages.length === 0 || cursor;) {
      const page = await client.send({ type: "list", limit: 2, cursor });
      pages.push(page.threads.map(({ thread_id }) => thread_id).join(""));
      ({ cursor } = page);
    }

    expect(pages).toEqual(["bg", "fd", "ca"]);
    expect(await listed(client, { archived: true })).toEqual(["e"]);
  });

  test("a thread that has left still has its log trimmed, and expires", async () => {
    const stores = await tiers(postgres, { retainMs: 1500, threadTtlMs: 5000 });
    const thread = await (
      await connect((await startGateway({ graph: echo().graph }, stores.options)).url)
    ).create("graph");
    await thread.turn("one");
    await stores.left(thread);

    await expect.poll(() => stores.rows("SELECT FROM events")).toHaveLength(1);
    await thread.event("thread.deleted");

    await expect
      .poll(() => stores.rows("SELECT FROM documents UNION ALL SELECT FROM listings UNION ALL SELECT FROM hints"))
      .toEqual([]);
  });
});
