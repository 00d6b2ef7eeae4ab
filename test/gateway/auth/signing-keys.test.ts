import { once } from "node:events";
import { createServer } from "node:http";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { expect, onTestFinished, test, vi } from "vitest";
import { withFlags } from "../../../src/cli/serve/flags.ts";
import { echo } from "../../support/graphs.ts";
import { post } from "../../support/http.ts";
import { startGateway } from "../../support/pods.ts";

const MINUTE = 60_000;

/** An identity provider on loopback, and a gateway that trusts it. */
async function withProvider(auth = { audience: "chat" }) {
  const provider = { status: 200, keys: [], fetches: 0 };
  const server = createServer((_, response) => {
    provider.fetches++;
    response.writeHead(provider.status).end(JSON.stringify({ keys: provider.keys }));
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const jwksUrl = `http://127.0.0.1:${server.address().port}/`;
  const { url } = await startGateway({ chat: echo().graph }, { auth: { jwksUrl, issuer: "us", ...auth } });

  /** Publishes a key, and returns what a token that is signed with it gets. */
  async function newKey(kid) {
    const { publicKey, privateKey } = await generateKeyPair("ES256");
    provider.keys.push({ ...(await exportJWK(publicKey)), kid });
    return async (claims, header) => {
      const token = await new SignJWT({ sub: "ann", iss: "us", aud: "chat", exp: Date.now() / 1000 + 60, ...claims })
        .setProtectedHeader({ alg: "ES256", kid, ...header })
        .sign(privateKey);
      return (await post(url, { type: "list" }, { authorization: `Bearer ${token}` })).status;
    };
  }
  return Object.assign(provider, { newKey });
}

function later(ms) {
  vi.setSystemTime(Date.now() + ms);
  onTestFinished(() => void vi.useRealTimers());
}

test("known keys work for six hours of a provider's outage, and an unknown one is not the token's fault", async () => {
  const provider = await withProvider();
  const statusFor = await provider.newKey("one");
  expect(await statusFor()).toBe(200);
  provider.status = 503;

  later(11 * MINUTE);
  expect(await statusFor()).toBe(200);
  later(5 * 60 * MINUTE);
  expect(await statusFor({}, { kid: "unknown" })).toBe(503);
  later(48 * MINUTE);
  expect(await statusFor()).toBe(200);
  later(2 * MINUTE);
  expect(await statusFor()).toBe(503);
});

test("a key that is withdrawn stops working after ten minutes", async () => {
  const provider = await withProvider();
  const statusFor = await provider.newKey("one");
  expect(await statusFor()).toBe(200);
  provider.keys = [];

  later(11 * MINUTE);

  await expect.poll(statusFor).toBe(401);
});

test("a key that is rotated just after a fetch is accepted, and unknown keys cannot flood the provider", async () => {
  const provider = await withProvider();
  expect(await (await provider.newKey("one"))()).toBe(200);
  const statusFor = await provider.newKey("two");

  const unknown = Array.from({ length: 20 }, (_, index) => statusFor({}, { kid: `unknown ${index}` }));

  expect(await Promise.all([statusFor(), ...unknown])).toEqual([200, ...Array(20).fill(401)]);
  expect(provider.fetches).toBeLessThan(5);
});

test("a provider's clock may be a little ahead, but an expired token gets no grace", async () => {
  const statusFor = await (await withProvider()).newKey("one");
  const now = Math.floor(Date.now() / 1000);

  const claims = [{ nbf: now + 2 }, { nbf: now + 300 }, { exp: now - 1 }];

  expect(await Promise.all(claims.map((each) => statusFor(each)))).toEqual([200, 401, 401]);
});

test.for([
  ["Clerk", "azp=https://a.example,azp=https://b.example", { azp: "https://a.example" }, { azp: "https://c.example" }],
  ["Cognito", "token_use=access, client_id=app", { token_use: "access", client_id: "app" }, { token_use: "id" }],
])("%s's tokens have no aud, and are told by other claims", async ([_, variable, good, bad]) => {
  const { auth } = withFlags({}, {}, { THREADWIRE_JWT_CLAIMS: variable });
  const statusFor = await (await withProvider(auth)).newKey("one");

  const tokens = [good, { ...good, ...bad }, {}, { ...good, iss: "them" }];

  const statuses = await Promise.all(tokens.map((claims) => statusFor({ aud: undefined, ...claims })));
  expect(statuses).toEqual([200, 401, 401, 401]);
});
