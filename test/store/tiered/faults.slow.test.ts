import { readFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { gatewayOn, heldAt } from "../../pods/project.ts";
import { ownPostgres } from "../postgres/servers.ts";
import { DOCUMENTED_RULES, fleetForTest } from "../../redis/deployments.ts";
import { connect } from "../../support/client.ts";
import { completes } from "../../support/controls.ts";
import { digestOf, inline, looking, photo, reference, show, upload } from "../../support/files.ts";
import { chain, echo } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { hasPostgres } from "../../support/servers/postgres.ts";
import { ROOT } from "../../support/programs.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { postgresOptions } from "../../support/stores.ts";
import { listed, metric, NEVER, tiers } from "./tiers.ts";

describe.skipIf(!hasPostgres || !hasRedis)("Redis with Postgres", () => {
  const postgres = ownPostgres();

  async function chat(fields = NEVER) {
    const stores = await tiers(postgres, fields);
    const { graph, prompts } = echo();
    const start = (options = stores.options) => startGateway({ graph }, options);
    const pod = await start();
    return { stores, prompts, start, pod, client: await connect(pod.url) };
  }

  /** The reply to a command, once the pod has its stores again. */
  async function outcome(client, command) {
    let reply;
    await expect.poll(async () => (reply = await client.reply(command)).error?.code).not.toBe("unavailable");
    return reply.error?.code ?? reply.result;
  }

  describe("when Redis loses everything", () => {
    test("every turn that was copied is there, and a thread that was just deleted stays so", async () => {
      const { stores, prompts, client, start } = await chat();
      const [kept, deleted] = [await client.create("graph"), await client.create("graph")];
      await Promise.all([kept.turn("one"), deleted.turn("secret")]);
      await Promise.all([stores.copied(kept), stores.copied(deleted)]);

      await deleted.send("delete");
      expect(await stores.rows("SELECT FROM documents WHERE body LIKE '%secret%'")).toEqual([]);
      await stores.loseRedis();

      expect(await outcome(client, { type: "history", thread_id: deleted.id })).toBe("not_found");
      expect(await listed(client)).toEqual([kept.id]);
      await kept.turn("two");
      expect(prompts.at(-1)).toEqual(["human: one", "ai: re: one", "human: two"]);
      expect(kept.lines).toEqual(["user: one", "answer: re: one", "user: two", "answer: re: two"]);
      await expect.poll(stores.lastingKeys).toContain("postgres");
      await expect(start({ ...stores.direct, postgres: undefined })).rejects.toThrow("needs --postgres");
    });

    test("a run that was under way is recovered with no command, and so is the run that waited behind it", async () => {
      const stores = await tiers(postgres, NEVER);
      const thread = await heldAt(await gatewayOn(stores.options), "steps", "answer");
      const next = await thread.say("two");
      await stores.copied(thread);

      await stores.loseRedis();
      await thread.event("run.recovered");
      thread.release("answer");
      await completes(thread, next);

      expect(thread.lines).toEqual(["user: one", "answer: re: one", "user: two", "answer: re: one, two"]);
    });
  });

  describe("when Redis goes back in time", () => {
    test("Postgres's later turns and deletions win, on a pod that was there and on a new one", async () => {
      const { stores, prompts, pod, client, start } = await chat();
      const threads = [await client.create("graph"), await client.create("graph"), await client.create("graph")];
      const [first, second, deleted] = threads;
      await Promise.all(threads.map((thread) => thread.turn("one")));
      await Promise.all(threads.map(stores.copied));
      const old = await stores.snapshot();
      await Promise.all([first.turn("two"), second.turn("two"), deleted.send("delete")]);
      await Promise.all([stores.copied(first), stores.copied(second)]);

      await stores.becomes(old);

      expect(await outcome(client, { type: "history", thread_id: deleted.id })).toBe("not_found");
      await first.turn("three");
      expect(prompts.at(-1)).toEqual(["human: one", "ai: re: one", "human: two", "ai: re: two", "human: three"]);
      expect(await metric(pod, 'thread_moves_total{how="replaced"}')).toBeGreaterThanOrEqual(2);

      await pod.close();
      await stores.becomes(old);
      const late = await connect((await start()).url);
      expect((await late.follow(second.id)).view).toEqual(second.view);
      expect((await listed(late)).sort()).toEqual([first.id, second.id].sort());
    });

    test("a thread that reuses revision numbers while Postgres is away does not land on a copy that it does not continue", async () => {
      const { stores, client, pod } = await chat();
      const thread = await client.create("graph");
      await thread.turn("one");
      await stores.copied(thread);
      const old = await stores.snapshot();
      await thread.turn("two");
      await stores.copied(thread);
      const { view } = thread;

      stores.toPostgres.down();
      await stores.becomes(old);
      for (const text of ["other", "and more"]) {
        await outcome(client, { type: "enqueue", thread_id: thread.id, text, key: text });
        await thread.until(({ status }) => status === "idle" && thread.lines.at(-1) === `answer: re: ${text}`);
      }
      stores.toPostgres.restore();
      await stores.left(thread);

      expect((await (await connect(pod.url)).follow(thread.id)).view).toEqual(view);
      await thread.until(() => thread.lines.at(-1) === "answer: re: two");
    });
  });

  describe("when Postgres is away", () => {
    test("threads in use go on and are copied later, and any other id is unavailable, never missing or free", async () => {
      const { stores, client: early, pod: first, start } = await chat({});
      const idle = await early.create("graph");
      await stores.left(idle);
      await first.close();
      const pod = await start({ ...stores.options, ...NEVER });
      const client = await connect(pod.url);
      const busy = await client.create("graph");
      await busy.turn("one");

      stores.toPostgres.down();
      await completes(busy, busy.say("two"));
      for (const command of [
        { type: "subscribe", thread_id: idle.id },
        { type: "subscribe", thread_id: "unknown" },
        { type: "create", graph: "graph", thread_id: idle.id },
        { type: "delete", thread_id: busy.id },
        { type: "list" },
      ])
        expect(await client.refused(command)).toMatchObject({ code: "unavailable" });
      await completes(busy, busy.say("three"));
      expect((await fetch(`${pod.url}/readyz`)).status).toBe(200);
      await expect.poll(() => metric(pod, "copy_lag_seconds")).toBeGreaterThan(1);

      stores.toPostgres.restore();
      await expect.poll(() => metric(pod, "copy_lag_seconds")).toBe(0);
      await stores.loseRedis();
      await outcome(client, { type: "list" });
      expect((await (await connect(pod.url)).follow(busy.id)).view).toEqual(busy.view);
      expect(busy.lines).toHaveLength(6);
    });

    test("a delete that reached only Redis is not acknowledged, even when it is sent again", async () => {
      const { stores, client } = await chat();
      const thread = await client.create("graph");
      await thread.turn("one");
      await stores.copied(thread);
      const command = { type: "delete", thread_id: thread.id, key: "k" };

      await stores.rows("ALTER TABLE threads ADD CONSTRAINT refuses CHECK (expires IS NULL)");
      expect([(await client.refused(command)).code, (await client.refused(command)).code]).toEqual([
        "unavailable",
        "unavailable",
      ]);
      await stores.rows("ALTER TABLE threads DROP CONSTRAINT refuses");

      await client.send(command);
      expect(JSON.parse((await stores.copyOf(thread)).record)).toEqual({ deleted: true });
    });
  });

  describe("a deployment that has only Redis", () => {
    test("is taken over with its long-term memory, and then refuses a pod with no Postgres, or another", async () => {
      const stores = await tiers(postgres);
      const graph = chain({
        async recall({ messages }, { store }) {
          const last = await store.get(["said"], "last");
          await store.put(["said"], "last", { text: messages.at(-1).text });
          return { messages: [{ role: "assistant", content: `${last?.value.text} (${messages.length})` }] };
        },
      });
      const alone = { ...stores.direct, postgres: undefined };
      const old = await startGateway({ graph }, alone);
      const before = await (await connect(old.url)).create("graph");
      await before.turn("one");
      await old.close();

      const client = await connect((await startGateway({ graph }, stores.direct)).url);
      expect(await listed(client)).toEqual([before.id]);
      await stores.left(before);
      await expect.poll(stores.lastingKeys).toEqual(["due:surveys", "format", "postgres"]);
      const thread = await client.follow(before.id);
      await thread.turn("two");

      expect(thread.lines).toEqual(["user: one", "answer: undefined (1)", "user: two", "answer: one (3)"]);
      await expect(startGateway({ graph }, alone)).rejects.toThrow("A pod needs --postgres too");
      await expect(startGateway({ graph }, { ...stores.direct, ...postgresOptions(postgres.url) })).rejects.toThrow(
        "the working set of another Postgres",
      );
    });

    test("keeps what its last pods write while the new ones are already running", async () => {
      const stores = await tiers(postgres, NEVER);
      const { graph } = echo();
      const old = await startGateway({ graph }, { ...stores.direct, postgres: undefined });
      const client = await connect(old.url);
      const early = await client.create("graph");
      const first = await startGateway({ graph }, stores.direct);
      await stores.copied(early);

      const late = await client.create("graph");
      await Promise.all([early.turn("one"), late.turn("one")]);
      const second = await startGateway({ graph }, stores.direct);
      await Promise.all([stores.copied(early), stores.copied(late)]);

      await Promise.all([first.close(), second.close()]);
      const left = { ...stores.direct, redis: undefined, leaveRedis: true };
      const reader = await connect((await startGateway({ graph }, left)).url);
      for (const thread of [early, late]) expect((await reader.follow(thread.id)).view).toEqual(thread.view);
    });
  });

  test("a thread whose copy is slow does not hold up the copies of others", async () => {
    const { stores, client } = await chat();
    const [slow, other] = [await client.create("graph"), await client.create("graph")];
    await Promise.all([slow, other].map(stores.copied));
    const locker = new pg.Client(postgres.url);
    await locker.connect();
    onTestFinished(() => locker.end());
    await locker.query(`BEGIN; SELECT FROM ${stores.direct.postgresSchema}.threads WHERE id = '${slow.id}' FOR UPDATE`);
    await slow.turn("one");
    await expect.poll(() => stores.rows("SELECT FROM pg_locks WHERE NOT granted")).toHaveLength(1);

    await other.turn("one");
    await stores.copied(other);

    await locker.query("COMMIT");
    await stores.copied(slow);
  });

  test("a Redis user with the documented commands takes photos out and back, and one without is told which", async () => {
    const { url, master } = await fleetForTest().standalone();
    const more = /`--postgres` \| `(.+)`/.exec(readFileSync(join(ROOT, "docs/redis.md"), "utf8"))[1];
    const options = { ...postgresOptions(postgres.url), redis: url.replace("//", "//u:secret@"), offloadAfterMs: 1 };
    await master.admin.acl("SETUSER", "u", "on", ">secret", ...DOCUMENTED_RULES);
    await expect(threadOf(looking(), options)).rejects.toThrow(`its user lacks ${more}`);
    await master.admin.acl("SETUSER", "u", ...more.split(" "));
    const thread = await threadOf(looking(), options);
    const photos = [photo(2_000_000, 1), photo(2_000_000, 2)];
    await show(thread, inline(photos[0]));
    const uploaded = await upload(thread, photos[1]);
    await expect.poll(() => master.admin.keys("*:documents")).toEqual([]);

    await show(thread, reference(uploaded));

    expect(thread.lines.at(-1)).toBe(`answer: saw ${photos.map(digestOf).join(" ")}`);
  });

  test("pods with and without Redis never share a schema, and the last with it leaves Postgres everything", async () => {
    const { stores, prompts, pod, client, start } = await chat();
    const alone = { ...stores.direct, redis: undefined };
    const before = await client.create("graph");
    await expect(start({ ...alone, leaveRedis: true })).rejects.toThrow("pods with Redis are running on this schema");
    await before.turn("one");
    await pod.close();
    await expect(start(alone)).rejects.toThrow("add --redis, or stop all of them and pass --leave-redis.");

    await start({ ...alone, leaveRedis: true });
    await expect(start()).rejects.toThrow("pods without Redis are running on this schema");
    const thread = await (await connect((await start(alone)).url)).follow(before.id);
    await thread.turn("two");

    expect(prompts.at(-1)).toEqual(["human: one", "ai: re: one", "human: two"]);
  });
});
