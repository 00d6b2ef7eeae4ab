import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { createAgent } from "langchain";
import { describe, expect, test } from "vitest";
import { WebSocket } from "ws";
import { connect } from "../support/client.ts";
import { gate, ScriptedModel, toolCalls } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { tokenFor, withAuth } from "../support/tokens.ts";
import { toolOf } from "../support/turns.ts";
import { changesIn, clientOf, endsWith, held, linesOf, proxiedThread, streaming } from "./support.ts";

describe.each(["websocket", "http"])("over %s", (transport) => {
  test("a submission goes from sending to started, and the view is the gateway's", async () => {
    const { url, client, thread, states } = await proxiedThread({ transport });
    expect(await thread.send("one")).toMatchObject({ run_id: expect.any(String) });
    await endsWith(thread, "answer: re: one");

    const statuses = changesIn(states.map(({ submissions }) => submissions[0]?.status)).filter(Boolean);
    expect(statuses.filter((status) => status !== "accepted")).toEqual(["sending", "queued", "started"]);
    expect(thread.state.submissions).toEqual([]);
    expect(thread.state.view).toEqual(await (await fetch(`${url}/v1/threads/${thread.id}`)).json());
    expect(client.connection.state).toMatchObject({ status: "open", transport, info: { graphs: ["chat"] } });
  });

  test("an outage loses no event and repeats none, and what was sent meanwhile goes in order", async () => {
    const { proxy, thread, states, finish } = await proxiedThread({ transport });
    const frames = thread.events();
    await thread.send("wait");
    await streaming(thread);
    proxy.down();
    await expect.poll(() => thread.state.status).toBe("away");
    expect(thread.state.view.status).toBe("running");
    finish();
    for (const text of ["a", "b", "c"]) void thread.send(text);
    proxy.restore();

    const lines = await endsWith(thread, "answer: re: c");
    expect(lines.filter((line) => line.startsWith("answer"))).toEqual(
      ["so far and the rest", "re: a", "re: b", "re: c"].map((text) => `answer: ${text}`),
    );
    const seqs = [];
    for await (const frame of frames) if (seqs.push(frame.seq ?? frame.type) === thread.state.view.seq) break;
    expect(seqs).toEqual(seqs.map((_, at) => (at === 0 ? "snapshot" : at + 1)));
    expect(changesIn(states.map(({ status }) => status))).toEqual(["loading", "live", "away", "live"]);
  });

  test("a command whose reply is lost happens once", async () => {
    const { proxy, client, thread, prompts } = await proxiedThread({ transport });
    // A socket's frames are masked, so this matches whatever comes next.
    const lost = proxy.loseReply(/./s);
    await thread.send("once");
    await lost;
    await thread.send("after");
    expect(await endsWith(thread, "answer: re: after")).toHaveLength(4);
    expect(prompts).toHaveLength(2);

    void proxy.loseReply(/./s);
    await client.create({ graph: "chat" });
    expect((await client.list()).threads).toHaveLength(2);
  });

  test("a silent connection is noticed and replaced", async () => {
    const { proxy, thread, finish } = await proxiedThread({ transport, silenceMs: 200, timeoutMs: 2000 });
    await thread.send("wait");
    await streaming(thread);
    proxy.silence();
    finish();
    await expect.poll(() => thread.state.status).toBe("away");
    proxy.restore();
    proxy.cut();
    expect(await endsWith(thread, "answer: so far and the rest")).toHaveLength(2);
  });

  test("leaving and disconnecting stop nothing, and stop does", async () => {
    const { url, client, thread, leave, finish } = await proxiedThread({ transport });
    const { run_id } = await thread.send("wait");
    await streaming(thread);
    leave();
    client.disconnect();
    const watcher = await (await connect(url)).follow(thread.id, { after_seq: 0 });
    finish();
    expect((await watcher.ended(run_id)).type).toBe("run.completed");
    expect(client.connection.state.status).toBe("disconnected");

    client.connect();
    await thread.send("wait");
    await streaming(thread);
    expect(await thread.stop()).toEqual({ status: "stopping" });
    await endsWith(thread, "answer (partial): so far ");
    expect(await thread.stop()).toBeUndefined();
  });

  test("stop, straight after fork, stops the new branch's run", async () => {
    const { thread } = await proxiedThread({ transport });
    await thread.send("one");
    await endsWith(thread, "answer: re: one");
    const { id } = thread.state.view.messages[0];
    const [{ run_id }, stopped] = await Promise.all([thread.fork(id, { text: "wait" }), thread.stop()]);
    expect(stopped).toEqual({ status: expect.stringMatching(/stopping|cancelled/) });
    const { run } = await thread.until((view) => view.status === "idle" && view.queue.length === 0);
    expect(run.run_id !== run_id || run.status === "cancelled").toBe(true);

    await thread.fork(thread.state.view.messages[0].id, { text: "two" });
    await endsWith(thread, "answer: re: two");
    expect(await thread.stop()).toBeUndefined();
    await expect(thread.fork("nope")).rejects.toMatchObject({ code: "not_found" });
    expect(await thread.stop()).toBeUndefined();
  });

  test("a field named id, or a thread with no id, is refused and blocks nothing", async () => {
    const { client } = await proxiedThread({ transport });
    await expect(client.create({ graph: "chat", id: "mine" })).rejects.toMatchObject({
      code: "bad_request",
      message: 'The command create has no field "id".',
    });
    await expect(client.thread(undefined).until()).rejects.toThrow(/thread/);
    expect((await client.list()).threads).toHaveLength(1);
  });

  test("a deleted thread is gone and keeps its view, and other threads go on", async () => {
    const { client, thread } = await proxiedThread({ transport });
    await thread.send("one");
    const lines = await endsWith(thread, "answer: re: one");
    const frames = thread.events();
    await thread.delete();
    await expect(thread.until(() => false)).rejects.toMatchObject({ code: "not_found" });
    expect(thread.state.status).toBe("gone");
    expect(linesOf(thread.state.view)).toEqual(lines);
    await expect(async () => {
      while (!(await frames.next()).done);
    }).rejects.toThrow(/no longer exists/);

    const later = client.thread("later");
    later.subscribe(() => {});
    await expect.poll(() => later.state.status).toBe("gone");
    await client.create({ graph: "chat", thread_id: "later" });
    expect(await later.until()).toMatchObject({ graph: "chat" });
  });

  test("a token is renewed before it expires", async () => {
    const expiries = [];
    const token = () => {
      expiries.push(Math.ceil(Date.now() / 1000) + 3);
      return tokenFor("ann", { exp: expiries.at(-1) });
    };
    const { thread, finish } = await proxiedThread({ transport, token }, withAuth);
    await thread.send("wait");
    await streaming(thread);
    await expect.poll(() => Date.now() / 1000).toBeGreaterThan(expiries[0] + 0.5);
    finish();
    await endsWith(thread, "answer: so far and the rest");
    expect(expiries.length).toBeGreaterThan(1);
  });

  test("a bad token is a state of its own, and a good one then gets in", async () => {
    const { url } = await startGateway({ chat: held().graph }, withAuth);
    let token = "nonsense";
    const client = clientOf(url, { transport, token: () => token });
    await expect(client.list()).rejects.toMatchObject({ code: "unauthenticated" });
    expect(client.connection.state.status).toBe("unauthorized");
    token = await tokenFor("ann");
    client.connect();
    expect(await client.list()).toEqual({ threads: [] });
  });

  test("a message past the size limit fails at once, and does not block the next", async () => {
    const { thread } = await proxiedThread({ transport }, { limits: { frame_bytes: 2000 } });
    const failed = await thread.send("é".repeat(1000));
    expect(failed).toMatchObject({ status: "failed", error: { code: "limit" } });
    await thread.send("small");
    await endsWith(thread, "answer: re: small");
    expect(thread.state.submissions).toEqual([failed]);
    thread.dismiss(failed.key);
    expect(thread.state.submissions).toEqual([]);
  });

  test("commands past the rate limit wait, and keep their order", async () => {
    const limits = { commands_per_second: 10, command_burst: 5 };
    const { thread, states } = await proxiedThread(
      { transport, token: await tokenFor("ann") },
      { ...withAuth, limits },
    );
    const titles = Array.from({ length: 12 }, (_, at) => `title ${at}`);
    await Promise.all(titles.map((title) => thread.update({ title })));
    await thread.until(({ title }) => title === titles.at(-1));
    expect(changesIn(states.map(({ view }) => view?.title)).filter(Boolean)).toEqual(titles);
  });
});

