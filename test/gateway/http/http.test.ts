import { once } from "node:events";
import { createServer, get, request } from "node:http";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { createGateway } from "../../../src/index.ts";
import { connect } from "../../support/client.ts";
import { echo } from "../../support/graphs.ts";
import { listen, post } from "../../support/http.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { bearer, withAuth } from "../../support/tokens.ts";

const graphs = { chat: echo().graph };

async function statusWithHost(url, host, headers) {
  const [response] = await once(get(`${url}/v1/info`, { headers: { host, ...headers } }), "response");
  return response.resume().statusCode;
}

test("commands work over HTTP, with a status that fits", async () => {
  const { url } = await startGateway(graphs);

  expect(await post(url, { id: 1, type: "create", graph: "chat", thread_id: "t" })).toMatchObject({
    status: 200,
    id: 1,
    result: { thread_id: "t" },
  });
  await post(url, { type: "enqueue", thread_id: "t", text: "hang" });
  const refusals = [
    [{ type: "enqueue", thread_id: "t", text: "x", on_busy: "reject" }, 409, "busy"],
    [{ type: "history", thread_id: "other" }, 404, "not_found"],
    [{ type: "subscribe", thread_id: "t" }, 400, "bad_request"],
    ["{", 400, "bad_request"],
    ["", 400, "bad_request"],
  ];
  for (const [command, status, code] of refusals)
    expect(await post(url, command)).toMatchObject({ status, ok: false, error: { code } });
  expect(await post(url, { type: "ping" }, { "content-type": "text/plain" })).toMatchObject({
    status: 400,
    error: { message: expect.stringContaining("application/json") },
  });
});

test("a body that is not UTF-8 is refused, not stored with its letters lost", async () => {
  const { url } = await startGateway(graphs);
  const body = Buffer.from('{"type": "create", "graph": "chat", "title": "café"}', "latin1");
  const response = await fetch(`${url}/v1/commands`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body,
  });

  expect([response.status, (await response.json()).error.message]).toEqual([400, expect.stringContaining("UTF-8")]);
});

test("the socket's path says what a proxy has left out", async () => {
  const response = await fetch(`${(await startGateway(graphs, withAuth)).url}/v1/socket`);

  expect([response.status, (await response.json()).error.message]).toEqual([400, expect.stringContaining("Upgrade")]);
});

test("server-sent events carry the socket's frames, and resume from Last-Event-ID", async () => {
  const thread = await threadOf(echo().graph);
  const address = `${thread.url}/v1/threads/${thread.id}/events`;
  const stream = await listen(`${address}?after_seq=0`);
  await thread.turn("hi");
  await expect.poll(() => stream.events.map(({ data }) => data)).toEqual(thread.events);

  const { id, event, data } = stream.events[2];
  expect([id, event]).toEqual([`${data.id}@${data.occurred_at}`, "run.started"]);
  expect(stream.response.headers.get("x-accel-buffering")).toBe("no");
  for (const last of [id, data.id]) {
    const resumed = await listen(`${address}?after_seq=0`, { "last-event-id": last });
    await expect.poll(() => resumed.events).toEqual(stream.events.slice(3));
  }
  const fresh = await listen(address);
  await expect
    .poll(() => fresh.events)
    .toMatchObject([{ event: "snapshot", data: { reason: "initial", view: thread.view } }]);

  await thread.send("delete");
  await stream.ended;
  expect(stream.events.slice(-2)).toMatchObject([
    { event: "thread.deleted" },
    { event: "unsubscribed", data: { code: "not_found" } },
  ]);
});

test.each(["after_seq=-1", "after_seq=1.5", "after_seq=x", "after_seq=", "token=abc", "view=all"])(
  "an event stream with %s is refused",
  async (query) => {
    const thread = await threadOf(echo().graph);
    const response = await fetch(`${thread.url}/v1/threads/${thread.id}/events?${query}`);

    expect([response.status, (await response.json()).error.details.field]).toEqual([400, query.split("=")[0]]);
  },
);

