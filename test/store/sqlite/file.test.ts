import { chmodSync, fstatSync, readdirSync, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { SqliteStore } from "../../../src/store/sqlite/store.ts";
import { sqliteFile } from "../../pods/project.ts";
import { gate } from "../../support/graphs.ts";
import { commitOf } from "../postgres/pods.ts";

const modeOf = (path) => (statSync(path).mode & 0o777).toString(8);

async function storeIn(file) {
  const store = await SqliteStore.open(file);
  onTestFinished(() => store.close());
  return store;
}

/** Stands for a slow disk: each sync of the file is recorded, and ends when the test lets it. */
async function heldSyncs(file) {
  const handle = await open(import.meta.filename);
  const prototype = Object.getPrototypeOf(handle);
  await handle.close();
  const { datasync } = prototype;
  const syncs = [];
  prototype.datasync = async function () {
    const held = gate();
    if (fstatSync(this.fd).ino === statSync(file).ino) syncs.push(held);
    await held.opened;
    return datasync.call(this);
  };
  onTestFinished(() => void Object.assign(prototype, { datasync }));
  return syncs;
}

test("a commit, a durable append and an item of memory wait for a sync that began after them, and share it", async () => {
  const { data } = sqliteFile();
  const store = await storeIn(data);
  await store.commit("run", commitOf(0, { lease: { token: "l", ms: 60_000, ifExpired: false } }));
  const syncs = await heldSyncs(`${data}-wal`);
  const done = [];

  const first = store.commit("first", commitOf(0));
  await expect.poll(() => syncs.length).toBe(1);
  const item = {
    namespace: "a:",
    key: "k",
    created: 1,
    updatedAt: 1,
    value: "1",
    vectors: "",
    ttlMs: null,
    expiresAt: null,
  };
  const later = [store.commit("a", commitOf(0)), store.commit("b", commitOf(0)), store.memory.put(item)];
  const append = { lease: "l", number: 1, events: ["token"], debug: [], notes: ["start"], documents: new Map() };
  expect(await store.append("run", append)).toMatchObject({ seq: 1 });
  later.push(store.makeDurable("run", append));
  for (const write of later) void write.then(() => done.push(write));

  syncs[0].open();
  await first;
  await expect.poll(() => syncs.length).toBe(2);
  expect(done).toEqual([]);
  syncs[1].open();
  await Promise.all(later);
  expect(syncs).toHaveLength(2);
});

test("only its user can read the file, its log and a new folder, also where an earlier release made the file", async () => {
  const file = join(dirname(sqliteFile().data), ".threadwire/threads.db");
  const folder = dirname(file);
  const modes = () => readdirSync(folder).map((name) => modeOf(join(folder, name)));
  const first = await storeIn(file);
  expect([modeOf(folder), ...new Set(modes())]).toEqual(["700", "600"]);
  await first.close();

  chmodSync(file, 0o644);
  await storeIn(file);

  expect([...new Set(modes())]).toEqual(["600"]);
});
