import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { AIMessage } from "@langchain/core/messages";
import { interrupt } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { copyBetween } from "../../src/gateway/stores.ts";
import { SqliteStore } from "../../src/store/sqlite/store.ts";
import { sqliteFile } from "../pods/project.ts";
import { ownPostgres } from "../store/postgres/servers.ts";
import * as dumps from "../store/dumps.ts";
import { fleetForTest } from "../redis/deployments.ts";
import { connect } from "../support/client.ts";
import { answer, completes, fork } from "../support/controls.ts";
import { chain } from "../support/graphs.ts";
import { CLI, startGateway } from "../support/pods.ts";
import { hasPostgres, sql } from "../support/servers/postgres.ts";
import { launch, ROOT } from "../support/programs.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { openPostgresStore, postgresOptions, redisOptions } from "../support/stores.ts";
import { listed } from "../store/tiered/tiers.ts";

/** Its answers show what it remembers, of the thread and of the last thread that it spoke in. */
const graph = chain({
  async recall({ messages }, { store }) {
    const said = messages.filter(({ type }) => type === "human").map(({ text }) => text);
    if (said.at(-1) === "ask") said.push(interrupt("May I?"));
    const last = await store.get(["said"], "last");
    await store.put(["said"], "last", { text: said.at(-1) });
    return { messages: [new AIMessage(`${said.join(" ")} after ${last?.value.text}`)] };
  },
});

const placeOf = (options) => ({
  place: options.data ?? options.redis ?? options.postgres,
  prefix: options.redisPrefix,
  schema: options.postgresSchema,
});

async function copy(from, to, ...more) {
  const flags = (side, { place, prefix, schema }) => [
    [`--${side}`, place],
    prefix ? [`--${side}-prefix`, prefix] : [],
    schema ? [`--${side}-schema`, schema] : [],
  ];
  const args = [flags("from", placeOf(from)), flags("to", placeOf(to))].flat(2);
  const { exited, printed } = launch(process.execPath, [CLI, "copy", ...args, ...more]);
  return Object.assign(printed, { code: await exited });
}

async function using(options, work) {
  const gateway = await startGateway({ graph }, options);
  const result = await work(await connect(gateway.url));
  await gateway.close();
  return result;
}

