import { interrupt } from "@langchain/langgraph";
import { Auth, HTTPException } from "@langchain/langgraph-sdk/auth";
import { describe, expect, test } from "vitest";
import { commandSchemas } from "../../../src/protocol/commands.ts";
import { connect } from "../../support/client.ts";
import { chain, echo, gate } from "../../support/graphs.ts";
import { listen, post } from "../../support/http.ts";
import { startGateway } from "../../support/pods.ts";
import { bearer, connectAs, tokenFor, withAuth } from "../../support/tokens.ts";

const graphs = { chat: echo().graph };

function authorize({ user, action, thread }) {
  if (action === "debug") return user.permissions.includes("debug");
  if (thread.metadata.writers?.includes(user.identity)) return true;
  return action === "read" && thread.metadata.readers?.includes(user.identity) ? true : undefined;
}

/** Each command that names a thread, and what it comes to for someone who may send it. */
const COMMANDS = {
  subscribe: () => ["read", {}],
  history: () => ["read", {}],
  update: () => ["write", { title: "new" }],
  delete: () => ["write", {}],
  enqueue: () => ["write", { text: "hi" }],
  edit: ({ run_id }) => ["write", { run_id, text: "hi" }, "conflict"],
  steer: ({ run_id }) => ["write", { run_id }, "conflict"],
  dequeue: ({ run_id }) => ["write", { run_id }, "conflict"],
  clear: () => ["write", {}],
  cancel: ({ run_id }) => ["write", { run_id }],
  resume: ({ run_id }) => ["write", { run_id, answers: { a: true } }, "conflict"],
  fork: ({ id }) => ["write", { message_id: id }],
  switch: ({ id }) => ["write", { message_id: id }],
  schedule: () => ["write", { text: "hi", after_ms: 60_000 }, "forbidden"],
  unschedule: () => ["write", { schedule_id: "s" }, "not_found"],
  set_state: () => ["write", { values: { messages: [{ role: "user", content: "hi" }] } }],
};

async function sharedThread() {
  const { url } = await startGateway(graphs, { ...withAuth, authorize });
  const thread = await (
    await connectAs(url, "owner")
  ).create("chat", { metadata: { readers: ["reader"], writers: ["writer"] } });
  await thread.turn("private");
  return Object.assign(thread, { url });
}

test("an asker who may not approve cannot change the state that an approval is about", async () => {
  const graph = chain({ ask: () => void interrupt("May I?") });
  const authorize = ({ user, command }) => (command === "resume" ? user.identity === "manager" : undefined);
  const { url } = await startGateway({ graph }, { ...withAuth, authorize });
  const values = { messages: [{ role: "user", content: "Make it 5,000" }] };
  const codes = [];
  for (const name of ["clerk", "manager"]) {
    const thread = await (await connectAs(url, name)).create("graph");
    await thread.send("set_state", { values });
    await thread.paused(await thread.say("Refund 5"));
    codes.push((await thread.client.reply({ type: "set_state", thread_id: thread.id, values })).error?.code);
  }
  expect(codes).toEqual(["forbidden", undefined]);
});

test("the table has every command", () => {
  const threadless = ["hello", "ping", "create", "list", "subscribe_list", "unsubscribe_list", "unsubscribe", "usage"];
  expect([...Object.keys(COMMANDS), ...threadless].sort()).toEqual(Object.keys(commandSchemas).sort());
});

