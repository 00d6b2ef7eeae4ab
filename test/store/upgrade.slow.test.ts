import { AIMessage } from "@langchain/core/messages";
import { Redis } from "ioredis";
import { describe, expect, onTestFinished, test } from "vitest";
import { FORMAT_VERSION } from "../../src/store/store.ts";
import { sqliteFile } from "../pods/project.ts";
import { fleetForTest } from "../redis/deployments.ts";
import { connect } from "../support/client.ts";
import { completes } from "../support/controls.ts";
import { digestOf, download, inline, looking, photo, reference, saying, show, upload } from "../support/files.ts";
import { chain, echo, gate } from "../support/graphs.ts";
import { warnings } from "../support/logs.ts";
import { startGateway } from "../support/pods.ts";
import { hasPostgres, PGBOUNCER, sql, startPgBouncer } from "../support/servers/postgres.ts";
import { hasRedis, startRedis } from "../support/servers/redis.ts";
import { hasRelease, releasedFile, startReleased } from "../support/servers/released.ts";
import {
  openPostgresStore,
  openRedisStore,
  openTieredStore,
  postgresOptions,
  redisOptions,
  tieredOptions,
} from "../support/stores.ts";
import { commitOf } from "./postgres/pods.ts";
import { ownPostgres } from "./postgres/servers.ts";

const file = photo(200_000);
const STOP_THEM =
  /pods of an earlier release are running on it, .*; stop all of them first, and then start the new ones\.$/;

/** A released pod keeps a new one from starting and is not disturbed by it. Once it has stopped, the new one takes over. */
async function upgrades(format, options, { message = STOP_THEM, newOptions = options } = {}) {
  const { graph } = echo();
  const old = await startReleased(format, { graph }, options);
  const before = await (await connect(old.url)).create("graph");
  await before.turn("one");

  await expect(startGateway({ graph }, newOptions)).rejects.toThrow(message);
  await before.turn("two");
  await old.close();

  const pods = await Promise.all((options.data ? [1] : [1, 2]).map(() => startGateway({ graph }, newOptions)));
  const thread = await (await connect(pods[0].url)).follow(before.id);
  await thread.turn("three");
  expect(thread.lines.filter((line) => line.startsWith("answer"))).toEqual(
    ["one", "two", "three"].map((text) => `answer: re: ${text}`),
  );
  await Promise.all(pods.map((pod) => pod.close()));
  await expect(startReleased(format, { graph }, options)).rejects.toThrow(`holds format ${FORMAT_VERSION}`);
}

/** The store finds out by itself, with no call to it. */
async function isSuperseded(store, raise) {
  onTestFinished(() => store.close());
  const reason = new Promise((resolve) => store.onSuperseded(resolve));
  await raise();

  expect((await reason).message).toContain(`holds format ${FORMAT_VERSION + 1}`);
  await expect(store.commit("t", commitOf(0))).rejects.toMatchObject({ name: "StoreUnavailable" });
  await expect(store.ping()).rejects.toMatchObject({ name: "StoreUnavailable" });
}

function clientOf(url) {
  const client = new Redis(url);
  onTestFinished(() => client.disconnect());
  return client;
}

describe.skipIf(!hasRedis || !hasPostgres || !hasRelease)(
  "an upgrade waits until the released pods have stopped",
  () => {
    const postgres = ownPostgres();

    test.for([1, 2])("from format %i, on SQLite", (format) =>
      upgrades(format, sqliteFile(), { message: /another process is using it. Stop that one first/ }),
    );

    test.for([1, 2])("from format %i, on Redis", (format) => upgrades(format, redisOptions()));

    test("on a cluster", async () => upgrades(2, { redis: (await fleetForTest().cluster()).url }));

    test("on Postgres", () => upgrades(2, postgresOptions(postgres.url)));

    test("on Redis with Postgres, whose schema then knows that it has a Redis", async () => {
      const options = tieredOptions(postgres.url);
      const { graph } = echo();
      const old = await startReleased(2, { graph }, options);
      const before = await (await connect(old.url)).create("graph");
      await before.turn("one");

      await expect(startGateway({ graph }, options)).rejects.toThrow(STOP_THEM);
      await expect(startGateway({ graph }, { ...options, redis: undefined })).rejects.toThrow(STOP_THEM);
      await old.close();

      await expect(startGateway({ graph }, { ...options, redis: undefined })).rejects.toThrow("--leave-redis");
      const thread = await (await connect((await startGateway({ graph }, options)).url)).follow(before.id);
      expect(thread.lines).toEqual(["user: one", "answer: re: one"]);
    });

    test.skipIf(!PGBOUNCER)(
      "even one that is idle, runs no graphs, and is another user's behind a pooler",
      async () => {
        const pooler = await startPgBouncer(postgres);
        onTestFinished(() => pooler.stop());
        const options = postgresOptions(pooler.url);
        const schema = options.postgresSchema;
        await startReleased(2, { graph: echo().graph }, { ...options, role: "gateway" });
        await sql(
          postgres.url,
          `CREATE ROLE deployer LOGIN; GRANT ALL ON SCHEMA ${schema} TO deployer;
       GRANT ALL ON ALL TABLES IN SCHEMA ${schema} TO deployer`,
        );

        const asDeployer = { ...options, postgres: postgres.url.replace("admin", "deployer") };
        await expect(openPostgresStore(asDeployer)).rejects.toThrow(STOP_THEM);
      },
    );

    test("but not for those of another deployment on the same servers", async () => {
      const { graph } = echo();
      const ours = tieredOptions(postgres.url);
      await (await startReleased(2, { graph }, ours)).close();
      await startReleased(2, { graph }, tieredOptions(postgres.url));

      expect((await fetch(`${(await startGateway({ graph }, ours)).url}/readyz`)).status).toBe(200);
    });
  },
);