test("pages of other origins are refused, unless listed", async () => {
  const { url } = await startGateway(graphs, { origins: ["https://app.example"] });

  for (const origin of ["https://evil.example", "null", "http://127.0.0.1:1", "https://app.example.evil.example"]) {
    const refusal = await post(url, { type: "ping" }, { origin });
    expect([refusal.status, refusal.headers.get("access-control-allow-origin")]).toEqual([403, null]);
    await expect(connect(url, { origin })).rejects.toThrow(/403/);
  }
  for (const origin of [url, "https://app.example"]) {
    expect((await post(url, { type: "ping" }, { origin })).headers.get("access-control-allow-origin")).toBe(origin);
    expect(await (await connect(url, { origin })).send({ type: "ping" })).toEqual({});
  }
});

test("a listed origin's preflight needs no token, and its page can read refusals and streams", async () => {
  const origin = "https://app.example";
  const { url } = await startGateway(graphs, { ...withAuth, origins: [origin] });
  const headers = { origin, ...(await bearer("ann")) };
  await post(url, { type: "create", graph: "chat", thread_id: "t" }, headers);

  const preflight = await fetch(`${url}/v1/commands`, {
    method: "OPTIONS",
    headers: { origin, "access-control-request-headers": "authorization" },
  });
  const answers = [
    preflight,
    await post(url, { type: "ping" }, { origin }),
    (await listen(`${url}/v1/threads/t/events`, headers)).response,
  ];

  expect(answers.map((each) => [each.status, each.headers.get("access-control-allow-origin")])).toEqual(
    [204, 401, 200].map((status) => [status, origin]),
  );
  expect(preflight.headers.get("access-control-allow-headers")).toBe("authorization");
});

test("without auth, only loopback names and addresses are served", async () => {
  const [open, secured] = await Promise.all([startGateway(graphs), startGateway(graphs, withAuth)]);

  for (const host of ["rebound.example", "127.0.0.1.example"]) expect(await statusWithHost(open.url, host)).toBe(403);
  for (const host of ["localhost:80", "[::1]:80"]) expect(await statusWithHost(open.url, host)).toBe(200);
  expect(await statusWithHost(secured.url, "chat.example", await bearer("ann"))).toBe(200);
  await expect(createGateway({ graphs, host: "0.0.0.0" })).rejects.toThrow(/--no-auth/);
});

test("with --no-auth, a name that a page may have rebound is refused unless hosts lists it", async () => {
  const { url } = await startGateway(graphs, { noAuth: true, hosts: ["Agent.internal", "*.example.com"] });
  const statusAs = (host) => statusWithHost(url, host, { origin: `http://${host}` });

  for (const host of ["rebound.example", "agent.internal.example", "badexample.com"])
    expect([host, await statusAs(host)]).toEqual([host, 403]);
  for (const host of ["agent.internal:8787", "a.example.com", "localhost:8788", "192.0.2.1", "[2001:db8::1]:81"])
    expect([host, await statusAs(host)]).toEqual([host, 200]);
  await expect(connect(url, { headers: { host: "rebound.example" } })).rejects.toThrow("403");
  await expect(createGateway({ graphs, hosts: ["https://a.example"] })).rejects.toThrow("no scheme or port");
});

test.for([
  [{ jwtSecret: "secret" }, "shorter than 32 bytes"],
  [{ jwksUrl: "http://127.0.0.1/keys" }, "--jwt-issuer"],
  [{ jwksUrl: "http://127.0.0.1/keys", issuer: "us", claims: {} }, "--jwt-audience or --jwt-claims"],
  [{ jwksUrl: "http://127.0.0.1/keys", audience: "chat" }, "--jwt-issuer"],
])("auth of %j would let others in, and does not start", async ([auth, words]) => {
  await expect(createGateway({ graphs, auth })).rejects.toThrow(words);
});

test("a path is not normalised into another route", async () => {
  const { port } = new URL((await startGateway(graphs)).url);
  const statusOf = async (path) =>
    (await once(get({ host: "127.0.0.1", port, path }), "response"))[0].resume().statusCode;

  expect(await Promise.all(["/metrics", "/v1/../metrics", "/v1/%2e%2e/metrics"].map(statusOf))).toEqual([
    200, 404, 400,
  ]);
});

