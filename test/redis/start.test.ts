import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { RedisStore } from "../../src/redis/store.ts";
import { FORMAT_VERSION } from "../../src/store/store.ts";
import { freePort } from "../support/programs.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { fleetForTest, hasOpenssl, PASSWORD } from "./deployments.ts";
import { refusal } from "./refusal.ts";

async function warnings(url) {
  const warned = [];
  await (await RedisStore.open({ url }, { warn: (fields, message) => warned.push({ ...fields, message }) })).close();
  return warned;
}

/** A server that gives each request the same answer. */
async function answering(reply) {
  const server = createServer((socket) => socket.on("error", () => {}).on("data", () => socket.write(reply)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}

test.each([
  ["redis", "Redis", ""],
  ["redis+cluster", "Redis", ""],
  ["redis+sentinel", "Sentinel", "/main"],
])("%s: nothing listens", async (scheme, what, path) => {
  const address = `127.0.0.1:${await freePort()}`;

  expect(await refusal(`${scheme}://:hunter2@${address}${path}`)).toBe(
    `Cannot use ${what} at ${address}: the connection was refused.`,
  );
});

test("a server that is too old, or no Redis at all", async () => {
  const info = "redis_version:6.2.14\r\nredis_mode:standalone\r\n";
  const [old, web] = [
    await answering(`$${info.length}\r\n${info}\r\n`),
    await answering("HTTP/1.1 400 Bad Request\r\n"),
  ];

  expect(await refusal(`redis://${old}`)).toContain("it is version 6.2.14, and Threadwire needs 7.0 or later");
  expect(await refusal(`redis://:hunter2@${web}`)).toContain("it does not speak the Redis protocol");
  expect(await refusal(`rediss://:hunter2@${web}`)).toContain("it does not speak TLS");
});

describe.skipIf(!hasRedis)("starting", () => {
  test.each([`${FORMAT_VERSION + 1}`, `${FORMAT_VERSION + 1}-beta`])(
    "format %s is refused and left alone",
    async (format) => {
      const { url, master } = await fleetForTest().standalone();
      await master.admin.set("threadwire:format", format);

      expect(await refusal(url)).toContain(`Redis holds format ${format}`);
      expect(await master.admin.get("threadwire:format")).toBe(format);
      await expect.poll(() => master.admin.info("clients")).toContain("connected_clients:1\r");
    },
  );

  test("the database in the URL is used, and must exist", async () => {
    const { url, master } = await fleetForTest().standalone();
    await warnings(`${url}/3`);

    expect(await master.admin.info("keyspace")).toMatch(/^# Keyspace\r\ndb3:keys=1\b/);
    expect(await refusal(`${url}/99`)).toContain("DB index is out of range");
  });

  test("a URL of the wrong form for its server says which is right", async () => {
    const fleet = fleetForTest();
    const { master, replica, sentinels } = await fleet.sentinel();
    const node = (await fleet.standalone(["cluster-enabled yes", `cluster-port ${await freePort()}`])).master;
    const at = (scheme, { port }, path = "") => refusal(`${scheme}://127.0.0.1:${port}${path}`);

    expect(await at("redis", node)).toContain("it is a cluster node; start the URL with redis+cluster://");
    expect(await at("redis", sentinels[0])).toContain("it is a sentinel; start the URL with redis+sentinel://");
    expect(await at("redis+cluster", master)).toContain("it is a standalone server");
    expect(await at("redis+sentinel", master, "/main")).toContain("it is a standalone server");
    expect(await at("redis+sentinel", sentinels[0], "/other")).toContain('it watches no master named "other"');
    expect(await at("redis+cluster", node)).toContain("no slots assigned");
    expect(await at("redis", replica)).toContain("it is a replica");
  });

  test("one sentinel that answers is enough", async () => {
    const { url, sentinels } = await fleetForTest().sentinel();
    await Promise.all(sentinels.slice(0, 2).map((sentinel) => sentinel.kill()));

    expect(await warnings(url)).toEqual([]);
  });

  test.skipIf(!hasOpenssl)("each mistake with the files of a certificate is named", async () => {
    const [ours, other] = [fleetForTest({ secured: true }), fleetForTest({ secured: true })];
    const { url } = await ours.standalone();
    const locked = `${ours.key}.locked`;
    execFileSync("openssl", ["pkey", "-in", ours.key, "-aes128", "-passout", "pass:hunter2", "-out", locked]);
    const given = ({ ca = ours.cert, cert = ours.cert, key = ours.key }) =>
      refusal(url.replace(/\?.*/, `?ca=${ca}&cert=${cert}&key=${key}`));

    expect(await given({ ca: ours.key })).toContain("its ca file holds no certificate");
    expect(await given({ cert: ours.key })).toContain("its cert file holds no certificate");
    expect(await given({ key: ours.cert })).toContain("its key file holds no private key");
    expect(await given({ key: other.key })).toContain("its key is not the key of its cert");
    expect(await given({ key: locked })).toContain("has a passphrase");
    // The server's reset can overtake its alert.
    expect(await given(other)).toMatch(/does not trust the client certificate|perhaps a client certificate/);
  });

  test.skipIf(!hasOpenssl)("each mistake with TLS or a password is named", async () => {
    const { url, master } = await fleetForTest({ secured: true }).sentinel();
    const direct = url
      .replace("+sentinel", "")
      .replace(/@.*main/, `@127.0.0.1:${master.port}`)
      .replace(/&sentinel_.*/, "");

    expect(await refusal(direct.replace(encodeURIComponent(PASSWORD), "hunter2"))).toContain("password is wrong");
    expect(await refusal(direct.replace(/threadwire:.*@/, ""))).toContain("it needs a password");
    expect(await refusal(direct.replace(/ca=[^&]+&/, ""))).toContain("not trusted; add ca=");
    expect(await refusal(direct.replace(/&cert=.*/, ""))).toMatch(/client certificate/);
    expect(await refusal(`${direct}&servername=other.test`)).toContain("for another name");
    expect(await refusal(direct.replace("rediss", "redis").replace(/\?.*/, ""))).toContain("rediss");
    expect(await refusal(url.replace(/&sentinel_.*/, ""))).toContain("add sentinel_password=");
    expect(await refusal(`${url}hunter2`)).toMatch(/^Cannot use Sentinel .* password is wrong/);
    expect(await warnings(`${direct}&servername=redis.test`)).toEqual([]);
    expect(await warnings(direct.replace(/ca=[^&]+/, "verify=false"))).toEqual([]);
  });
});
