import { expect, test } from "vitest";
import { parseUrl } from "../../src/redis/url.ts";

test.each([
  ["redis://cache", { mode: "standalone", addresses: ["cache:6379"], login: { db: 0, tls: undefined } }],
  ["redis://:a%40b:c@[::1]:7000/3\n", { addresses: ["::1:7000"], login: { username: "", password: "a@b:c", db: 3 } }],
  ["rediss://me:pw@cache/", { login: { username: "me", password: "pw", tls: { rejectUnauthorized: true } } }],
  ["rediss://cache?verify=false&servername=x", { login: { tls: { rejectUnauthorized: false, servername: "x" } } }],
  ["redis+cluster://a,b:7001", { mode: "cluster", addresses: ["a:6379", "b:7001"] }],
  [
    "rediss+sentinel://:pw@a,b:5000/my%20master/2?sentinel_password=x+y%26",
    {
      addresses: ["a:26379", "b:5000"],
      login: { password: "pw", db: 2, tls: {} },
      sentinel: { master: "my master", login: { password: "x+y&", tls: {} } },
    },
  ],
])("%j is understood", (url, deployment) => {
  expect(parseUrl(url)).toMatchObject(deployment);
});

test.each([
  ["cache:6379", "must start with redis://"],
  ["https://:hunter2@cache", "must start with redis://"],
  ["redis://:hunter2/x@cache", "percent-encode"],
  ["redis://:x?hunter2@cache", "percent-encode"],
  ["redis://:hunter2#@cache", "percent-encode"],
  ["redis://:hunter2%@cache", "%25"],
  ["redis://hunter2@cache", "user:password@"],
  ["redis://me:hunter2", "each host"],
  ["redis://", "each host"],
  ["redis://cache:70000", "from 1 to 65535"],
  ["redis://a,b", "several hosts"],
  ["redis://cache/hunter2", "database number"],
  ["redis+cluster://a/1", "only database 0"],
  ["redis+sentinel://a", "<master name>"],
  ["redis://cache?hunter2", "unknown parameter"],
  ["redis://cache?ca=/ca.pem", "ca needs TLS"],
  ["rediss://cache?verify=no", "true or false"],
  ["rediss://cache?servername=10.0.0.1", "a name, not an address"],
  ["redis+sentinel://a/main?sentinel_username=hunter2", "needs sentinel_password"],
  ["rediss://cache?cert=/cert.pem", "go together"],
  ["rediss://cache?ca=/no/such/file", "ca file cannot be read (ENOENT)"],
  ["rediss://cache?ca=LICENSE", "not in PEM format"],
])("%j is refused, without its password", (url, why) => {
  expect(() => parseUrl(url)).toThrow(why);
  expect(() => parseUrl(url)).not.toThrow("hunter2");
});