test("the console is served on loopback, from its own folder only", async () => {
  const [on, off] = await Promise.all([startGateway(graphs), startGateway(graphs, { console: false })]);
  const page = await fetch(on.consoleUrl);

  expect([page.status, page.headers.get("content-security-policy")]).toEqual([
    200,
    expect.stringContaining("default-src 'self'"),
  ]);
  expect((await fetch(`${on.url}/assets/..%2F..%2Findex.js`)).status).toBe(404);
  expect([off.consoleUrl, (await fetch(off.url)).status]).toEqual([undefined, 404]);
});

test("attached to an application's server, it takes only its own routes and leaves the server open", async () => {
  const server = createServer((_, response) => response.end("app")).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const gateway = await startGateway(graphs, { server, basePath: "/agent" });
  new WebSocketServer({ server }).on("connection", (socket) => socket.close(1000, "app"));
  const root = gateway.url.replace("/agent", "");
  const bodyAt = async (path) => (await fetch(root + path)).text();

  const thread = await (await connect(gateway.url)).create("chat");
  await thread.turn("hi");
  expect(await Promise.all(["/healthz", "/agent/", "/agent/other", "/agent/healthz"].map(bodyAt))).toEqual([
    "app",
    "app",
    "app",
    "ok",
  ]);
  expect(String((await once(new WebSocket(root.replace("http", "ws")), "close"))[1])).toBe("app");

  const stream = await listen(`${gateway.url}/v1/threads/${thread.id}/events`);
  await gateway.close();
  expect([await thread.client.closed, await stream.ended, await bodyAt("/agent/healthz")]).toEqual([
    1012,
    undefined,
    "app",
  ]);
});

test("a request that offers to upgrade to HTTP/2 is served as it is, whoever's route it is", async () => {
  const server = createServer((_, response) => response.end("app")).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const [attached, alone] = await Promise.all([startGateway(graphs, { server }), startGateway(graphs)]);
  const headers = { connection: "Upgrade, HTTP2-Settings", upgrade: "h2c", "content-type": "application/json" };
  const answer = async (url) =>
    text(
      (await once(request(url, { method: "POST", headers }).end('{"type": "ping"}'.padStart(200_000)), "response"))[0],
    );

  expect(await answer(`${attached.url}/other`)).toBe("app");
  for (const { url } of [attached, alone, alone]) expect(await answer(`${url}/v1/commands`)).toContain('"ok":true');
});

test("without auth, an application's server serves the gateway on loopback only, whatever Host says", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  server.on("connection", (socket) => Object.defineProperty(socket, "localAddress", { value: "192.0.2.1" }));
  await once(server, "listening");
  const [closed, open] = await Promise.all([
    startGateway(graphs, { server, basePath: "/closed" }),
    startGateway(graphs, { server, basePath: "/open", noAuth: true }),
  ]);

  expect((await post(closed.url, { type: "ping" })).status).toBe(403);
  await expect(connect(closed.url)).rejects.toThrow(/403/);
  expect((await post(open.url, { type: "ping" })).status).toBe(200);
});

test("a group's list is followed over HTTP, and its query is checked", async () => {
  const options = { ...withAuth, listBy: ["org"], authorize: () => true, authorizeMetadata: () => true };
  const { url } = await startGateway(graphs, options);
  const headers = await bearer("bob");
  const follow = (query) => listen(`${url}/v1/list/events?${query}`, headers);
  const streams = await Promise.all(["group.org=acme", 'group={"org":"acme"}', "owner=ann"].map(follow));
  await post(url, { type: "create", graph: "chat", thread_id: "t", metadata: { org: "acme" } }, await bearer("ann"));

  for (const stream of streams) await expect.poll(() => stream.events[0]?.data.thread.thread_id).toBe("t");
  for (const query of ["group=acme", "group.team=red"])
    expect((await fetch(`${url}/v1/list/events?${query}`, { headers })).status).toBe(400);
});
