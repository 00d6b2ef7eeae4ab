import { nanoid } from "nanoid";
import { afterEach, beforeEach, expect, test } from "vitest";
import { PAGE_BYTES } from "../../src/store/store.ts";

const KEEP_ALL = { events: 1_000_000, ms: 86_400_000 };

/** What every store must do. `open` gives an empty one. */
export function storeContract(open) {
  let store;
  beforeEach(async () => {
    store = await open();
  });
  afterEach(() => store.close());

  const change = (revision, fields) => ({
    id: nanoid(),
    revision,
    record: `r${revision + 1}`,
    events: [],
    documents: new Map(),
    hints: [],
    ...fields,
  });
  const commit = async (fields, thread = "t") =>
    store.commit(thread, change((await store.read(thread)).revision, fields));
  const claim = (token, fields) => commit({ lease: { token, ms: 60_000, ifExpired: false, ...fields } });
  const append = (lease, number, fields) =>
    store.append("t", { lease, number, events: [], debug: [], notes: [], documents: new Map(), ...fields });
  const log = async (name = "user") =>
    (await store.range("t", name, 0, 1000)).entries.map(({ seq, event }) => `${seq} ${event}`);
  const numbered = (count) => Array.from({ length: count }, (_, index) => `e${index + 1}`);

  test("a thread that does not exist is empty", async () => {
    expect(await store.read("t")).toMatchObject({ revision: 0, record: null, leaseUntil: 0 });
    expect(await store.range("t", "user", 0, 10)).toEqual({ entries: [], head: 0 });
    expect(await store.getView("t")).toBeNull();
    expect(await store.documents("t", ["a"])).toEqual([null]);
  });

  test("a commit stores its record, events and documents", async () => {
    const end = await commit({
      events: ["a", "b"],
      documents: new Map([
        ["x", "1"],
        ["y", "2"],
      ]),
    });
    await commit({ documents: new Map([["x", null]]) });

    expect(await store.read("t")).toMatchObject({ revision: 2, record: "r2" });
    expect((await store.range("t", "user", 2, 5)).entries).toEqual([{ seq: 2, at: end.at, event: "b" }]);
    expect(await store.documents("t", ["x", "y"])).toEqual([null, "2"]);
    expect(await store.documentNames("t", "y")).toEqual(["y"]);
  });

  test("of two commits at one revision, one changes nothing", async () => {
    const both = ["a", "b"].map((name) =>
      store.commit("t", change(0, { events: [name], documents: new Map([[name, "1"]]) })),
    );

    expect(await Promise.all(both)).toMatchObject([{ seq: 1 }, "conflict"]);
    expect(await log()).toEqual(["1 a"]);
    expect(await store.documents("t", ["b"])).toEqual([null]);
  });

  test("a commit that is sent again, even after later ones, happens once", async () => {
    const first = change(0, { events: ["a"] });
    await store.commit("t", first);
    await commit({ events: ["b"] });

    expect(await store.commit("t", first)).toBe("repeated");
    expect(await log()).toEqual(["1 a", "2 b"]);
  });

  test("text comes back as it was stored", async () => {
    const text = JSON.stringify({ text: "\0 \ud83d 😀 é \u2028 \r\n %d '\"", list: [], big: 1e21 });
    await commit({ record: text, events: [text], documents: new Map([["{a} *", text]]) });

    expect((await store.read("t")).record).toBe(text);
    expect(await log()).toEqual([`1 ${text}`]);
    expect(await store.documents("t", ["{a} *"])).toEqual([text]);
  });

  test("a commit that builds on an append which the store lacks is refused, and changes nothing", async () => {
    await claim("a");
    await append("a", 1, { events: ["one"] });

    expect(await commit({ appended: 2, events: ["end"], lease: "drop" })).toBe("refused");
    expect(await store.read("t")).toMatchObject({ revision: 1 });
    expect(await commit({ appended: 1, events: ["end"], lease: "drop" })).toMatchObject({ seq: 2 });
  });

  test("a commit conflicts with another record of the revision that it read", async () => {
    await commit({ record: "名 🙂" });

    expect(await commit({ previous: "lost in a failover" })).toBe("conflict");
    expect(await commit({ previous: "名 🙂" })).toMatchObject({ seq: 0 });
  });

  test("appends are numbered: a resend adds nothing and a hole is refused", async () => {
    await claim("a");
    const first = { events: ["x"], debug: ["d"], notes: ["n1", "n2"], documents: new Map([["doc", "1"]]) };

    expect(await append("a", 1, first)).toMatchObject({ seq: 1 });
    expect(await append("a", 1, first)).toBe("repeated");
    expect(await append("a", 3, { events: ["z"] })).toBe("refused");
    expect(await append("a", 2, { events: ["y"] })).toMatchObject({ seq: 2 });
    expect([await log(), await log("debug"), await store.notes("t")]).toEqual([["1 x", "2 y"], ["1 d"], ["n1", "n2"]]);
    expect(await store.documents("t", ["doc"])).toEqual(["1"]);
    expect((await store.read("t")).revision).toBe(1);
  });

  test("whoever has lost the lease can write and renew nothing", async () => {
    await claim("a");
    await claim("b");

    expect(await append("a", 1, { events: ["x"], notes: ["n"], documents: new Map([["doc", "1"]]) })).toBe("refused");
    expect(await store.renew("t", "a", 1000)).toBe(false);
    await commit({ lease: "drop" });
    expect(await append("b", 1, { events: ["x"] })).toBe("refused");
    expect([await log(), await store.notes("t"), await store.documents("t", ["doc"])]).toEqual([[], [], [null]]);
    expect((await store.read("t")).leaseUntil).toBe(0);
  });

  test("a takeover needs the lease to have run out", async () => {
    await claim("a", { ms: 1 });
    expect(await store.renew("t", "a", 60_000)).toBe(true);
    expect(await claim("b", { ifExpired: true })).toBe("conflict");

    await store.renew("t", "a", 1);
    await expect.poll(() => claim("b", { ifExpired: true })).not.toBe("conflict");
    expect(await store.renew("t", "b", 1000)).toBe(true);
  });

  test("notes outlive a lease until a commit clears them", async () => {
    await claim("a");
    await append("a", 1, { notes: ["n"] });
    await commit({ lease: "drop" });
    expect(await store.notes("t")).toEqual(["n"]);
    await commit({ clearNotes: true });
    expect(await store.notes("t")).toEqual([]);
  });

  test("a watch hears each batch with its predecessor's time, until it stops", async () => {
    const [heard, others] = [[], []];
    const stop = await store.watch("t", "user", (batch) => heard.push(batch));
    await store.watch("t", "user", (batch) => others.push(batch));
    const first = await commit({ events: ["a", "b"], lease: { token: "a", ms: 60_000, ifExpired: false } });
    const second = await append("a", 1, { events: ["c"], debug: ["d"] });
    await expect.poll(() => heard.length).toBe(2);
    stop();
    await commit({ events: ["e"] });
    await expect.poll(() => others.length).toBe(3);

    expect(heard).toEqual([
      {
        previousAt: 0,
        entries: [
          { seq: 1, at: first.at, event: "a" },
          { seq: 2, at: first.at, event: "b" },
        ],
      },
      { previousAt: first.at, entries: [{ seq: 3, at: second.at, event: "c" }] },
    ]);
  });

  test("a page is bounded in entries and bytes, and always gets past its first entry", async () => {
    const large = "x".repeat(PAGE_BYTES + 1);
    await commit({ events: [large, large, "c", "d", "e"] });
    const seqs = async (from, limit) => (await store.range("t", "user", from, limit)).entries.map(({ seq }) => seq);

    expect([await seqs(1, 10), await seqs(3, 2), await seqs(6, 10), await seqs(0, 0)]).toEqual([
      [1, 2],
      [3, 4],
      [],
      [],
    ]);
    expect((await store.range("t", "user", 0, 0)).head).toBe(5);
  });

  test("the view never goes back, nor ahead of the log", async () => {
    await commit({ events: numbered(5) });
    for (const seq of [4, 2, 6]) await store.putView("t", seq, `v${seq}`, KEEP_ALL);

    expect(await store.getView("t")).toBe("v4");
  });

  test("the log is trimmed by length, never past the view", async () => {
    await claim("a");
    await append("a", 1, { events: numbered(10), debug: numbered(10) });
    await store.putView("t", 7, "v", { ...KEEP_ALL, events: 2 });
    expect([await log(), await log("debug")]).toEqual([
      ["7 e7", "8 e8", "9 e9", "10 e10"],
      ["9 e9", "10 e10"],
    ]);
    await store.putView("t", 10, "v", { ...KEEP_ALL, events: 2 });
    expect(await log()).toEqual(["9 e9", "10 e10"]);
  });

  test("the log is trimmed by age, down to its last event", async () => {
    await commit({ events: numbered(9) });

    await expect.poll(() => store.putView("t", 9, "v", { ...KEEP_ALL, ms: 1 }).then(() => log())).toEqual(["9 e9"]);
    expect(await commit({ events: ["next"] })).toMatchObject({ seq: 10 });
  });

  test("erasing leaves only what that commit writes, and then nothing", async () => {
    await claim("a");
    await append("a", 1, { events: ["x"], debug: ["d"], notes: ["n"], documents: new Map([["doc", "1"]]) });
    await store.putView("t", 1, "v", KEEP_ALL);
    await commit({ record: "gone", events: ["deleted"], eraseFor: 60_000 });
    await store.putView("t", 2, "late", KEEP_ALL);

    expect(await append("a", 2, { events: ["late"] })).toBe("refused");
    expect([await log(), await log("debug"), await store.notes("t"), await store.documentNames("t", "")]).toEqual([
      ["2 deleted"],
      [],
      [],
      [],
    ]);
    expect([await store.getView("t"), (await store.read("t")).record]).toEqual([null, "gone"]);

    // Another thread, as so short a tombstone can be gone from a working set before it replaces the copy of this one.
    await commit({ record: "gone", events: ["deleted"], eraseFor: 1 }, "u");
    await expect.poll(async () => (await store.read("u")).record).toBeNull();
    await expect.poll(() => commit({ events: ["anew"] }, "u")).toMatchObject({ seq: 1 });
  });

  test("hints come due oldest first, and one that is taken is held", async () => {
    const { now } = await store.read("t");
    const hint = (name, at) => ({ index: "runs", name, at });
    await commit({
      hints: [
        hint("b", 2),
        hint("a", 1),
        hint("c", 3),
        hint("later", now + 600_000),
        { index: "chores", name: "z", at: 1 },
      ],
    });
    await commit({ hints: [hint("a", now + 600_000)] });

    expect(await store.takeDue("runs", 2, 600_000)).toEqual(["a", "b"]);
    await store.dropHint(hint("c"));
    await store.moveHint(hint("c"), 1);
    await store.moveHint(hint("later"), 1);
    expect(await store.takeDue("runs", 10, 600_000)).toEqual(["later"]);
    expect(await store.takeDue("chores", 10, 600_000)).toEqual(["z"]);
  });

  test("a directory pages latest first, through ties", async () => {
    for (const [thread, at] of Object.entries({ a: 5, b: 7, c: 7, d: 7, e: 9 }))
      await commit({ listed: { directory: "me", at } }, thread);
    await commit({ listed: { directory: "me", at: 1 } }, "e");
    await commit({ listed: { directory: "you", at: 8 } }, "f");
    await store.unlist("me", "a", 5);
    await store.unlist("you", "f", 9);

    const first = await store.listings("me", undefined, 2);
    const rest = await store.listings("me", first[1], 10);
    expect([...first, ...rest].map(({ thread, at }) => thread + at)).toEqual(["e9", "d7", "c7", "b7", "a5"]);
    expect(await store.listings("you", undefined, 10)).toEqual([]);
  });

  test("listing a thread gives the directory's size", async () => {
    expect([
      await store.enlist("me", "a", 5),
      await store.enlist("me", "b", 6),
      await store.enlist("me", "a", 4),
    ]).toEqual([1, 2, 2]);
    expect(await store.listings("me", undefined, 10)).toEqual([
      { thread: "b", at: 6 },
      { thread: "a", at: 5 },
    ]);
  });

  test("only hints that are due are counted", async () => {
    const { now } = await store.read("t");
    await commit({ hints: [1, now, now + 600_000].map((at) => ({ index: "runs", name: `h${at}`, at })) });

    expect([await store.countDue("runs"), await store.countDue("chores")]).toEqual([2, 0]);
  });

  test("an announcement reaches those who listen to its topic, until they stop", async () => {
    const heard = [];
    const topic = `list:a {b} "c" 名${"x".repeat(300)}`;
    const stop = await store.listen(topic, (message) => heard.push(message));
    await store.announce(`${topic}y`, "another's");
    await store.announce(topic, "first");
    await expect.poll(() => heard).toEqual(["first"]);

    await store.listen(topic, (message) => heard.push(`again ${message}`));
    stop();
    await store.announce(topic, "second");
    await expect.poll(() => heard).toEqual(["first", "again second"]);
  });

  test("every directory that lists a thread is named, and a store with room is not full", async () => {
    const names = numbered(150).map((name) => `open:${name} [*] 名%`);
    await Promise.all([...names, "emptied"].map((name) => store.enlist(name, "t", 1)));
    await store.unlist("emptied", "t", 2);

    const found = new Set();
    for await (const page of store.directories()) for (const name of page) found.add(name);

    expect(found).toEqual(new Set(names));
    expect(await store.isFull()).toBe(false);
  });

  test("a signal reaches the store's listeners", async () => {
    const heard = [];
    store.onSignal((signal) => heard.push(signal));
    await store.signal("due");

    await expect.poll(() => heard).toEqual(["due"]);
  });
}
