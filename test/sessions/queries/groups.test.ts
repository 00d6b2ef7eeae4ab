import { Auth } from "@langchain/langgraph-sdk/auth";
import { expect, onTestFinished, test, vi } from "vitest";
import { SqliteStore } from "../../../src/store/sqlite/store.ts";
import { connect } from "../../support/client.ts";
import { lasting } from "../../support/controls.ts";
import { echo } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";
import { connectAs, withAuth } from "../../support/tokens.ts";

const graphs = { chat: echo().graph };
const ACME = { group: { org: "acme" } };

/** Members read their organisation's threads, unless those are private. An admin reads all. */
const teams = {
  ...withAuth,
  listBy: ["org"],
  authorizeMetadata: ({ user, metadata }) => metadata.org === undefined || metadata.org === user.org,
  authorize({ user, action, thread: { metadata } }) {
    const member = metadata.org !== undefined && metadata.org === user.org && !metadata.private;
    return action === "read" && (member || user.identity === "admin") ? true : undefined;
  },
};

const create = (client, thread_id, metadata) => client.send({ type: "create", graph: "chat", thread_id, metadata });
const idsIn = async (client, params) =>
  (await client.send({ type: "list", ...params })).threads.map(({ thread_id }) => thread_id).sort();
const framesOf = (client) => client.frames.filter(({ type }) => /listed|relist/.test(type));

onBothStores("lists beyond one's own", ({ options }) => {
  async function people() {
    const given = { ...options(), ...teams };
    const { url } = await startGateway(graphs, given);
    const other = given.data ? url : (await startGateway(graphs, given)).url;
    const [ann, bob, eve, admin] = await Promise.all([
      connectAs(url, "ann", { org: "acme" }),
      connectAs(other, "bob", { org: "acme" }),
      connectAs(other, "eve", { org: "rival" }),
      connectAs(other, "admin"),
    ]);
    return { ann, bob, eve, admin, url };
  }

  test("a group's and an owner's list have exactly the threads that the caller may read", async () => {
    const { ann, bob, eve, admin } = await people();
    await create(ann, "shared", { org: "acme" });
    await create(ann, "private", { org: "acme", private: true });
    await create(ann, "loose", {});
    await create(bob, "bobs", { org: "acme" });
    await create(eve, "eves", { org: "rival" });

    expect(await idsIn(bob, ACME)).toEqual(["bobs", "shared"]);
    expect(await idsIn(ann, ACME)).toEqual(["bobs", "private", "shared"]);
    expect(await eve.send({ type: "list", ...ACME })).toEqual({ threads: [] });
    expect(await idsIn(bob, {})).toEqual(["bobs"]);
    expect(await idsIn(bob, { owner: "ann" })).toEqual(["shared"]);
    expect(await idsIn(admin, { owner: "ann" })).toEqual(["loose", "private", "shared"]);
    expect((await bob.send({ type: "list", owner: "ann" })).threads[0].owner).toBe("ann");

    await ann.send({ type: "update", thread_id: "shared", archived: true });
    await ann.send({ type: "update", thread_id: "loose", metadata: { org: "acme" } });
    await bob.send({ type: "update", thread_id: "bobs", metadata: {} });
    expect([await idsIn(bob, ACME), await idsIn(bob, { ...ACME, archived: true })]).toEqual([["loose"], ["shared"]]);
  });

  test("pages work on any pod, and their cursors give nothing away", async () => {
    const { ann, bob, eve, url } = await people();
    await create(ann, "secret-oldest", { org: "acme", private: true });
    for (const id of ["a", "secret-between", "b", "c"]) await create(ann, id, { org: "acme", private: id.length > 1 });

    const first = await bob.send({ type: "list", ...ACME, limit: 2 });
    const elsewhere = await connectAs(url, "bob", { org: "acme" });
    const second = await elsewhere.send({ type: "list", ...ACME, limit: 1, cursor: first.cursor });

    expect([...first.threads, ...second.threads].map(({ thread_id }) => thread_id).sort()).toEqual(["a", "b", "c"]);
    expect(second.cursor).toBeUndefined();
    expect(first.cursor + Buffer.from(first.cursor, "base64url").toString("latin1")).not.toContain("secret");
    expect((await eve.refused({ type: "list", cursor: first.cursor })).details).toEqual({ field: "cursor" });
  });

  test("a live list tells of a thread, and of its going, only those who could read it", async () => {
    const { ann, bob, eve } = await people();
    for (const client of [bob, eve]) await client.send({ type: "subscribe_list", ...ACME });
    await eve.send({ type: "subscribe_list" });
    await create(ann, "secret", { org: "acme", private: true });
    await ann.send({ type: "delete", thread_id: "secret" });

    const leaving = {
      deleted: { type: "delete" },
      hidden: { type: "update", metadata: { org: "acme", private: true } },
      moved: { type: "update", metadata: {} },
    };
    for (const [thread_id, command] of Object.entries(leaving)) {
      await create(ann, thread_id, { org: "acme" });
      const listed = await bob.frame(({ thread }) => thread?.thread_id === thread_id);
      expect(listed).toMatchObject({ type: "listed", scope: ACME, thread: { owner: "ann" } });
      await ann.send({ ...command, thread_id });
      expect(await bob.frame((frame) => frame.thread_id === thread_id)).toEqual({
        type: "unlisted",
        thread_id,
        scope: ACME,
      });
    }
    await create(eve, "eves", {});
    await eve.frame(({ type }) => type === "listed");

    expect(JSON.stringify(framesOf(bob))).not.toContain("secret");
    expect(framesOf(eve)).toEqual([{ type: "listed", thread: expect.objectContaining({ thread_id: "eves" }) }]);
  });

  test("threads that were made before listBy was set are entered by a scan", async () => {
    const given = { ...lasting(options()), ...teams };
    const before = await startGateway(graphs, { ...given, listBy: [] });
    const ann = await connectAs(before.url, "ann", { org: "acme" });
    const ids = Array.from({ length: 40 }, (_, index) => `t${index + 10}`);
    await Promise.all(ids.map((id) => create(ann, id, { org: "acme" })));
    const { threads } = await ann.send({ type: "list" });
    await before.close();

    const bob = await connectAs((await startGateway(graphs, given)).url, "bob", { org: "acme" });
    await expect.poll(async () => (await bob.send({ type: "list", ...ACME })).threads).toEqual(threads);
  });
});

