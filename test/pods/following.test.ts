import { once } from "node:events";
import { createServer } from "node:http";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Auth, HTTPException } from "@langchain/langgraph-sdk/auth";
import { expect, onTestFinished, test, vi } from "vitest";
import { connect } from "../support/client.ts";
import { asking, chain, echo, gate, ScriptedModel } from "../support/graphs.ts";
import { startGateway, threadOf } from "../support/pods.ts";
import { onBothStores } from "../support/stores.ts";
import { connectAs, withAuth } from "../support/tokens.ts";
import { gatewayOn, heldAt, payloadsOf } from "./project.ts";

const follow = async ({ url }, id, cursor) => (await connect(url)).follow(id, cursor);
const snapshotsOf = ({ client }) => client.frames.filter(({ type }) => type === "snapshot");
const seqsOf = ({ events }) => events.map(({ seq }) => seq);
const upTo = (last, first = 1) => Array.from({ length: last - first + 1 }, (_, index) => first + index);

/** Why a client that asks for all after that event gets a snapshot, if it does. */
async function reasonAfter(thread, after_seq) {
  return snapshotsOf(await follow(thread, thread.id, { after_seq }))[0]?.reason;
}

/** Writes so many custom events, and then waits for `done`. */
function chatty(count, data, done) {
  return chain({
    async write(_, { writer }) {
      for (let index = 0; index < count; index++) {
        writer({ id: "one", index, data });
        await nextTurn();
      }
      await done;
      return {};
    },
  });
}