describe.skipIf(!hasPostgres || !hasRedis)("threadwire copy", () => {
  const postgres = ownPostgres();
  const STORES = { SQLite: sqliteFile, Redis: redisOptions, Postgres: () => postgresOptions(postgres.url) };

  async function contents(options) {
    if (options.data) return readFileSync(options.data).toString("base64");
    // A hash gives its fields in no fixed order.
    const writes = ([key, each]) => each.map((write) => JSON.stringify([key, write]));
    if (options.redis)
      return Object.entries(await dumps.redis.dump(options))
        .flatMap(writes)
        .sort();
    return sql(postgres.url, "SELECT schema_to_xml($1, true, false, '')::text", [options.postgresSchema]);
  }

  /** A thread with two branches, a paused run and a queued one, beside an archived and a deleted thread. */
  const fill = (options) =>
    using(options, async (client) => {
      await (await client.create("graph", { thread_id: "deleted" })).send("delete");
      await (await client.create("graph", { thread_id: "archived" })).send("update", { archived: true });
      const thread = await client.create("graph", { thread_id: "t" });
      for (const word of ["a", "old"]) await thread.turn(word);
      await completes(thread, fork(thread, thread.view.messages.at(-2), { text: "\0 é \ud83d" }));
      await thread.paused(await thread.say("ask"));
      await thread.event("run.queued", await thread.say("queued"));
      return thread;
    });

  const names = Object.keys(STORES);
  test.for(names.flatMap((from) => names.map((to) => [from, to])))(
    "from %s to %s, threads and memory go on, and the source is as it was",
    async ([source, target]) => {
      const [from, to] = [STORES[source](), STORES[target]()];
      const { view, events } = await fill(from);
      const before = await contents(from);

      expect(await copyBetween(placeOf(from), placeOf(to), () => {})).toEqual({
        threads: 3,
        copied: 3,
        same: 0,
        later: 0,
        items: 1,
        removed: 0,
      });

      expect(await contents(from)).toEqual(before);
      await using(to, async (client) => {
        expect([await listed(client), await listed(client, { archived: true })]).toEqual([["t"], ["archived"]]);
        expect(await client.refused({ type: "create", graph: "graph", thread_id: "deleted" })).toMatchObject({
          code: "conflict",
        });
        const thread = await client.follow("t", { after_seq: 0 });
        expect(thread.events).toEqual(events);
        await answer(thread, view.messages.at(-1), "yes");
        await completes(thread, view.queue[0].run_id);
        expect(thread.lines.at(-3)).toBe("answer: a \0 é \ud83d ask yes after \0 é \ud83d");
        await thread.send("switch", { message_id: view.messages[2].alternatives.ids[0] });
        await thread.turn("again");
        expect(thread.lines.at(-1)).toBe("answer: a old again after queued");
      });
    },
  );

  test("after an interruption it copies the rest, and later only what is newer in the source", async () => {
    const [from, to] = [sqliteFile(), STORES.Postgres()];
    const say = (options, id, text) => using(options, async (client) => (await client.follow(id)).turn(text));
    await using(from, async (client) => {
      for (const thread_id of "abcdefghij") await client.create("graph", { thread_id });
    });
    const interrupt = ({ copied }) => expect(copied).toBeLessThan(2);
    await expect(copyBetween(placeOf(from), placeOf(to), interrupt)).rejects.toThrow("less than 2");

    const resumed = await copy(from, to);
    expect(resumed).toMatchObject({ code: 0, stderr: expect.stringMatching(/^0 of 10 threads, 0 items of memory\n/) });
    expect(resumed.stdout).toMatch(
      /^Copied \d threads and 0 items of long-term memory. The target already had \d threads.\n$/,
    );

    await say(from, "a", "in the source");
    await say(to, "b", "in the target");
    expect((await copy(from, to)).stdout).toBe(
      "Copied 1 thread and 1 item of long-term memory. The target already had 8 threads. It keeps its own, later version of 1 thread.\n",
    );
    await using(to, async (client) => {
      const [a, b] = [await client.follow("a"), await client.follow("b")];
      await a.turn("then");
      expect([a.lines.at(-1), b.lines[0]]).toEqual([
        "answer: in the source then after in the target",
        "user: in the target",
      ]);
    });
  });

  test("memory that is deleted between two copies, on either side, stays deleted, and the target's own stays", async () => {
    const [from, to] = [sqliteFile(), STORES.Postgres()];
    const inMemory = async (options, work) => {
      const store = await (options.data ? SqliteStore.open(options.data) : openPostgresStore(options));
      return work(store.memory).finally(() => store.close());
    };
    const lasting = { vectors: "", ttlMs: null, expiresAt: null };
    const item = (key, updatedAt = 1) => ({ namespace: "a:", key, created: 1, updatedAt, value: "{}", ...lasting });
    const put = (options, ...items) => inMemory(options, (memory) => Promise.all(items.map((one) => memory.put(one))));
    const remove = (options, ...keys) =>
      inMemory(options, (memory) => Promise.all(keys.map((key) => memory.remove(item(key)))));
    const kept = () => inMemory(to, async (memory) => (await memory.page("a:", undefined, 9)).map(({ key }) => key));
    await put(from, item("kept"), item("deleted here"), item("deleted there"), item("rewritten"));
    await copy(from, to);
    await Promise.all([remove(from, "deleted here", "rewritten"), remove(to, "deleted there")]);
    await put(to, item("own"), item("rewritten", 2));

    expect((await copy(from, to)).stdout).toContain("Removed 1 item that the source has deleted");
    expect(await kept()).toEqual(["kept", "own", "rewritten"]);

    await remove(from, "kept", "deleted there");
    expect((await copy(from, to)).stdout).toContain("The source is empty");
    expect(await kept()).toEqual(["kept", "own", "rewritten"]);
  });

  test.for([
    ["documents", "body", /^threadwire: Thread \w+ did not arrive in the target as it was: .* its documents\.$/m],
    ["memory", "value", /^threadwire: The item said:last of long-term memory did not arrive/m],
  ])("a target that damages %s fails the copy, each time, until it is mended", async ([table, column, message]) => {
    const [from, to] = [sqliteFile(), STORES.Postgres()];
    await fill(from);
    await (await openPostgresStore(to)).close();
    const schema = to.postgresSchema;
    await sql(
      postgres.url,
      `CREATE FUNCTION ${schema}.cut() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN NEW.${column as string} := left(NEW.${column as string}, 5); RETURN NEW; END $$;
       CREATE TRIGGER cut BEFORE INSERT OR UPDATE ON ${schema}.${table as string} FOR EACH ROW EXECUTE FUNCTION ${schema}.cut()`,
    );

    for (let pass = 0; pass < 2; pass++)
      expect(await copy(from, to)).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
    await sql(postgres.url, `DROP FUNCTION ${schema}.cut CASCADE`);
    expect((await copy(from, to)).code).toBe(0);
    expect(await using(to, async (client) => (await client.follow("t")).lines)).toContain("user: ask");
  });

  test("a Redis that keeps nothing is a target only with --allow-data-loss", async () => {
    const [from, to] = [sqliteFile(), { redis: (await fleetForTest().standalone()).url }];
    await fill(from);

    expect(await copy(from, to)).toMatchObject({ code: 1, stderr: expect.stringContaining("no append-only file") });
    expect(await copy(from, to, "--allow-data-loss")).toMatchObject({ code: 0 });
  });

  test.for([
    [1, "SQLite"],
    [1, "Redis"],
    [2, "SQLite"],
    [2, "Redis"],
    [2, "Postgres"],
  ])("what format %i stored in %s is copied, and left for its release to open", async ([format, name]) => {
    const kind = name.toLowerCase();
    const file = join(ROOT, `test/fixtures/formats/${format}.${kind}.json`);
    const { view, stored } = JSON.parse(readFileSync(file, "utf8"));
    const [from, to] = [STORES[name](), STORES.Postgres()];
    await { ...dumps }[kind].load(from, stored);
    const before = await contents(from);

    await copyBetween(placeOf(from), placeOf(to), () => {});

    expect(await contents(from)).toEqual(before);
    expect(await using(to, async (client) => (await client.follow("t")).view)).toMatchObject(view);
  });

  test("a source that is missing, in use or only a working set is one line, and no target is made", async () => {
    const [missing, busy, to] = [sqliteFile(), sqliteFile(), sqliteFile()];
    const redis = redisOptions();
    await startGateway({ graph }, busy);
    await startGateway({ graph }, { ...redis, ...STORES.Postgres() });

    for (const [from, why] of [
      [missing, "there is no such file"],
      [busy, "another process is using it"],
      [redis, "holds only the threads in use"],
      [STORES.Postgres(), "it has no threads in the schema"],
      [{ data: "mysql://127.0.0.1" }, "A store is a SQLite file"],
    ])
      expect(await copy(from, to)).toEqual({
        code: 1,
        stdout: "",
        stderr: expect.stringMatching(`^threadwire: .*${why as string}.*\n$`),
      });
    expect([existsSync(missing.data), existsSync(to.data)]).toEqual([false, false]);
  });
});