test("a page of a group reads as many rows and records with ten times as many threads in other groups", async () => {
  const client = await connect((await startGateway(graphs, { data: ":memory:", listBy: ["org"] })).url);
  const fill = (count, org) =>
    Promise.all(Array.from({ length: count }, () => client.send({ type: "create", graph: "chat", metadata: { org } })));
  const [read, listings] = ["read", "listings"].map((method) => vi.spyOn(SqliteStore.prototype, method));
  onTestFinished(() => [read, listings].forEach((spy) => spy.mockRestore()));
  const cost = async () => {
    for (const spy of [read, listings]) spy.mockClear();
    const { threads } = await client.send({ type: "list", ...ACME, limit: 10 });
    const records = read.mock.calls.filter(([id]) => !id.includes("/")).length;
    return { threads: threads.length, records, rows: (await listings.mock.results[0].value).length };
  };
  await fill(20, "acme");

  for (const more of [40, 360]) {
    await fill(more, "rival");
    // The scan at the pod's start may still be reading.
    await expect.poll(cost).toEqual({ threads: 10, records: 11, rows: 11 });
  }
});

test("a group that is not one is refused by name", async () => {
  const client = await connect((await startGateway(graphs, { listBy: ["org", "team"] })).url);
  for (const [params, field] of [
    [{ group: {} }, "group"],
    [{ group: { topic: "a" } }, "group"],
    [{ group: { org: "a", team: "b" } }, "group"],
    [{ group: { org: ["a"] } }, "group.org"],
    [{ ...ACME, owner: "ann" }, "owner"],
  ])
    for (const type of ["list", "subscribe_list"])
      expect(await client.refused({ type, ...params })).toMatchObject({ code: "bad_request", details: { field } });
});

test("an Auth object's search filter narrows a group's list, and its read handler has the last word", async () => {
  const langgraphAuth = new Auth()
    .authenticate((request) => request.headers.get("x-user"))
    .on("threads:create", () => ({ org: "acme" }))
    .on("threads:search", () => ({ topic: "billing" }))
    .on("threads:read", () => ({ shared: true }));
  const { url } = await startGateway(graphs, { langgraphAuth, listBy: ["org"] });
  const [ann, bob] = await Promise.all(["ann", "bob"].map((user) => connect(url, { headers: { "x-user": user } })));
  await create(ann, "both", { org: "acme", topic: "billing", shared: true });
  await create(ann, "unshared", { org: "acme", topic: "billing" });
  await create(ann, "other-topic", { org: "acme", shared: true });

  expect(await idsIn(bob, ACME)).toEqual(["both"]);
});
