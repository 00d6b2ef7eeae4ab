import { once } from "node:events";
import { createServer, request } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { startGateway } from "../support/pods.ts";
import { clientOf, endsWith, held } from "./support.ts";

/** A real gateway behind a relay that can change its frames. Without `rewrite`, the relay blocks WebSockets. */
async function relayed(rewrite) {
  const { url } = await startGateway({ chat: held().graph });
  const commands = [];
  const relay = createServer((incoming, response) => {
    const { method, headers } = incoming;
    const forward = request(url + incoming.url, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(forward.on("error", () => response.destroy()));
  });
  if (rewrite) {
    new WebSocketServer({ server: relay }).on("connection", (near) => {
      const far = new WebSocket(`${url.replace("http", "ws")}/v1/socket`);
      const opened = once(far, "open");
      near.on("message", (data) => {
        commands.push(JSON.parse(data));
        void opened.then(() => far.send(data, { binary: false }));
      });
      far.on("message", (data) => {
        for (const frame of [rewrite(JSON.parse(data), commands)].flat()) near.send(JSON.stringify(frame));
      });
    });
  } else relay.on("upgrade", (_, socket) => socket.end("HTTP/1.1 403 Forbidden\r\n\r\n"));
  await once(relay.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => relay.close().closeAllConnections());
  const client = clientOf(`http://127.0.0.1:${relay.address().port}`);
  const thread = client.thread((await client.create({ graph: "chat" })).thread_id);
  const frames = thread.events();
  const sent = (type) => commands.filter((command) => command.type === type);
  return { client, thread, frames, sent };
}

test("where WebSockets are blocked, it goes over HTTP by itself", async () => {
  const { client, thread } = await relayed();
  await thread.send("hi");
  await endsWith(thread, "answer: re: hi");
  expect(client.connection.state.transport).toBe("http");
});

test("unknown events, frames and kinds of message are ignored", async () => {
  const { thread, frames, sent } = await relayed((frame) => {
    frame.view?.messages.push({ id: "x", run_id: "x", kind: "hologram" });
    return [null, 7, { type: "weather" }, frame.type === "node.started" ? { ...frame, type: "node.dreamt" } : frame];
  });
  await thread.send("hi");
  expect(await endsWith(thread, "answer: re: hi")).toEqual(["user: hi", "answer: re: hi"]);
  for await (const { type } of frames) {
    expect(type).not.toBe("node.dreamt");
    if (type === "run.completed") break;
  }
  expect(sent("subscribe")).toHaveLength(1);
});

test.each([
  ["is missing", () => []],
  ["comes twice", (frame) => [frame, frame]],
  ["has the wrong shape", (frame) => ({ ...frame, payload: { ...frame.payload, text: 7 } })],
])("an event that %s does not spoil the view", async (_, spoil) => {
  let spoilt = 0;
  const { thread, sent } = await relayed((frame) =>
    frame.type === "text.delta" && spoilt++ === 0 ? spoil(frame) : frame,
  );
  await thread.until();
  await thread.send("hi");
  expect(await endsWith(thread, "answer: re: hi")).toHaveLength(2);
  expect(sent("subscribe")).toHaveLength(2);
});

test("after unavailable, a command goes again under its key before the next one", async () => {
  let refused = 0;
  const { thread, sent } = await relayed((frame) =>
    frame.result?.run_id && refused++ < 2
      ? { type: "reply", id: frame.id, ok: false, error: { code: "unavailable", message: "" } }
      : frame,
  );
  await Promise.all([thread.send("a"), thread.send("b")]);
  expect(await endsWith(thread, "answer: re: b")).toHaveLength(4);
  expect(sent("enqueue").map(({ text }) => text)).toEqual(["a", "a", "a", "b"]);
  expect(new Set(sent("enqueue").map(({ key }) => key)).size).toBe(2);
});

test.each(["<!doctype html>", "{}"])("a server that answers everything with %s is no gateway", async (body) => {
  const server = createServer((_, response) => response.end(body));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const client = clientOf(`http://127.0.0.1:${server.address().port}`);
  client.connect();
  await expect
    .poll(() => client.connection.state)
    .toMatchObject({
      status: "reconnecting",
      error: { message: "The server answered 200, and not as a gateway does." },
    });
});
