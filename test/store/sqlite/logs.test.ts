import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { nanoid } from "nanoid";
import { expect, onTestFinished, test, vi } from "vitest";
import { Database } from "../../../src/store/sqlite/database.ts";
import { SqliteStore } from "../../../src/store/sqlite/store.ts";
import { scratchFolder } from "../../support/programs.ts";

async function streaming(threads) {
  const { path, remove } = scratchFolder();
  const file = join(path, "threads.db");
  const store = await SqliteStore.open(file);
  onTestFinished(() => store.close().then(remove));
  const commit = async (thread, fields) => {
    const { revision } = await store.read(thread);
    const nothing = { events: [], documents: new Map(), hints: [] };
    return store.commit(thread, { id: nanoid(), revision, record: "r", ...nothing, ...fields });
  };
  const append = (thread, number, events, documents = new Map()) =>
    store.append(thread, { lease: "l", number, events, debug: [], notes: [], documents });
  for (const thread of threads)
    await commit(thread, { events: ["start"], lease: { token: "l", ms: 60_000, ifExpired: false } });

  /** The files as a process that was killed at this moment would leave them. */
  const killed = async (open) => {
    const copy = join(path, `${nanoid()}.db`);
    for (const end of ["", "-wal"]) copyFileSync(file + end, copy + end);
    const reopened = await open(copy);
    onTestFinished(() => reopened.close());
    return reopened;
  };
  return { store, file, commit, append, killed };
}

const logOf = async (store, thread) =>
  (await store.range(thread, "user", 0, 100)).entries.map(({ seq, event }) => `${seq} ${event}`);

test("tokens that were acknowledged a moment before a kill are there, once, for a pod and for a copy", async () => {
  const { append, commit, killed } = await streaming(["a", "b"]);
  await Promise.all([append("a", 1, ["one", '"二"']), append("b", 1, ["uno"])]);
  await commit("a", { events: ["queued"] });
  await append("a", 2, ["three"]);

  const pod = await killed((file) => SqliteStore.open(file));
  expect(await logOf(pod, "a")).toEqual(["1 start", "2 one", '3 "二"', "4 queued", "5 three"]);
  expect(await logOf(pod, "b")).toEqual(["1 start", "2 uno"]);
  const source = await killed((file) => SqliteStore.source(file));
  expect((await source.threads.read("a")).logs).toEqual((await pod.threads.read("a")).logs);
});

test("a transaction that fails leaves no token behind, and its append can be sent again", async () => {
  const { store, append } = await streaming(["a", "b"]);
  await append("a", 1, ["kept"]);
  const unstorable = new Map([["name", undefined]]);
  const outcomes = await Promise.allSettled([append("a", 2, ["undone"]), append("b", 1, ["bad"], unstorable)]);

  expect(outcomes.map(({ status }) => status)).toEqual(["rejected", "rejected"]);
  expect(await logOf(store, "a")).toEqual(["1 start", "2 kept"]);
  expect(await append("a", 2, ["again"])).toMatchObject({ seq: 3 });
});

test("a disk that fails reads as well as writes for a while costs no token that was acknowledged", async () => {
  const { store, append, killed } = await streaming(["a"]);
  await append("a", 1, ["kept"]);
  const fail = () => {
    throw Object.assign(new Error("disk I/O error"), { code: "SQLITE_IOERR_READ" });
  };
  const faults = ["run", "rows"].map((method) => vi.spyOn(Database.prototype, method).mockImplementation(fail));
  const mend = () => faults.forEach((fault) => fault.mockRestore());
  onTestFinished(mend);
  await expect(append("a", 2, ["refused"])).rejects.toThrow("The data file cannot be written.");
  mend();

  expect(await append("a", 2, ["again"])).toMatchObject({ seq: 3 });
  for (const each of [store, await killed((file) => SqliteStore.open(file))])
    expect(await logOf(each, "a")).toEqual(["1 start", "2 kept", "3 again"]);
});

test("erasing a thread takes its last tokens out of the file, and leaves those of others", async () => {
  const { store, file, append, commit, killed } = await streaming(["a", "b"]);
  await Promise.all([append("a", 1, ["a secret"]), append("b", 1, ["public"])]);
  await commit("a", { eraseFor: 60_000 });

  expect(await logOf(await killed((copy) => SqliteStore.open(copy)), "b")).toEqual(["1 start", "2 public"]);
  await store.close();
  expect(readFileSync(file).includes("a secret")).toBe(false);
});

test("through any mix of tokens, commits, failures, trims and erasures, a log reads as it was acknowledged", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => vi.useRealTimers());
  const names = ["a", "b", "c"];
  const { store, append, commit, killed } = await streaming(names);
  const logs = Object.fromEntries(names.map((name) => [name, { lines: ["1 start"], head: 1, appends: 0 }]));
  const act = async (name, what) => {
    const log = logs[name];
    const event = `${what} of ${name}`.padEnd(what === "long" ? 2000 : 0);
    if (what === "wait") return vi.setSystemTime(Date.now() + 600);
    if (what === "trim") {
      await store.putView(name, log.head, "view", { events: 2, ms: 86_400_000 });
      log.lines = log.lines.slice(-2);
      return;
    }
    if (what === "commit") await commit(name, { events: [event] });
    else if (what === "erase") {
      const lease = { token: "l", ms: 60_000, ifExpired: false };
      await commit(name, { events: [event], eraseFor: 86_400_000, lease });
      Object.assign(log, { lines: [], appends: 0 });
    } else {
      await append(name, log.appends + 1, [event], new Map(what === "fail" ? [["name", undefined]] : []));
      log.appends++;
    }
    log.lines.push(`${++log.head} ${event}`);
  };
  const agrees = async (each) => {
    for (const name of names) expect(await logOf(each, name)).toEqual(logs[name].lines);
  };
  // An erased thread is never trimmed, so each thread gets only one of the two.
  const acts = (rare) => fc.constantFrom(...Array(8).fill("token"), "long", "commit", "fail", "wait", rare);
  const turns = fc.sample(fc.tuple(acts("trim"), acts("trim"), acts("erase")), { seed: 1, numRuns: 300 });

  for (const [index, turn] of turns.entries()) {
    // The writes of one turn share a transaction, so one that fails takes the others with it.
    const outcomes = await Promise.allSettled(turn.map((what, place) => act(names[place], what)));
    expect(outcomes.some(({ status }) => status === "rejected")).toBe(turn.includes("fail"));
    await agrees(store);
    if (index % 30 === 0) await agrees(await killed((file) => SqliteStore.source(file)));
  }
  await agrees(await killed((file) => SqliteStore.open(file)));
});
