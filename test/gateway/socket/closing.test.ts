import { once } from "node:events";
import { createServer } from "node:http";
import { createConnection } from "node:net";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../support/client.ts";
import { echo, gate, never } from "../../support/graphs.ts";
import { listen, post } from "../../support/http.ts";
import { startGateway, threadOf } from "../../support/pods.ts";

const graphs = { chat: echo().graph };
const ann = { authorization: "Bearer ann" };

/** The token is the name. The token "slow" is checked once the test says whose it is. */
function slowAuth() {
  const [asked, answer] = [gate(), gate()];
  const authenticate = ({ headers }) => {
    const token = headers.get("authorization")?.slice("Bearer ".length);
    if (token !== "slow") return token;
    asked.open();
    return answer.opened;
  };
  return { authenticate, asked: asked.opened, answer: answer.open };
}

/** In one packet, as the gateway stops reading when it comes to a hello. */
function sendTogether({ socket }, ...commands) {
  socket._socket.cork();
  for (const command of commands) socket.send(JSON.stringify(command));
  queueMicrotask(() => socket._socket.uncork());
}

test("a client may send hello and its commands, and close at once", async () => {
  const { authenticate, answer } = slowAuth();
  const { url } = await startGateway(graphs, { authenticate, limits: { connections: 1 } });
  const client = await connect(url);
  sendTogether(client, { type: "hello", token: "slow" }, { type: "create", graph: "chat", thread_id: "t" });
  client.socket.close();
  await client.closed;
  await expect.poll(async () => (await fetch(`${url}/metrics`)).text()).toContain('{transport="websocket"} 0');
  answer("ann");

  await expect.poll(async () => (await post(url, { type: "list" }, ann)).result.threads).toHaveLength(1);
  expect(await (await connect(url, { headers: ann })).send({ type: "ping" })).toEqual({});
});

test("commands behind a hello that closes the socket do not run", async () => {
  const { authenticate, answer } = slowAuth();
  const { url } = await startGateway(graphs, { authenticate });
  const client = await connect(url, { headers: ann });
  const create = { type: "create", graph: "chat", thread_id: "t" };
  sendTogether(client, { type: "hello", token: "slow" }, create, { id: "unreadable" });
  await client.frame(({ id }) => id === "unreadable");
  answer(false);

  expect(await client.closed).toBe(4401);
  expect((await post(url, create, ann)).status).toBe(200);
});

test("close does not wait for an upgrade whose credentials are still being checked", async () => {
  const asked = gate();
  const gateway = await startGateway(graphs, { authenticate: () => (asked.open(), never) });
  const refused = expect(connect(gateway.url)).rejects.toThrow(/503/);
  await asked.opened;

  await gateway.close();
  await refused;
});

test("an event stream that opens while the gateway closes is ended too", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const { authenticate, asked, answer } = slowAuth();
  const gateway = await startGateway(graphs, { server, authenticate });
  const thread = await (await connect(gateway.url, { headers: ann })).create("chat");
  const address = `${gateway.url}/v1/threads/${thread.id}/events`;
  const early = await listen(address, ann);
  const late = listen(address, { authorization: "Bearer slow" });
  await asked;

  // The gateway waits for this socket to answer its close frame.
  thread.client.socket.pause();
  const closed = gateway.close();
  await early.ended;
  answer("ann");
  const { ended } = await late;
  thread.client.socket.resume();
  await closed;

  expect(await ended).toBeUndefined();
});

test("HEAD of an event stream leaves its connection free for the next request", async () => {
  const { url, id } = await threadOf(echo().graph);
  const socket = createConnection(new URL(url).port, "127.0.0.1");
  socket.write(`HEAD /v1/threads/${id}/events HTTP/1.1\r\nHost: localhost\r\n\r\n`);
  await once(socket, "readable");
  socket.write("GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");

  expect(await text(socket)).toMatch(/event-stream.*\r\n\r\nok$/s);
});
