import { once } from "node:events";
import { createServer } from "node:http";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { describe, onTestFinished } from "vitest";
import { hasChromium, hasFirefox, launchBrowser, launchFirefox } from "../support/browser.ts";
import { connect } from "../support/client.ts";
import { startGateway } from "../support/pods.ts";
import { startProxy } from "../support/servers/proxy.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { redisOptions } from "../support/stores.ts";
import { consoleOn, consoles } from "./support.ts";

/** An identity provider on loopback: the options that trust it, and a function that gives its tokens. */
export async function startIssuer() {
  const { publicKey, privateKey } = await generateKeyPair("ES256");
  const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] });
  const server = createServer((_, response) => response.end(keys)).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return {
    auth: { jwksUrl: `http://127.0.0.1:${server.address().port}/`, issuer: "us", audience: "chat" },
    tokenFor: (sub, lifetime = "1h") =>
      new SignJWT({ sub, iss: "us", aud: "chat" })
        .setProtectedHeader({ alg: "ES256" })
        .setExpirationTime(lifetime)
        .sign(privateKey),
  };
}

async function onePod(graphs, options) {
  const { url } = await startGateway(graphs, options);
  return { url, otherUrl: url };
}

/** The page's pod runs nothing, so all that it shows has come from the other. */
async function twoPodsWithSignIn(graphs, options) {
  const { auth, tokenFor } = await startIssuer();
  const authorize = ({ action }) => action === "debug" || undefined;
  const shared = { ...redisOptions(), auth, authorize, ...options };
  const { url } = await startGateway(graphs, { ...shared, role: "gateway" });
  const { url: otherUrl } = await startGateway(graphs, shared);
  return { url, otherUrl, token: await tokenFor("ann") };
}

const SETUPS = [
  {
    name: "Chromium, on two pods with JWKS sign-in",
    launch: launchBrowser,
    serve: twoPodsWithSignIn,
    available: hasChromium && hasRedis,
  },
  { name: "Firefox, on one pod", launch: launchFirefox, serve: onePod, available: hasFirefox },
];

/**
 * Declares the tests once for each set-up. They are given `start`, which serves graphs and opens a console on them,
 * and `chromium`, which is false where a test cannot have the devices and events that only Chromium can imitate.
 */
export function inEachSetup(tests, setups = SETUPS) {
  for (const { name, launch, serve, available } of setups) {
    describe.skipIf(!available)(name, () => {
      const open = consoles(launch);
      const start = async (graphs, { gateway, browser } = {}) => {
        const { url, otherUrl, token } = await serve(graphs, gateway);
        const proxy = await startProxy(Number(new URL(url).port));
        const enter = async (address) => {
          const ui = await open(address, browser);
          if (token) await ui.signIn(token);
          return ui;
        };
        const ui = await enter(`http://127.0.0.1:${proxy.port}/`);
        return {
          ...ui,
          /** The network between the page and its pod. */
          proxy,
          signedIn: token !== undefined,
          /** The same thread on another device of the same person's. */
          otherTab: () => enter(`${otherUrl}/${new URL(ui.page.url()).hash}`),
          /** The same thread in another tab of this browser, which shares its local storage. */
          async secondTab() {
            const second = consoleOn(await ui.page.context().newPage());
            await second.page.goto(ui.page.url());
            if (token) await second.signIn(token);
            return second;
          },
          /** The tab goes on without a token that holds, until its user signs in again. */
          async expire() {
            await ui.page.evaluate(() => sessionStorage.setItem("threadwire / token", "expired"));
            await ui.page.reload();
            await ui.signIn(token);
          },
          /** A program of the same person's. */
          program: () => connect(otherUrl, token && { headers: { authorization: `Bearer ${token}` } }),
          /** The id of the thread that is open. */
          threadId: () => new URLSearchParams(new URL(ui.page.url()).hash.slice(1)).get("thread"),
          visit: (thread) => ui.page.evaluate((id) => void (location.hash = `#thread=${id}`), thread),
        };
      };
      tests({ start, chromium: launch === launchBrowser });
    });
  }
}

/** For tests of less central parts, which are not worth the time that another browser takes. */
export function inChromium(tests) {
  inEachSetup(
    tests,
    SETUPS.filter(({ launch }) => launch === launchBrowser),
  );
}
