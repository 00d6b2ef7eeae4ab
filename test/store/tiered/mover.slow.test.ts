import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { PostgresStore } from "../../../src/store/postgres/store.ts";
import { RedisStore } from "../../../src/redis/store.ts";
import { SqliteStore } from "../../../src/store/sqlite/store.ts";
import { PIECE_BYTES } from "../../../src/store/whole.ts";
import { Mover } from "../../../src/store/tiered/mover.ts";
import { commitOf } from "../postgres/pods.ts";
import { keptLog, ownPostgres } from "../postgres/servers.ts";
import { storeContract } from "../contract.ts";
import { hasPostgres } from "../../support/servers/postgres.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { OPAQUE, openTieredStore, tieredOptions } from "../../support/stores.ts";
import { NEVER, tiers } from "./tiers.ts";

const lease = { token: "l", ms: 600_000, ifExpired: false };
const appendOf = (number, fields) => ({
  lease: "l",
  number,
  events: [],
  debug: [],
  notes: [],
  documents: new Map(),
  ...fields,
});

describe.skipIf(!hasPostgres || !hasRedis)("moving a thread", () => {
  const server = ownPostgres();

  describe("the store contract", () => storeContract(() => openTieredStore(tieredOptions(server.url))));

  /** Bare stores, and a mover that does only what the test tells it to. */
  async function parts() {
    const stores = await tiers(server, NEVER);
    const { redis: url, redisPrefix: prefix, postgres: postgresUrl, postgresSchema: schema } = stores.options;
    const log = keptLog();
    const redis = await RedisStore.open({ url, prefix, use: "working set" }, log);
    const postgres = await PostgresStore.open({ url: postgresUrl, schema, use: "record" }, log);
    onTestFinished(() => Promise.all([redis.close(), postgres.close()]));
    const mover = new Mover({ redis, postgres, interpreter: OPAQUE, ...NEVER, log, moved() {} });
    const commit = async (fields, thread = "t") =>
      redis.commit(thread, commitOf((await redis.read(thread)).revision, fields));
    const agree = async () => expect(await postgres.threads.read("t")).toMatchObject(await redis.threads.read("t"));
    return { stores, redis, postgres, mover, commit, agree };
  }

  test("whatever is written, copied, offloaded and restored, Postgres ends with what one store would hold", async () => {
    const { redis, postgres, mover } = await parts();
    const documents = fc.array(fc.tuple(fc.constantFrom("a", "b", "c"), fc.constantFrom("1", "2", null)), {
      maxLength: 2,
    });
    const lines = fc.array(fc.constantFrom("x", 'y "é" \\'), { maxLength: 3 });
    const step = fc.record({
      does: fc.oneof(
        fc.constantFrom("append", "append", "copy"),
        fc.constantFrom("commit", "commit", "view", "copy twice at once", "offload"),
      ),
      documents: documents.map((pairs) => new Map(pairs)),
      events: lines,
      debug: lines,
      notes: lines,
      clearNotes: fc.boolean(),
    });
    const timeless = ({ logs, commit: _, deferred: __, ...rest }) => ({
      ...rest,
      logs: Object.values(logs).map((entries) => entries.map(({ seq, event }) => [seq, event])),
    });
    const model = await SqliteStore.open(":memory:");
    onTestFinished(() => model.close());

    const property = fc.asyncProperty(fc.array(step, { minLength: 5, maxLength: 25 }), async (steps) => {
      const thread = crypto.randomUUID();
      const both = (call) => Promise.all([call(model), call(redis)]);
      let [revision, number] = [0, undefined];
      for (const { does, ...fields } of [{ does: "commit", events: ["first"] }, ...steps]) {
        if (does === "commit" || (does === "append" && number === undefined)) {
          await mover.restore(thread, false);
          const commit = commitOf(revision++, { ...fields, lease });
          await both((store) => store.commit(thread, commit));
          number = 0;
        } else if (does === "append") {
          const append = appendOf(++number, fields);
          await both((store) => store.append(thread, append));
        } else if (does === "view") {
          const { head } = await model.range(thread, "user", 0, 0);
          for (const store of [model, (await redis.read(thread)).revision ? redis : postgres])
            await store.putView(thread, head, `v${head}`, { events: 2, ms: 600_000 });
        } else {
          await Promise.all([mover.copy(thread), does === "copy twice at once" && mover.copy(thread)]);
          expect(timeless(await postgres.threads.read(thread))).toEqual(timeless(await model.threads.read(thread)));
          if (does === "offload" && (await redis.threads.drop(thread, (await postgres.threads.mark(thread)).commit))) {
            number = undefined;
            await expect.poll(() => mover.restore(thread, false)).toBe(true);
          }
        }
      }
      await mover.restore(thread, false);
      const last = commitOf(revision, {});
      await both((store) => store.commit(thread, last));
      await mover.copy(thread);

      expect(timeless(await postgres.threads.read(thread))).toEqual(timeless(await model.threads.read(thread)));
    });
    await fc.assert(property, { seed: 14, numRuns: 120 });
  });

  test("a copy carries only what is new", async () => {
    const { redis, postgres, mover, commit } = await parts();
    await commit({ events: ["a"], documents: new Map([["old", "1"]]), lease });
    await mover.copy("t");
    await redis.append("t", appendOf(1, { events: ["b"], documents: new Map([["appended", "2"]]) }));
    await commit({ documents: new Map([["committed", "3"]]) });

    const { changes } = await redis.threads.compare("t", await postgres.threads.mark("t"), []);

    expect([changes.logs.user.map(({ event }) => event), [...changes.documents.keys()]]).toEqual([
      ["b"],
      ["appended", "committed"],
    ]);
  });

  test("each copy in a long run carries only what was appended since the last", async () => {
    const { redis, postgres, mover, commit, agree } = await parts();
    await commit({ events: ["a"], lease });
    await mover.copy("t");
    for (let number = 1; number <= 5; number++) {
      const append = appendOf(number, { notes: [`tool ${number}`], documents: new Map([[`step ${number}`, "x"]]) });
      await redis.append("t", append);
      const { changes } = await redis.threads.compare("t", await postgres.threads.mark("t"), []);
      // The first append's document comes before the thread has counted its notes.
      const documents = [...changes.documents.keys()].filter((name) => name !== "step 1");
      expect([changes.notes, documents]).toEqual([append.notes, number > 1 ? [`step ${number}`] : []]);
      expect(await mover.makeDurable("t", append)).toBe(true);
      await agree();
    }
  });

  describe("that is large", () => {
    const chunks = (from, count) =>
      Array.from({ length: count }, (_, index) => [`#${from + index}`, `${from + index}é`.padEnd(20_000, "x")]);
    const bytesOf = (bodies) => [...bodies].join("").length;

    /** Calls `between` after each read of documents, and gives the sizes of those reads. */
    function piecesFrom(store, between?) {
      const sizes = [];
      const read = store.documents.bind(store);
      store.documents = async (...call) => {
        const bodies = await read(...call);
        sizes.push(bytesOf(bodies));
        await between?.(sizes.length);
        return bodies;
      };
      return sizes;
    }

    test("goes in pieces each way, whole or continued, and leaves nothing beside it", async () => {
      const { stores, redis, postgres, mover, commit, agree } = await parts();
      const [copied, restored] = [piecesFrom(redis), piecesFrom(postgres)];
      for (const from of [0, 200]) {
        await commit({ events: ["a"], documents: new Map([...chunks(from, 200), ["changing", String(from)]]) });
        const { changes } = await redis.threads.compare("t", await postgres.threads.mark("t"), ["#"]);
        expect(bytesOf(changes.documents.values())).toBeLessThan(1.1 * PIECE_BYTES);
        expect(changes.documents.get("changing")).toBe(String(from));
        await mover.copy("t");
        await agree();
      }
      const whole = await redis.threads.read("t");

      await mover.offload("t");
      await expect.poll(() => mover.restore("t", false)).toBe(true);

      expect(await redis.threads.read("t")).toEqual(whole);
      expect(Math.min(copied.length, restored.length)).toBeGreaterThanOrEqual(6);
      expect(Math.max(...copied, ...restored)).toBeLessThan(1.1 * PIECE_BYTES);
      expect(await stores.lastingKeys()).toContain("{t}:documents");
      expect((await stores.snapshot()).filter(([key]) => key.includes("staged"))).toEqual([]);
    });

    test("leaves nothing in Postgres if it is deleted in the middle of its copy", async () => {
      const { stores, redis, mover, commit } = await parts();
      await commit({ events: ["a"], documents: new Map(chunks(0, 300)) });
      piecesFrom(redis, async (count) => {
        if (count !== 2) return;
        await commit({ record: "gone", eraseFor: 600_000 });
        await mover.copy("t");
      });

      await mover.copy("t");

      expect(await stores.rows("SELECT name FROM documents")).toEqual([]);
      expect(await stores.copyOf({ id: "t" })).toEqual({ revision: 2, record: "gone" });
    });

    test("does not come back in part if Redis loses the first pieces", async () => {
      const { stores, redis, postgres, mover, commit } = await parts();
      await commit({ events: ["a"], documents: new Map(chunks(0, 300)) });
      await mover.copy("t");
      await mover.offload("t");
      piecesFrom(postgres, async (count) => {
        if (count !== 2) return;
        await stores.loseRedis();
        await expect.poll(() => redis.read("t")).toBeTruthy();
      });

      expect(await mover.restore("t", false)).toBe(false);
      expect(await mover.restore("t", false)).toBe(true);
      expect((await redis.threads.read("t")).documents.size).toBe(300);
    });
  });

  test("a thread that changes after it was compared is not dropped", async () => {
    const { redis, mover, commit } = await parts();
    await commit({ events: ["a"] });
    await mover.copy("t");
    const compared = await redis.threads.compare("t", undefined);
    await commit({ events: ["b"] });

    expect(await redis.threads.drop("t", compared.commit)).toBe(false);
  });

  test("a slow pod neither restores an old copy nor takes the id of a thread that came and went meanwhile", async () => {
    const { redis, postgres, mover, commit } = await parts();
    await commit({ events: ["a"] });
    await mover.copy("t");
    await mover.offload("t");
    const [{ now }, old] = [await redis.read("t"), await postgres.threads.read("t")];

    await expect.poll(() => mover.restore("t", false)).toBe(true);
    await commit({ events: ["b"] });
    await mover.copy("t");
    await mover.offload("t");

    expect(await redis.threads.restore("t", old, { hints: [] }, { missingAt: now })).toBe(false);
    expect(await redis.commit("t", commitOf(0, { events: ["anew"] }))).toBe("conflict");
  });

  test("a thread whose last appends were copied, then lost, and then written anew, replaces them", async () => {
    const { stores, redis, mover, commit, agree } = await parts();
    await commit({ events: ["a"], lease });
    await mover.copy("t");
    const old = await stores.snapshot();
    await redis.append("t", appendOf(1, { events: ["lost", "too"] }));
    await mover.copy("t");

    await stores.becomes(old);
    await redis.append("t", appendOf(1, { events: ["b", "c", "d"] }));
    await mover.copy("t");

    await agree();
    expect((await redis.range("t", "user", 2, 1)).entries[0].event).toBe("b");
  });

  test("a Postgres that lost its last copies gets them again", async () => {
    const { stores, mover, commit, agree } = await parts();
    const tables = ["threads", "events", "documents"];
    await commit({ events: ["a"], documents: new Map([["a", "1"]]) });
    await mover.copy("t");
    for (const table of tables) await stores.rows(`CREATE TABLE old_${table} AS TABLE ${table}`);
    for (const name of ["b", "c"]) {
      await commit({ events: [name], documents: new Map([[name, "1"]]) });
      await mover.copy("t");
    }

    for (const table of tables)
      await stores.rows(`TRUNCATE ${table}`).then(() => stores.rows(`INSERT INTO ${table} TABLE old_${table}`));
    await mover.copy("t");

    await agree();
  });

  test("where Postgres has the thread from elsewhere, the one that was written last stays", async () => {
    const { redis, postgres, mover, commit } = await parts();
    const later = ({ at }) => expect.poll(() => Date.now()).toBeGreaterThan(at + 1);
    await later(await postgres.commit("t", commitOf(0, { events: ["old"] })));
    await commit({ events: ["new"] });
    await later(await commit({ events: ["old"] }, "u"));
    await postgres.commit("u", commitOf(0, { events: ["new"] }));

    await Promise.all([mover.copy("t"), mover.copy("u")]);

    for (const thread of ["t", "u"])
      expect((await postgres.threads.read(thread)).logs.user).toMatchObject([{ event: "new" }]);
    expect((await redis.read("u")).revision).toBe(0);
  });
});
