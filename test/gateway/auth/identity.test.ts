import { once } from "node:events";
import { createServer } from "node:http";
import { HTTPException } from "@langchain/langgraph-sdk/auth";
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { expect, onTestFinished, test } from "vitest";
import { createGateway } from "../../../src/index.ts";
import { connect } from "../../support/client.ts";
import { chain, echo, gate } from "../../support/graphs.ts";
import { listen, post } from "../../support/http.ts";
import { startGateway } from "../../support/pods.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { openRedisStore, redisOptions } from "../../support/stores.ts";
import { bearer, connectAs, SECRET, tokenFor, withAuth } from "../../support/tokens.ts";

const graphs = { chat: echo().graph };
const inSeconds = (seconds) => ({ exp: Math.floor(Date.now() / 1000) + seconds });

test("a token comes in a header, a subprotocol or hello, and commands wait for that hello", async () => {
  const { url } = await startGateway(graphs, withAuth);
  const token = await tokenFor("ann");
  const late = await connect(url);

  expect(await late.refused({ type: "list" })).toMatchObject({ code: "unauthenticated" });
  await Promise.all([
    late.send({ type: "hello", token }),
    late.send({ type: "create", graph: "chat", thread_id: "t" }),
    late.send({ type: "enqueue", thread_id: "t", text: "x".repeat(500_000) }),
  ]);
  for (const client of [await connectAs(url, "ann"), await connect(url, ["threadwire.v1", `bearer.${token}`])]) {
    expect(await client.send({ type: "hello" })).toMatchObject({ principal: "ann", expires_in_ms: expect.any(Number) });
    expect((await client.send({ type: "list" })).threads).toMatchObject([{ thread_id: "t" }]);
  }
});

test.each([
  ["is signed with another secret", () => tokenFor("ann", {}, "another secret, also of 32 characters"), /not valid/],
  ["is not signed", () => new UnsecuredJWT({ sub: "ann", ...inSeconds(60) }).encode(), /not valid/],
  ["has expired", () => tokenFor("ann", { aud: "chat", ...inSeconds(-1) }), /expired/],
  ["has no exp", () => tokenFor("ann", { aud: "chat", exp: undefined }), /"exp"/],
  ["has half a character in its sub", () => tokenFor("ann\ud83d", { aud: "chat" }), /not valid Unicode/],
  ["has no sub", () => tokenFor(undefined, { aud: "chat" }), /"sub"/],
  ["is for another audience", () => tokenFor("ann", { aud: "mail" }), /"aud"/],
])("a token that %s is refused everywhere", async (_, make, message) => {
  const { url } = await startGateway(graphs, { auth: { jwtSecret: SECRET, audience: "chat" } });
  const token = await make();
  const headers = { authorization: `Bearer ${token}` };
  const client = await connect(url);

  expect(await client.refused({ type: "hello", token })).toMatchObject({
    code: "unauthenticated",
    message: expect.stringMatching(message),
  });
  expect(await client.closed).toBe(4401);
  expect((await post(url, { type: "list" }, headers)).status).toBe(401);
  await expect(connect(url, { headers })).rejects.toThrow(/401/);
});

test("keys come from a JWKS, and a JWKS that is down is not the token's fault", async () => {
  const { publicKey, privateKey } = await generateKeyPair("ES256");
  const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] });
  let status = 503;
  const server = createServer((_, response) => response.writeHead(status).end(keys)).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const auth = { jwksUrl: `http://127.0.0.1:${server.address().port}/`, issuer: "us", audience: "chat" };
  const { url } = await startGateway(graphs, { auth });
  const sign = (iss) =>
    new SignJWT({ sub: "ann", iss, aud: "chat", ...inSeconds(600) })
      .setProtectedHeader({ alg: "ES256" })
      .sign(privateKey);
  const statusFor = async (token) =>
    (await post(url, { type: "list" }, { authorization: `Bearer ${await token}` })).status;

  expect(await statusFor(sign("us"))).toBe(503);
  status = 200;
  expect([await statusFor(sign("us")), await statusFor(sign("them")), await statusFor(tokenFor("ann"))]).toEqual([
    200, 401, 401,
  ]);
});