test("an event that takes longer than the ping's limit to arrive costs one connection, and not every one", async () => {
  let slow = false;
  let sockets = 0;
  /** Once it is slow, nothing but the answers to `hello` and `subscribe` gets through in less than 5 s. */
  class SlowSocket extends WebSocket {
    #frames = 0;
    #arrived = Promise.resolve();
    constructor(...given) {
      super(...given);
      sockets++;
    }
    emit(type, ...rest) {
      if (type !== "message" || !slow || (sockets > 1 && this.#frames++ < 2)) return super.emit(type, ...rest);
      const late = sleep(5000);
      this.#arrived = this.#arrived.then(() => late).then(() => super.emit(type, ...rest));
      return true;
    }
  }
  const { thread, finish } = await proxiedThread({ transport: "websocket", WebSocket: SlowSocket });
  await thread.send("wait");
  await streaming(thread);
  slow = true;
  finish();
  await endsWith(thread, "answer: so far and the rest");
  expect(sockets).toBe(2);
});

test("a failed submission is retried under its key, however often", async () => {
  const { thread, finish, prompts } = await proxiedThread();
  await thread.send("wait");
  await streaming(thread);
  const { key, error } = await thread.send({ text: "next", on_busy: "reject" });
  expect(error.code).toBe("busy");
  finish();
  await endsWith(thread, "answer: so far and the rest");
  await Promise.all([thread.retry(key), thread.retry(key)]);
  await endsWith(thread, "answer: re: next");
  await thread.send({ text: "next", on_busy: "reject", key });
  expect(thread.state.submissions).toEqual([]);
  expect(prompts).toHaveLength(2);
});

test("stop, straight after send, stops that run", async () => {
  const { thread } = await proxiedThread();
  const [{ run_id }, stopped] = await Promise.all([thread.send("wait"), thread.stop()]);
  expect(stopped.status).toMatch(/stopping|cancelled/);
  expect((await thread.until((view) => view.run?.status === "cancelled")).run.run_id).toBe(run_id);
});

test("a message steers the run, as it is sent or from the queue, and its submission ends with that run", async () => {
  const { open, opened } = gate();
  const model = new ScriptedModel((messages) => (messages.length === 1 ? [toolCalls({ name: "search" })] : ["done"]));
  const agent = createAgent({ model, tools: [toolOf("search", () => opened.then(() => "found"))] });
  const client = clientOf((await startGateway({ agent })).url);
  const thread = client.thread((await client.create({ graph: "agent" })).thread_id);
  thread.subscribe(() => {});
  const { run_id } = await thread.send("flights");
  await thread.until(({ messages }) => messages.some(({ kind }) => kind === "tool"));
  await thread.send({ text: "direct", on_busy: "steer" });
  await thread.steer((await thread.send("cheap")).run_id);
  open();
  const { messages, run } = await thread.until(({ status, queue }) => status === "idle" && queue.length === 0);
  expect(messages.map(({ text, name }) => text ?? name)).toEqual(["flights", "search", "direct", "cheap", "done"]);
  expect([run.run_id, thread.state.submissions]).toEqual([run_id, []]);
});

test("a file goes up and comes down with the token, and a refusal keeps its code", async () => {
  const { url } = await startGateway({ chat: held().graph }, { ...withAuth, limits: { attachment_bytes: 2 ** 20 } });
  const client = clientOf(url, { token: () => tokenFor("ann") });
  const thread = client.thread((await client.create({ graph: "chat" })).thread_id);
  const bytes = randomBytes(2 ** 20);
  const fractions = [];
  const file = new File([bytes], "报价 & terms.pdf", { type: "application/pdf" });
  const stored = await thread.upload(file, { onProgress: (fraction) => fractions.push(fraction) });
  expect(stored).toMatchObject({ name: file.name, media_type: file.type, bytes: file.size });
  expect(fractions).toEqual([1]);
  expect(bytes.equals(Buffer.from(await (await thread.download(stored.attachment_id)).arrayBuffer()))).toBe(true);

  await expect(thread.upload(new Blob([bytes, "!"]))).rejects.toMatchObject({
    code: "limit",
    details: { limit: "attachment_bytes" },
  });
  const asBob = clientOf(url, { token: await tokenFor("bob") }).thread(thread.id);
  await expect(asBob.download(stored.attachment_id)).rejects.toMatchObject({ code: "not_found" });
});

test("a client that was away for longer than the log gets a snapshot, and its submissions settle", async () => {
  const { url, client, thread, finish } = await proxiedThread({}, { retainEvents: 2 });
  await thread.send("wait");
  await streaming(thread);
  await thread.send("queued");
  const frames = thread.events();
  await frames.next();
  client.disconnect();
  const other = await (await connect(url)).follow(thread.id);
  finish();
  await other.turn("one");
  await other.turn("two");
  client.connect();
  expect(await endsWith(thread, "answer: re: two")).toHaveLength(8);
  expect(thread.state.submissions).toEqual([]);
  for await (const frame of frames) if (frame.type === "snapshot") return expect(frame.reason).toBe("expired");
});

test("a thread is forbidden while there is no good token, keeps its view, and comes back with one", async () => {
  let token = await tokenFor("ann");
  const { proxy, client, thread } = await proxiedThread({ token: () => token }, withAuth);
  token = await tokenFor("ann", { exp: 1 });
  proxy.cut();
  await expect.poll(() => thread.state.status).toBe("forbidden");
  expect(thread.state.view.graph).toBe("chat");
  const { key, status } = await thread.send("kept");
  expect(status).toBe("failed");

  token = await tokenFor("ann");
  client.connect();
  await thread.retry(key);
  await endsWith(thread, "answer: re: kept");
});

test("the list follows changes, and pages", async () => {
  const { client, thread } = await proxiedThread();
  const list = client.threads({ limit: 2 });
  list.subscribe(() => {});
  const titles = () => list.state.threads.map(({ title }) => title);
  for (const title of ["a", "b"]) await client.create({ graph: "chat", title });
  await expect.poll(() => titles().toSorted()).toEqual(["a", "b"]);
  expect(list.state.has_more).toBe(true);
  await list.loadMore();
  expect(list.state).toMatchObject({ threads: { length: 3 }, has_more: false });
  await thread.send("wait");
  await expect.poll(() => list.state.threads[0]).toMatchObject({ thread_id: thread.id, status: "running" });
  await thread.update({ archived: true });
  await expect.poll(titles).toHaveLength(2);
});

test("close rejects what waits and ends what iterates", async () => {
  const { client, thread } = await proxiedThread();
  const frames = thread.events();
  await frames.next();
  client.disconnect();
  const waiting = client.list();
  client.close();
  await expect(waiting).rejects.toThrow("The client was closed.");
  await expect(client.ping()).rejects.toThrow("The client was closed.");
  expect(await frames.next()).toMatchObject({ done: true });
});

test("a url that is no address is named", async () => {
  await expect(clientOf("localhost:8787").list()).rejects.toThrow(/"url" must be an address .* not "localhost:8787"/);
});