describe.skipIf(!hasRedis || !hasPostgres)("a running pod that finds a newer format stops serving", () => {
  const postgres = ownPostgres();
  const inRedis = ({ redis, redisPrefix }) => clientOf(redis).set(`${redisPrefix}format`, FORMAT_VERSION + 1);
  const inPostgres = ({ postgresSchema }) =>
    sql(postgres.url, `UPDATE ${postgresSchema}.versions SET format = format + 1`);

  test.for([
    ["Redis", openRedisStore, inRedis],
    ["Postgres", openPostgresStore, inPostgres],
    ["the Redis of both", openTieredStore, inRedis],
    ["the Postgres of both", openTieredStore, inPostgres],
  ])("in %s", async ([, open, raise]) => {
    const options = tieredOptions(postgres.url);
    await isSuperseded(await open(options), () => raise(options));
  });

  test("and sends its clients to another pod", async () => {
    const options = redisOptions();
    const client = await connect((await startGateway({ graph: echo().graph }, options)).url);

    await inRedis(options);

    expect(await client.closed).toBe(1012);
  });
});

describe.skipIf(!hasRedis || !hasRelease)("after an upgrade", () => {
  test.for([1, 2])("a new pod goes on with the run that one of format %i handed over", async (format) => {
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
    const old = await startReleased(format, { graph }, { ...options, drainMs: 20_000 });
    const onOld = await (await connect(old.url)).create("graph");
    const run = await onOld.say("go");
    await began.opened;
    const closed = old.close();
    release.open();
    await closed;

    const onNew = await (
      await connect((await startGateway({ graph }, options)).url)
    ).follow(onOld.id, { after_seq: 0 });

    await completes(onNew, run);
    expect([ran, onNew.lines]).toEqual([
      ["one", "two"],
      ["user: go", "answer: one", "answer: two"],
    ]);
  });

  test("the limits on bytes refuse a file, and never a text turn, on a thread of format 1", async () => {
    const limits = { thread_bytes: 1000, stored_bytes: 1000, queue_bytes: 1000, answer_bytes: 1000 };
    const options = redisOptions();
    const old = await startReleased(1, { graph: looking() }, options);
    const onOld = await (await connect(old.url)).create("graph");
    for (let turn = 0; turn < 3; turn++) await show(onOld, inline(photo(1_600_000, turn)));
    await old.close();
    const { url } = await startGateway({ graph: looking() }, { ...options, limits });
    const onNew = await (await connect(url)).follow(onOld.id);

    for (const text of ["one", "two"]) await completes(onNew, onNew.say(text));
    const response = await fetch(`${url}/langgraph/threads/${onNew.id}/runs/wait`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ assistant_id: "graph", input: { messages: ["three"] } }),
    });

    expect((await response.json()).messages.at(-2).content).toBe("three");
    expect(await onNew.refused("enqueue", saying(inline(file)))).toMatchObject({ code: "limit" });
  });

  test("a pod whose Redis user has the first release's ACL starts, warns of what it cannot do, and does the rest", async () => {
    const { url, stop: stopRedis } = await startRedis();
    onTestFinished(stopRedis);
    const [, rules] = /ACL SETUSER ([^`]+)/.exec(releasedFile(1, "docs/redis.md"));
    await clientOf(url).acl("SETUSER", ...rules.trim().split(/\s+/));
    const options = { redis: url.replace("//", "//threadwire:secret@") };
    const old = await startReleased(1, { graph: looking() }, options);
    const onOld = await (await connect(old.url)).create("graph");
    await onOld.turn("old");
    await old.close();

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