describe.each([
  ["owner", {}],
  ["writer", {}],
  ["reader", { write: "forbidden" }],
  ["stranger", { read: "not_found", write: "not_found" }],
  ["nobody", { read: "unauthenticated", write: "unauthenticated" }],
])("the %s", (who, refusals) => {
  const credentials = async () => (who === "nobody" ? {} : bearer(who));
  const transports = {
    socket: async (url, command) => (await connect(url, { headers: await credentials() })).reply(command),
    HTTP: async (url, command) => post(url, command, await credentials()),
  };
  const cases = Object.keys(COMMANDS).flatMap((type) =>
    type === "subscribe"
      ? [[type, "socket"]]
      : [
          [type, "socket"],
          [type, "HTTP"],
        ],
  );

  test.each(cases)("sends %s by %s", async (type, transport) => {
    const thread = await sharedThread();
    const [need, fields, outcome] = COMMANDS[type](thread.view.messages[0]);

    const reply = await transports[transport](thread.url, { type, thread_id: thread.id, ...fields });

    expect(reply.error?.code).toBe(refusals[need] ?? outcome);
    if (refusals[need])
      expect(await thread.send("subscribe", { after_seq: thread.view.seq })).toEqual({ seq: thread.view.seq });
  });

  test("asks for the view, the events, the debug view and the list", async () => {
    const thread = await sharedThread();
    const headers = await credentials();
    const codeAt = async (path) => {
      const response = path.includes("events")
        ? (await listen(thread.url + path, headers)).response
        : await fetch(thread.url + path, { headers });
      return response.ok ? undefined : (await response.json()).error.code;
    };
    const view = `/v1/threads/${thread.id}`;

    expect([await codeAt(view), await codeAt(`${view}/events`)]).toEqual([refusals.read, refusals.read]);
    expect(await codeAt(`${view}/events?view=debug`)).toBe(refusals.read ?? "forbidden");
    const listed = await post(thread.url, { type: "list" }, headers);
    expect(listed.result?.threads.length).toBe({ owner: 1, nobody: undefined, writer: 0, reader: 0, stranger: 0 }[who]);
    expect(await codeAt("/v1/info")).toBe(who === "nobody" ? "unauthenticated" : undefined);
  });
});

test("someone else's thread looks exactly like none", async () => {
  const { url } = await startGateway(graphs, withAuth);
  const [ann, bob] = await Promise.all([connectAs(url, "ann"), connectAs(url, "bob")]);
  const command = { type: "enqueue", thread_id: "t", key: "k", text: "hi" };
  const absent = await bob.refused(command);
  await ann.send({ type: "create", graph: "chat", thread_id: "t" });
  await ann.send(command);

  expect(await bob.refused(command)).toEqual(absent);
  expect(await ann.refused({ type: "subscribe", thread_id: "t", view: "debug" })).toMatchObject({ code: "forbidden" });
});

test("losing access ends a subscription, whether the thread or the token changed", async () => {
  const thread = await sharedThread();
  const reader = await (await connectAs(thread.url, "reader")).follow(thread.id);
  const debugging = await connectAs(thread.url, "owner", { scope: "debug" });
  await debugging.send({ type: "subscribe", thread_id: thread.id, view: "debug" });

  await thread.send("update", { metadata: {} });
  await debugging.send({ type: "hello", token: await tokenFor("owner") });
  await thread.turn("secret");

  expect(await reader.client.frame(({ type }) => type === "unsubscribed")).toEqual({
    type: "unsubscribed",
    thread_id: thread.id,
    code: "not_found",
  });
  expect(JSON.stringify(reader.client.frames)).not.toContain("secret");
  expect(await debugging.frame(({ type }) => type === "unsubscribed")).toMatchObject({
    code: "forbidden",
    log: "debug",
  });
});

test("a hook that hangs for one caller does not hold up the thread", async () => {
  const [asked, answer] = [gate(), gate()];
  const slow = ({ user }) => {
    if (user.identity === "ann") return undefined;
    asked.open();
    return answer.opened;
  };
  const { url } = await startGateway(graphs, { ...withAuth, authorize: slow });
  const thread = await (await connectAs(url, "ann")).create("chat");
  const refusal = (await connectAs(url, "bob")).refused({ type: "clear", thread_id: thread.id });
  await asked.opened;

  expect((await thread.turn("hi")).type).toBe("run.completed");
  answer.open(false);
  expect(await refusal).toMatchObject({ code: "not_found" });
});