test("expiry closes a socket and a stream, but neither a renewed socket nor the run", async () => {
  const { open, opened } = gate();
  const { url } = await startGateway({ slow: chain({ wait: () => opened.then(() => ({})) }) }, withAuth);
  const renewing = await connectAs(url, "ann");
  const thread = await renewing.create("slow");
  const run = await thread.say("go");
  const brief = await tokenFor("ann", inSeconds(5));
  const headers = { authorization: `Bearer ${brief}` };
  await renewing.send({ type: "hello", token: brief });
  await renewing.send({ type: "hello", token: await tokenFor("ann") });
  const [lapsing, stream] = await Promise.all([
    connect(url, { headers }),
    listen(`${url}/v1/threads/${thread.id}/events`, headers),
  ]);

  expect([await lapsing.closed, stream.response.status, await stream.ended]).toEqual([4401, 200, undefined]);
  expect(await renewing.refused({ type: "hello", token: await tokenFor("bob") })).toMatchObject({ code: "forbidden" });
  open();
  expect((await thread.ended(run)).type).toBe("run.completed");
});

test("the application's own authenticate reads cookies, and a token from hello", async () => {
  const authenticate = ({ headers }) => {
    if (headers.get("cookie") === "session=broken") throw new Error("no such session");
    return headers.get("cookie") === "session=1"
      ? "ann"
      : headers.get("authorization") === "Bearer b" && { identity: "bob" };
  };
  const { url } = await startGateway(graphs, { authenticate });

  expect(await (await connect(url, { headers: { cookie: "session=1" } })).send({ type: "hello" })).toMatchObject({
    principal: "ann",
  });
  expect(await (await connect(url)).send({ type: "hello", token: "b" })).toMatchObject({ principal: "bob" });
  for (const cookie of ["session=2", "session=broken"])
    expect((await post(url, { type: "list" }, { cookie })).status).toBe(401);
});

test("an HTTPException of authenticate reaches the caller, and any other error's text does not", async () => {
  const errors = {
    unpaid: new HTTPException(402, { message: "Pay first." }),
    provider: Object.assign(new Error("The key sk-1 is wrong."), { status: 400 }),
  };
  const authenticate = ({ headers }) => Promise.reject(errors[headers.get("x-case")]);
  const { url } = await startGateway(graphs, { authenticate });
  const answer = (name) => post(url, { type: "list" }, { "x-case": name });
  expect(await answer("unpaid")).toMatchObject({ status: 402, error: { code: "forbidden", message: "Pay first." } });
  expect(await answer("provider")).toMatchObject({
    status: 401,
    error: { message: expect.not.stringContaining("sk-1") },
  });
});

test.skipIf(!hasRedis)("a graph knows its user on another pod, and nothing else of the token is stored", async () => {
  const options = { ...redisOptions(), ...withAuth, userFields: ["org"] };
  const users = [];
  const graph = chain({ who: (_, { configurable }) => void users.push(configurable.langgraph_auth_user) });
  const { url } = await startGateway({ graph }, { ...options, role: "gateway" });
  const claims = { scope: "read write", org: "acme", api_key: "sk-private" };
  const headers = await bearer("ann", claims);
  const thread = await (await connect(url, { headers })).create("graph");
  const run = await thread.say("go");

  await startGateway({ graph }, { ...options, role: "worker" });
  await thread.ended(run);

  expect(users).toEqual([
    { identity: "ann", permissions: ["read", "write"], org: "acme", display_name: "ann", is_authenticated: true },
  ]);
  const store = await openRedisStore(options);
  onTestFinished(() => store.close());
  const stored = JSON.stringify([
    await store.read(thread.id),
    await store.documents(thread.id, await store.documentNames(thread.id, "")),
  ]);
  expect(stored).toContain("acme");
  for (const secret of ["sk-private", headers.authorization.slice(-20)]) expect(stored).not.toContain(secret);
});

test.each([
  [{ ...withAuth, authenticate: () => "ann" }, /two ways/],
  [{ authorize: () => true }, /half set up/],
  [{ auth: { audience: "chat" } }, /half set up/],
])("auth that is ambiguous does not start: %#", async (options, message) => {
  await expect(createGateway({ graphs, ...options })).rejects.toThrow(message);
});

test("a token that has been accepted is refused once it has expired", async () => {
  const { url } = await startGateway(graphs, { auth: { jwtSecret: SECRET } });
  const headers = { authorization: `Bearer ${await tokenFor("ann", inSeconds(3))}` };
  const status = async () => (await fetch(`${url}/v1/threads/none`, { headers })).status;

  expect(await status()).toBe(404);
  await expect.poll(status, { timeout: 10_000, interval: 200 }).toBe(401);
});
