import { request } from "node:http";
import { once } from "node:events";
import { Client } from "@langchain/langgraph-sdk";
import { Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { createClient } from "../../../src/client/index.ts";
import { EngineLost } from "../../../src/engines/engine.ts";
import { connect } from "../../support/client.ts";
import { echo } from "../../support/graphs.ts";
import { post } from "../../support/http.ts";
import { startGateway } from "../../support/pods.ts";
import { bearer, tokenFor, withAuth } from "../../support/tokens.ts";

const serve = async (app, options) => (await startGateway({ chat: echo().graph }, { app, ...options })).url;

/** `fetch` would tidy the path, and refuses to set a Host. */
async function statusOf(url, path, headers) {
  const [response] = await once(request(url, { path, headers }).end(), "response");
  return response.resume().statusCode;
}

test("middleware that answers 402 does so on every way in, but not on probes and metrics", async () => {
  const paywall = (c, next) => (c.req.header("x-paid") ? next() : c.json({ pay: true }, 402));
  const url = await serve(new Hono().use(paywall));
  const ways = ["/v1/info", "/v1/threads/t/events", "/langgraph/ok", "/langgraph/threads/t", "/ai-sdk/chat/t"];
  for (const path of ways) expect([path, await statusOf(url, path)]).toEqual([path, 402]);
  expect(await post(url, { type: "create", graph: "chat" })).toMatchObject({ status: 402, pay: true });
  await expect(connect(url)).rejects.toThrow("402");
  const upgrade = { connection: "upgrade", upgrade: "websocket" };
  expect(await statusOf(url, "/langgraph/threads/t/stream/events", upgrade)).toBe(402);
  for (const path of ["/healthz", "/readyz", "/metrics"]) expect(await statusOf(url, path)).toBe(200);

  const thread = await (await connect(url, { headers: { "x-paid": "1" } })).create("chat");
  expect((await thread.turn("hi")).type).toBe("run.completed");
});

test.for([
  ["who has paid", (user) => user?.identity === "ann"],
  ["who has not", (user) => user?.identity !== "bob"],
])("middleware that knows %s decides on the user whom our client's hello signs in", async ([, mayEnter]) => {
  const paywall = (c, next) => (mayEnter(c.var.auth?.user) ? next() : c.text(`Pay first. ${"é".repeat(99)}`, 402));
  const url = await serve(new Hono().use(paywall), { ...withAuth, publicRoutes: ["/*"] });
  const [ann, bob] = ["ann", "bob"].map((name) => createClient({ url, token: () => tokenFor(name) }));
  onTestFinished(() => [ann, bob].forEach((client) => client.close()));

  await ann.create({ graph: "chat" });
  expect(ann.connection.state).toMatchObject({ status: "open", transport: "websocket" });
  await expect(bob.create({ graph: "chat" })).rejects.toThrow("Pay first");
  expect(await statusOf(url, "/v1/info", await bearer("bob"))).toBe(402);

  const socket = await connect(url);
  const refusal = await socket.refused({ type: "hello", token: await tokenFor("bob") });
  expect([refusal.code, refusal.details, await socket.closed]).toEqual(["forbidden", { status: 402 }, 4401]);
});

test("a route is served at the root and under /langgraph, behind the Host and Origin checks", async () => {
  const app = new Hono()
    .post("/notes/:id", async (c) => c.json({ id: c.req.param("id"), q: c.req.query("q"), ...(await c.req.json()) }))
    .get("/teapot", () => Promise.reject(new HTTPException(418)))
    .get("/broken", () => Promise.reject(new Error("The password is swordfish.")));
  const url = await serve(app, { limits: { frame_bytes: 2000 } });
  for (const prefix of ["", "/langgraph"]) {
    const response = await fetch(`${url}${prefix}/notes/7?q=a`, { method: "POST", body: '{"text":"é"}' });
    expect(await response.json()).toEqual({ id: "7", q: "a", text: "é" });
  }
  expect(await statusOf(url, "/teapot")).toBe(418);
  expect(await statusOf(url, "/teapot", { host: "rebound.example" })).toBe(403);
  expect(await statusOf(url, "/teapot", { origin: "https://other.example" })).toBe(403);
  expect(await statusOf(url, "/nothing")).toBe(404);
  const broken = await fetch(`${url}/broken`);
  expect([broken.status, await broken.text()]).toEqual([500, expect.not.stringContaining("swordfish")]);
  const large = await fetch(`${url}/notes/7`, { method: "POST", body: JSON.stringify({ text: "x".repeat(3000) }) });
  expect(await large.text()).toContain("frame_bytes");
});

test("a route is behind auth unless publicRoutes lists it, which opens none of the gateway's", async () => {
  const app = new Hono().get("/me", (c) => c.json(c.var.auth)).get("/hooks/:name", (c) => c.text("ok"));
  const url = await serve(app, { ...withAuth, publicRoutes: ["/hooks/*", "/v1/*"] });
  const me = await fetch(`${url}/me`, { headers: await bearer("ann", { scope: "shop" }) });
  expect(await me.json()).toMatchObject({ user: { identity: "ann" }, scopes: ["shop"] });
  const paths = ["/hooks/stripe", "/me", "/hooks/../me", "/v1/info"];
  expect(await Promise.all(paths.map((path) => statusOf(url, path)))).toEqual([200, 401, 401, 401]);
});

test("middleware can read a request's body, replace it, and set headers on an answer or a stream", async () => {
  const asked = [];
  const app = new Hono()
    .use("/threads/:id/runs/*", async (c, next) => {
      asked.push((await c.req.json()).assistant_id);
      c.header("x-before", "1");
      await next();
    })
    .use("/threads", async (c, next) => {
      const body = JSON.stringify({ ...(await c.req.json()), metadata: { tenant: "a" } });
      c.req.raw = new Request(c.req.url, { method: "POST", headers: c.req.raw.headers, body });
      await next();
      c.header("x-after", "1");
    });
  const lines = [];
  const url = await serve(app, { logger: pino({ level: "warn" }, { write: (line) => lines.push(line) }) });
  const responses = [];
  const spy = async (...given) => (responses.push(await fetch(...given)), responses.at(-1));
  const client = new Client({ apiUrl: `${url}/langgraph`, callerOptions: { fetch: spy } });
  const { thread_id, metadata } = await client.threads.create();
  const { messages } = await client.runs.wait(thread_id, "chat", { input: { messages: ["hi"] } });
  expect([metadata, asked, messages[1].content]).toEqual([{ tenant: "a" }, ["chat"], "re: hi"]);
  expect([responses[0].headers.get("x-after"), responses[1].headers.get("x-before")]).toEqual(["1", "1"]);
  expect(lines.join()).toContain("the middleware of http.app at /threads sees only requests to /langgraph");
});

test("middleware that reads every body lets through an upload that is larger than a frame", async () => {
  const app = new Hono().use(async (c, next) => (await c.req.arrayBuffer(), next()));
  const url = await serve(app, { limits: { frame_bytes: 2000, attachment_bytes: 5000 } });
  await post(url, { type: "create", graph: "chat", thread_id: "t" });
  const upload = (bytes) => fetch(`${url}/v1/threads/t/attachments`, { method: "POST", body: "x".repeat(bytes) });
  expect([(await upload(4000)).status, (await upload(6000)).status]).toEqual([200, 413]);
});

test("a request whose engine was lost may be sent again, unless it was the cause", async () => {
  const lose = (c) => Promise.reject(new EngineLost("The process was ended.", c.req.query("cause") !== undefined));
  const url = await serve(new Hono().get("/lost", lose));
  expect([await statusOf(url, "/lost"), await statusOf(url, "/lost?cause")]).toEqual([503, 500]);
});