onBothStores("following a thread", ({ options }) => {
  test("a client that subscribes twice gets each event once", async () => {
    const thread = await threadOf(echo().graph, options());
    const cursor = { after_seq: thread.view.seq };

    await Promise.all([
      thread.send("subscribe", cursor),
      thread.send("unsubscribe"),
      thread.send("subscribe", cursor),
      thread.send("subscribe", cursor),
    ]);
    await thread.turn("one");
    const { seq } = await thread.turn("two");

    expect(seqsOf(thread)).toEqual(upTo(seq));
  });

  test("a page that reloads or reconnects in the middle of an answer shows it once", async () => {
    const pod = await gatewayOn(options());
    const thread = await heldAt(pod, "steps", "answer");
    const { seq, occurred_at } = thread.view;
    thread.client.socket.terminate();

    const reloaded = await follow(pod, thread.id);
    expect(reloaded.lines).toEqual(["user: one", "answer (streaming): re: "]);
    thread.release("answer");
    const ending = await reloaded.ended(thread.run);
    const reconnected = await follow(pod, thread.id, { after_seq: seq, after_at: occurred_at });

    expect(ending.type).toBe("run.completed");
    expect(reloaded.lines).toEqual(["user: one", "answer: re: one"]);
    expect(seqsOf(reconnected)).toEqual(upTo(ending.seq, seq + 1));
  });

  test("clients that join at any moment of a fast run miss nothing", async () => {
    const thread = await threadOf(chatty(1500, "x"), options());
    const run = await thread.say("one");
    const joiners = [];
    for (let index = 0; index < 12; index++)
      joiners.push(await follow(thread, thread.id, index % 2 ? { after_seq: 0 } : {}));

    const { seq } = await thread.ended(run);
    for (const joiner of joiners) {
      expect(await joiner.until((view) => view.seq === seq)).toEqual(thread.view);
      expect(seqsOf(joiner)).toEqual(upTo(seq, (snapshotsOf(joiner)[0]?.view.seq ?? 0) + 1));
    }
  });

  test("a cursor older than the trimmed log gets a snapshot, and the oldest that fits gets events", async () => {
    const thread = await threadOf(echo().graph, { ...options(), retainEvents: 5 });
    await thread.turn("one");
    const { seq } = await thread.turn("two");

    await expect.poll(() => reasonAfter(thread, seq - 6)).toBe("expired");

    expect((await follow(thread, thread.id, { after_seq: 0 })).view).toEqual(thread.view);
    expect(seqsOf(await follow(thread, thread.id, { after_seq: seq - 5 }))).toEqual(upTo(seq, seq - 4));
  });

  test("the log is trimmed during a long run, and under commands alone", async () => {
    const { open, opened } = gate();
    const thread = await threadOf(chatty(1100, "x", opened), { ...options(), retainEvents: 5 });
    const run = await thread.say("one");
    await thread.event("custom", run, ({ data }) => data.index === 1099);
    await expect.poll(() => reasonAfter(thread, 500)).toBe("expired");
    open();

    const { seq } = await thread.ended(run);
    for (let index = 0; index < 100; index++) await thread.send("update", { title: `title ${index}` });
    await expect.poll(() => reasonAfter(thread, seq + 10)).toBe("expired");
  });

  test("a client that returns after the log has aged out gets the conversation and how it ended", async () => {
    const thread = await threadOf(echo().graph, { ...options(), retainMs: 500 });
    await thread.turn("one");
    const run_id = await thread.say("hang");
    await thread.until(({ messages }) => messages.at(-1).text === "so far ");
    const stopped = thread.view.seq;
    await thread.send("cancel", { run_id });
    await thread.ended(run_id);

    await expect.poll(() => reasonAfter(thread, stopped)).toBe("expired");

    // A thread that leaves Redis just now has its log trimmed once more, in Postgres.
    let back;
    await expect
      .poll(async () => (back = await follow(thread, thread.id, { after_seq: 3 })).lines)
      .toEqual(["user: one", "answer: re: one", "user: hang", "answer (partial): so far "]);
    expect(back.view.run).toMatchObject({ run_id, status: "cancelled" });
    expect((await back.turn("two")).type).toBe("run.completed");
  });

  test.each([-1, 1.5, "three", null, 1e30])("the cursor %j is a bad request", async (after_seq) => {
    const thread = await threadOf(echo().graph, options());

    const error = await thread.refused("subscribe", { after_seq });

    expect(error).toMatchObject({ code: "bad_request", message: expect.stringContaining("after_seq") });
  });

  test.each([
    { after_seq: 2 },
    { after_seq: Number.MAX_SAFE_INTEGER },
    { after_seq: 1, after_at: "2020-01-01T00:00:00.000Z" },
  ])("the cursor %j, which the log never had, gets a diverged snapshot and then events", async (cursor) => {
    const { url, id } = await threadOf(echo().graph, options());
    const thread = await follow({ url }, id, cursor);
    await thread.client.frame(({ type }) => type === "snapshot");

    await thread.turn("one");

    expect(snapshotsOf(thread).map(({ reason }) => reason)).toEqual(["diverged"]);
    expect(thread.lines).toEqual(["user: one", "answer: re: one"]);
  });

  test("a client that stops reading costs a bounded buffer, holds up nobody, and catches up", async () => {
    const sockets = [];
    const server = createServer().on("connection", (socket) => sockets.push(socket));
    onTestFinished(() => void server.close());
    await once(server.listen(0, "127.0.0.1"), "listening");
    const pod = await startGateway({ graph: chatty(600, "x".repeat(40_000)) }, { ...options(), server });
    const slow = await (await connect(pod.url)).create("graph");
    const quick = await follow(pod, slow.id, { after_seq: 0 });
    slow.client.socket.pause();

    const { seq, run_id } = await quick.turn("one");

    expect(sockets[0].writableLength).toBeGreaterThan(0);
    expect(sockets[0].writableLength).toBeLessThan(1024 * 1024);
    slow.client.socket.resume();
    await slow.ended(run_id);
    expect(seqsOf(slow)).toEqual(upTo(seq));
  });

  test("a flood of text is stored in events that fit a page", async () => {
    const words = Array.from({ length: 100 }, (_, index) => String(index % 10).repeat(5000));
    const thread = await threadOf(chain({ chat: asking(new ScriptedModel(() => words)) }), options());

    await thread.turn("one");

    const texts = payloadsOf(thread, "text.delta").map(({ text }) => text);
    expect(texts.join("")).toBe(words.join(""));
    expect(Math.max(...texts.map(({ length }) => length))).toBeLessThan(32 * 1024);
  });

  test("a client that stops reading and loses access reads nothing from after that", async () => {
    const authorize = ({ user, thread }) => thread.metadata.readers.includes(user.identity);
    const { url } = await startGateway(
      { graph: chatty(300, "x".repeat(40_000)) },
      { ...options(), ...withAuth, authorize },
    );
    const thread = await (await connectAs(url, "owner")).create("graph", { metadata: { readers: ["owner", "guest"] } });
    const guest = await (await connectAs(url, "guest")).follow(thread.id, { after_seq: 0 });
    guest.client.socket.pause();
    const { seq } = await thread.turn("one");
    await thread.send("update", { metadata: { readers: ["owner"] } });
    await thread.send("update", { title: "secret" });

    guest.client.socket.resume();

    expect((await guest.client.frame(({ type }) => type === "unsubscribed")).code).toBe("not_found");
    expect(guest.view.seq).toBeLessThanOrEqual(seq + 1);
  });

  test("a subscription waits out a permission check that is unavailable", async () => {
    let failures = 0;
    const langgraphAuth = new Auth().on("threads:read", () => {
      if (failures-- > 0) throw new HTTPException(503);
    });
    const { url } = await startGateway({ graph: echo().graph }, { ...options(), ...withAuth, langgraphAuth });
    const thread = await (await connectAs(url, "owner")).create("graph");
    failures = 2;

    await thread.send("update", { title: "asks for a new check" });

    expect((await thread.turn("one")).type).toBe("run.completed");
    expect(failures).toBeLessThan(0);
  });

  test("deleting a thread ends its subscriptions, to the debug log too", async () => {
    const thread = await threadOf(echo().graph, options());
    await thread.send("subscribe", { view: "debug", after_seq: 0 });

    await thread.send("delete");

    for (const log of [undefined, "debug"])
      expect((await thread.client.frame((frame) => frame.type === "unsubscribed" && frame.log === log)).code).toBe(
        "not_found",
      );
  });
});

test("while a tool runs for minutes, the connection is never idle for as long as a proxy's 30 seconds", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  const { open, opened } = gate();
  const thread = await threadOf(chatty(0, "", opened), { leaseMs: 3_600_000 });
  const { socket } = thread.client;
  const run = await thread.say("one");
  await thread.event("node.started");

  for (let seconds = 0; seconds < 300; seconds += 20) {
    const pinged = once(socket, "ping");
    vi.advanceTimersByTime(20_000);
    await pinged;
    // Its answer comes after the server has read the client's pong.
    socket.ping();
    await once(socket, "pong");
  }
  open();

  expect((await thread.ended(run)).type).toBe("run.completed");
});
