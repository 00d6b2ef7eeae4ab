import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { interrupt } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { answer } from "../../support/controls.ts";
import { chain, gate } from "../../support/graphs.ts";
import { threadOf } from "../../support/pods.ts";
import { atDistance } from "../../support/servers/distance.ts";
import { hasPostgres } from "../../support/servers/postgres.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { openTieredStore } from "../../support/stores.ts";
import { commitOf } from "../postgres/pods.ts";
import { ownPostgres } from "../postgres/servers.ts";
import { NEVER, tiers } from "./tiers.ts";

const lease = { token: "l", ms: 600_000, ifExpired: false };
const start = { lease: "l", number: 1, events: [], debug: [], notes: ["start"], documents: new Map() };

describe.skipIf(!hasPostgres || !hasRedis)("what Redis with Postgres promises", () => {
  const postgres = ownPostgres();

  async function storeOn(options, fields) {
    const store = await openTieredStore(options, fields);
    onTestFinished(() => store.close());
    return store;
  }

  test.for(["empty", "as it was just before"])(
    "an approved refund is paid once, though Redis restarts %s as the tool starts",
    async (state) => {
      const stores = await tiers(postgres, { ...NEVER, leaseMs: 2000 });
      const [lost, ended] = [gate(), gate()];
      onTestFinished(() => ended.open());
      let paid = 0;
      let snapshot = [];
      const refund = tool(
        async () => {
          paid++;
          // Nothing can be copied from this moment on.
          stores.toPostgres.down();
          await stores.becomes(snapshot);
          stores.toPostgres.restore();
          lost.open();
          await ended.opened;
          return "ok";
        },
        { name: "refund", schema: z.object({}) },
      );
      const graph = chain({
        plan: () => ({
          messages: [new AIMessage({ content: "", tool_calls: [{ id: "c", name: "refund", args: {} }] })],
        }),
        async ask() {
          interrupt("Refund?");
          if (state !== "empty") snapshot = await stores.snapshot();
          return {};
        },
        tools: new ToolNode([refund]),
        tell: ({ messages }) => ({ messages: [new AIMessage(messages.at(-1).text)] }),
      });
      const thread = await threadOf(graph, stores.options);
      const run = await thread.say("refund me");
      const [approval] = await thread.paused(run);

      await answer(thread, approval, "yes");
      await lost.opened;

      const { messages } = await thread.until(({ run: last }) => last.status === "completed");
      expect(paid).toBe(1);
      expect(messages.filter(({ kind }) => kind === "approval")).toHaveLength(1);
      expect(messages.at(-1).text).toContain("unknown");
    },
  );

  test("an append is durable only once Postgres has it, and not if Redis lost it first", async () => {
    const stores = await tiers(postgres, NEVER);
    const store = await storeOn(stores.options);
    for (const thread of ["kept", "lost"]) {
      await store.commit(thread, commitOf(0, { lease }));
      await store.makeDurable(thread);
      await store.append(thread, start);
    }

    expect(await store.makeDurable("kept", start)).toBe(true);
    stores.toPostgres.down();
    await expect(store.makeDurable("lost", start)).rejects.toMatchObject({ name: "StoreUnavailable" });
    await stores.loseRedis();
    stores.toPostgres.restore();

    await expect.poll(() => store.makeDurable("lost", start)).toBe(false);
    expect(await store.notes("kept")).toEqual(["start"]);
  });

  test("copies to a distant Postgres share their transactions", async () => {
    const stores = await tiers(postgres, NEVER);
    const far = await atDistance(postgres.url, 20);
    const store = await storeOn({ ...stores.direct, postgres: far.url });
    onTestFinished(() => store.close().then(far.stop));

    await Promise.all(
      Array.from({ length: 1000 }, (_, index) => store.commit(`t${index}`, commitOf(0, { events: ["e"] }))),
    );

    const copies = async () =>
      (await stores.rows("SELECT count(*)::int, count(DISTINCT xmin::text)::int AS writes FROM threads"))[0];
    await expect.poll(copies).toMatchObject({ count: 1000 });
    expect((await copies()).writes).toBeLessThan(250);
  });

  test("while the copies fall behind, commands wait for them, and what a run has done does not", async () => {
    const stores = await tiers(postgres, NEVER);
    const store = await storeOn(stores.direct);
    await stores.rows(`CREATE TABLE slow AS SELECT true AS still;
      CREATE FUNCTION crawl() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
        BEGIN WHILE (SELECT still FROM slow) LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN NEW; END $$;
      CREATE TRIGGER crawl BEFORE INSERT ON threads FOR EACH ROW EXECUTE FUNCTION crawl()`);
    await store.commit("run", commitOf(0, { lease }));
    const made = [];

    let refusal;
    while (!refusal) {
      const threads = Array.from({ length: 20 }, () => crypto.randomUUID());
      const commit = (thread) =>
        store.commit(thread, commitOf(0)).then(
          () => made.push(thread),
          (error) => (refusal = error),
        );
      await Promise.all([...threads.map(commit), stores.rows("SELECT pg_sleep(0.1)")]);
    }

    expect(refusal.message).toBe("Postgres is too far behind.");
    expect(await store.commit("run", commitOf(1, { events: ["ended"], appended: 0 }))).toMatchObject({ seq: 1 });
    await stores.rows("UPDATE slow SET still = false");
    await expect.poll(() => store.commit("next", commitOf(0, { events: ["e"] }))).toMatchObject({ seq: 1 });
    await expect.poll(() => stores.rows("SELECT FROM threads")).toHaveLength(made.length + 2);
  });

  test("erasing a thread that has left Redis writes only its tombstone there", async () => {
    const stores = await tiers(postgres);
    const moves = [];
    const store = await storeOn(stores.direct, { offloadAfterMs: 1, moved: (how) => moves.push(how) });
    const large = new Map(Array.from({ length: 100 }, (_, index) => [`#${index}`, "x".repeat(100_000)]));
    const { at } = await store.commit("t", commitOf(0, { events: ["a", "b"], documents: large }));
    await stores.left({ id: "t" });
    const batches = [];
    await store.watch("t", "user", (batch) => batches.push(batch));
    const erase = () => store.commit("t", commitOf(1, { record: "gone", events: ["deleted"], eraseFor: 60_000 }));

    await expect.poll(erase).toMatchObject({ seq: 3 });

    expect(moves).not.toContain("restored");
    expect(await stores.copyOf({ id: "t" })).toEqual({ revision: 2, record: "gone" });
    expect(await stores.rows("SELECT name FROM documents UNION ALL SELECT event FROM events")).toEqual([
      { name: "deleted" },
    ]);
    await expect.poll(() => batches).toMatchObject([{ previousAt: at, entries: [{ seq: 3, event: "deleted" }] }]);
  });
});
