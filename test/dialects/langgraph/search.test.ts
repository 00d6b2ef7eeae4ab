import { expect, test } from "vitest";
import { searchThreads } from "../../../src/dialects/langgraph/threads/search.ts";
import { echo } from "../../support/graphs.ts";
import { clientsOf } from "./resources/support.ts";

const graphs = { agent: echo().graph };
const idsOf = (threads) => threads.map(({ thread_id }) => thread_id).sort();

function byTeam({ user, value }) {
  if (value.metadata) value.metadata.team = user.team;
  return { team: user.team };
}

test.each([
  [["team"], ["ada's", "bob's"]],
  [[], ["ada's"]],
])("with listBy %j, a search whose Auth filter names a team gives %j", async (listBy, expected) => {
  const clients = await clientsOf(graphs, { threads: byTeam }, { listBy });
  for (const [index, name] of ["ada's", "bob's", "cy's"].entries())
    await clients[index].threads.create({ metadata: { name } });
  const found = await clients[0].threads.search();
  expect([found.map(({ metadata }) => metadata.name).sort(), await clients[0].threads.count()]).toEqual([
    expected,
    expected.length,
  ]);
});

test("a search extracts values by their paths, from fields that it does not select too", async () => {
  const [ada] = await clientsOf(graphs);
  await ada.threads.create({ threadId: "a", metadata: { tags: ["x", "y"] } });
  await ada.runs.wait("a", "agent", { input: { messages: [{ type: "human", content: "hi" }] } });
  const extract = {
    last: "values.messages[-1].content",
    tag: "metadata.tags[0]",
    beyond: "values.messages[2].content",
    inherited: "metadata.constructor",
  };
  expect(await ada.threads.search({ select: ["thread_id"], extract })).toEqual([
    { thread_id: "a", extracted: { last: "re: hi", tag: "x", beyond: null, inherited: null } },
  ]);
  await expect(ada.threads.search({ extract: { a: "owner" } })).rejects.toThrow("must be a path into");
  const many = Object.fromEntries(Array.from({ length: 11 }, (_, index) => [`a${index}`, "values"]));
  await expect(ada.threads.search({ extract: many })).rejects.toThrow("at most 10 paths");
});

test("a search by ids gives those that the caller may read", async () => {
  const [ada, bob] = await clientsOf(graphs);
  for (const threadId of ["a", "b", "c"]) await ada.threads.create({ threadId, metadata: { last: threadId === "c" } });
  await bob.threads.create({ threadId: "d" });
  const ids = ["a", "c", "c", "d", "none", "no spaces"];
  expect(idsOf(await ada.threads.search({ ids }))).toEqual(["a", "c"]);
  expect(idsOf(await ada.threads.search({ ids, metadata: { last: true } }))).toEqual(["c"]);
});

// Making so many real threads would take a minute.
test("of 20,000 threads, ids lists none, and the oldest are refused and not guessed", async () => {
  const listed = [];
  const channel = {
    keepAll() {},
    view: async (thread_id) => ({
      thread_id,
      graph: "",
      status: "idle",
      metadata: {},
      created_at: "",
      occurred_at: "",
    }),
    async command(_, { cursor = "0", limit }) {
      const threads = Array.from({ length: limit }, (_, n) => ({
        thread_id: `t${+cursor + n}`,
        status: "idle",
        metadata: {},
      }));
      listed.push(...threads);
      return { threads, cursor: listed.length < 20_000 ? `${+cursor + limit}` : undefined };
    },
  };
  const select = ["thread_id"];
  expect([await searchThreads(channel, { ids: ["t19999"], select }), listed]).toEqual([[{ thread_id: "t19999" }], []]);
  const oldest = searchThreads(channel, { sort_by: "created_at", sort_order: "asc", select });
  await expect(oldest).rejects.toMatchObject({ code: "limit", message: expect.stringContaining("More than 10000") });
});
