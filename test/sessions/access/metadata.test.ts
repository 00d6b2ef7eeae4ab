import { Auth } from "@langchain/langgraph-sdk/auth";
import { expect, test } from "vitest";
import { clientOf } from "../../dialects/langgraph/gateway.ts";
import { connect } from "../../support/client.ts";
import { echo, gate } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { connectAs, withAuth } from "../../support/tokens.ts";

const graphs = { chat: echo().graph };
const codeOf = async (client, metadata) =>
  (await client.reply({ type: "create", graph: "chat", metadata })).error?.code;

test("authorizeMetadata decides on a new thread's metadata and on each change of it, and on nothing else", async () => {
  const asked = [];
  const authorizeMetadata = ({ user, graph, metadata, previous }) => {
    asked.push([graph, metadata, previous]);
    return metadata.org === user.org;
  };
  const { url } = await startGateway(graphs, { ...withAuth, authorizeMetadata });
  const ann = await connectAs(url, "ann", { org: "acme" });

  expect(
    await ann.refused({ type: "create", graph: "chat", thread_id: "t", metadata: { org: "rival" } }),
  ).toMatchObject({
    code: "forbidden",
    details: { field: "metadata" },
  });
  const thread = await ann.create("chat", { thread_id: "t", metadata: { org: "acme" } });
  await thread.send("update", { title: "Renamed" });
  await thread.turn("hi");
  expect((await thread.refused("update", { metadata: { org: "rival" } })).code).toBe("forbidden");

  expect(thread.view.metadata).toEqual({ org: "acme" });
  expect(asked).toEqual([
    ["chat", { org: "rival" }, undefined],
    ["chat", { org: "acme" }, undefined],
    ["chat", { org: "rival" }, { org: "acme" }],
  ]);
});

test("it sees the whole of metadata that a LangGraph client merges, and the metadata of a copy", async () => {
  const seen = [];
  let allowed = true;
  const authorizeMetadata = ({ metadata }) => seen.push(metadata) && allowed;
  const { url } = await startGateway(graphs, { authenticate: () => "ann", authorizeMetadata });
  const { threads } = clientOf(url);
  await threads.create({ threadId: "t", metadata: { a: 1 } });
  await threads.update("t", { metadata: { b: 2 } });
  expect(seen.at(-1)).toMatchObject({ a: 1, b: 2 });

  allowed = false;
  await expect(threads.copy("t")).rejects.toMatchObject({ status: 403 });
});

test("while a slow hook is asked, the thread takes other commands, and neither change is lost", async () => {
  const [asked, answer] = [gate(), gate()];
  const authorizeMetadata = ({ previous }) => previous && (asked.open(), answer.opened);
  const { url } = await startGateway(graphs, { ...withAuth, authorizeMetadata });
  const thread = await (await connectAs(url, "ann")).create("chat");
  const slow = (await connectAs(url, "ann")).send({ type: "update", thread_id: thread.id, metadata: { a: 1 } });
  await asked.opened;

  expect((await thread.turn("hi")).type).toBe("run.completed");
  answer.open(true);
  await slow;
  await thread.turn("again");
  expect(thread.view.metadata).toEqual({ a: 1 });
  expect(thread.lines).toEqual(["user: hi", "answer: re: hi", "user: again", "answer: re: again"]);
});

test.each([
  ["nothing", undefined, ["forbidden", "forbidden"]],
  ["a handler that ignores it", ({ user }) => ({ owner: user.identity }), ["forbidden", "forbidden"]],
  ["a handler whose filter names it", () => ({ org: "acme" }), [undefined, "forbidden"]],
  ["a handler that sets it", ({ value }) => void (value.metadata.org = "acme"), [undefined, undefined]],
])("a field of listBy, with %s to vouch for it", async (_, handler, codes) => {
  const identified = new Auth().authenticate(() => "ann");
  const langgraphAuth = handler ? identified.on("threads:create", handler) : identified;
  const ann = await connect((await startGateway(graphs, { langgraphAuth, listBy: ["org"] })).url);

  expect([await codeOf(ann, { org: "acme" }), await codeOf(ann, { org: "rival" })]).toEqual(codes);
  expect(await codeOf(ann, { topic: "free" })).toBeUndefined();
});