describe("LangGraph's Auth object", () => {
  const users = { ann: "acme", amy: "acme", bob: "other", guest: "acme" };
  const identified = () =>
    new Auth().authenticate((request) => {
      const identity = request.headers.get("x-api-key");
      if (!users[identity]) throw new HTTPException(401);
      return { identity, org: users[identity], permissions: identity === "guest" ? [] : ["run"] };
    });
  const clients = (url) =>
    Promise.all(Object.keys(users).map((name) => connect(url, { headers: { "x-api-key": name } })));

  test("its handlers stamp, filter and refuse", async () => {
    const langgraphAuth = identified()
      .on("threads", ({ user }) => ({ org: { $eq: user.org } }))
      .on("threads:create", ({ value, user }) => void (value.metadata.org = user.org))
      .on("*:create_run", () => true)
      .on("threads:create_run", ({ permissions, user }) => {
        if (!permissions.includes("run")) throw new HTTPException(403);
        return { org: user.org };
      });
    const { url } = await startGateway(graphs, { langgraphAuth });
    const [ann, amy, bob, guest] = await clients(url);
    const thread = await ann.create("chat", { metadata: { org: "other", topic: "a" } });
    const enqueue = { type: "enqueue", thread_id: thread.id, text: "hi" };

    expect(thread.view.metadata).toEqual({ org: "acme", topic: "a" });
    await thread.ended((await amy.send(enqueue)).run_id);
    expect([(await bob.refused(enqueue)).code, (await guest.refused(enqueue)).code]).toEqual([
      "not_found",
      "forbidden",
    ]);
    await thread.send("update", { metadata: { org: "other" } });
    expect((await thread.event("thread.updated")).payload).toEqual({ metadata: { org: "acme" } });
    expect((await post(url, { type: "list" }, { "x-auth-scheme": "langsmith" })).status).toBe(401);
  });

  test("a run's metadata passes the handler too, and cannot replace what the filter goes by", async () => {
    const seen = [];
    const graph = chain({ look: (_, { metadata }) => (seen.push(metadata), {}) });
    const langgraphAuth = identified().on("threads", ({ event, value, user }) => {
      if (value.metadata.secret) return false;
      Object.assign(value.metadata, { by: user.identity }, event === "threads:create" && { org: user.org });
      return { org: user.org };
    });
    const [ann] = await clients((await startGateway({ graph }, { langgraphAuth })).url);
    const thread = await ann.create("graph");
    const config = { metadata: { by: "bob", org: "other", topic: "a" } };
    await thread.turn("hi", { config });
    await thread.ended((await thread.send("fork", { message_id: thread.view.messages[0].id, config })).run_id);

    const stamped = { by: "ann", org: "acme", topic: "a" };
    expect(seen).toMatchObject([stamped, stamped]);
    const refused = await thread.refused("enqueue", { text: "hi", config: { metadata: { secret: true } } });
    expect(refused.code).toBe("forbidden");
  });

  test("what a run of a closed graph may not be given cannot be set as its state", async () => {
    const langgraphAuth = identified().on(
      "threads:create_run",
      ({ permissions, value }) => permissions.includes("run") && !JSON.stringify(value.kwargs).includes("forbidden"),
    );
    const { url } = await startGateway({ ...graphs, open: { graph: graphs.chat, open: true } }, { langgraphAuth });
    const [ann, , , guest] = await clients(url);
    const codeOf = async (client, graph, content) => {
      const { id: thread_id } = await client.create(graph);
      const values = { messages: [{ role: "user", content }] };
      return (await client.reply({ type: "set_state", thread_id, values })).error?.code;
    };

    expect(await codeOf(ann, "chat", "hi")).toBeUndefined();
    expect(await codeOf(ann, "chat", "forbidden")).toBe("forbidden");
    expect(await codeOf(guest, "chat", "hi")).toBe("forbidden");
    expect(await codeOf(guest, "open", "hi")).toBeUndefined();
  });

  test("a handler's HTTPException reaches the caller, unless that would show a stranger that the thread exists", async () => {
    const unpaid = new Set();
    const langgraphAuth = identified().on("threads", ({ user }) => {
      if (unpaid.has(user.identity)) throw new HTTPException(402, { message: "Pay first." });
      if (user.identity === "guest") throw Object.assign(new Error("db://user:secret@host"), { status: 400 });
    });
    const { url } = await startGateway(graphs, { langgraphAuth });
    const [ann, , bob, guest] = await clients(url);
    const thread = await ann.create("chat");
    unpaid.add("ann").add("bob");

    const payFirst = { code: "forbidden", message: "Pay first.", details: { status: 402 } };
    expect(await thread.refused("enqueue", { text: "hi" })).toEqual(payFirst);
    expect(await thread.refused("history")).toEqual(payFirst);
    expect(await bob.refused({ type: "create", graph: "chat" })).toEqual(payFirst);
    expect(await bob.refused({ type: "list" })).toEqual(payFirst);
    expect((await bob.refused({ type: "enqueue", thread_id: thread.id, text: "hi" })).code).toBe("not_found");
    expect((await guest.refused({ type: "create", graph: "chat" })).message).toBe("You may not create threads.");
  });

  test("where no handler gives a filter, a thread stays its creator's", async () => {
    const { url } = await startGateway(graphs, { langgraphAuth: identified().on("*", () => true) });
    const [ann, amy] = await clients(url);
    const thread = await ann.create("chat");

    expect(await amy.refused({ type: "history", thread_id: thread.id })).toMatchObject({ code: "not_found" });
  });
});
