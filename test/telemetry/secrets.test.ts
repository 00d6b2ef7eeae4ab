import { pino } from "pino";
import { expect, test } from "vitest";
import { maskSecrets } from "../../src/telemetry/secrets.ts";
import { chain } from "../support/graphs.ts";
import { threadOf } from "../support/pods.ts";

test.for([
  "GET https://models.example/v1?alt=sse&key=§&n=1 failed",
  "https://files.example/a?X-Amz-Signature=§&sig=§",
  "cannot reach postgres://app:§@db.internal:5432/app",
  "redis://:§@cache.internal",
  "host=db password=§ user=app",
  "headers: Authorization: Bearer §",
  'sent {"api_key": "§", "key": "diet"}',
  "sent {'x-api-key': '§', 'accessToken': '§'}",
  "x-api-key: §",
])("%s is masked", (text) => {
  expect(maskSecrets(text.replaceAll("§", "s3cr3t-VALUE"))).toBe(text.replaceAll("§", "[masked]"));
});

test("a password with an @ or a slash, a quoted one, a provider's key and a token are masked whole", () => {
  const text = `mysql://me:p@ss@db/x redis://:a/b+c@cache password='a b' Incorrect key sk-proj-${"x".repeat(30)}. eyJhbGc.eyJzdWI.c2ln`;
  expect(maskSecrets(text)).toBe(
    "mysql://me:[masked]@db/x redis://:[masked]@cache password=[masked] Incorrect key [masked]. [masked]",
  );
});

test.for([
  "at run (file:///app/node_modules/@langchain/core/dist/base.js:12:5)",
  "http://localhost:8787/users/ada@example.com?page=2",
  "max_tokens=4096 is more than the limit; Unexpected token: }",
  "status code=429 for task-0123456789abcdef0123",
])("%s is left as it is", (text) => expect(maskSecrets(text)).toBe(text));

test("an error of megabytes that nearly matches all the way is left as it is", () => {
  for (const piece of ["://a:", "a:", "eyJ-", "key", "a", "'key':", "Bearer "]) {
    const text = piece.repeat(2 ** 20 / piece.length);
    expect(maskSecrets(text) === text).toBe(true);
  }
});

test("a graph's error is logged with its cause, and without the keys in either", async () => {
  const lines = [];
  const logger = pino({ level: "info" }, { write: (line) => lines.push(line) });
  const [key, password] = ["AbC123", "hunter2"];
  function fail() {
    const cause = new Error(`no route to postgres://app:${password}@db/app`);
    throw new Error(`GET https://models.example/v1?key=${key} failed`, { cause: new Error(cause.message, { cause }) });
  }
  const thread = await threadOf(chain({ fail }), { logger });
  expect((await thread.turn("hi")).type).toBe("run.failed");
  expect(lines.join()).toMatch(/v1\?key=\[masked\] failed.*app:\[masked\]@db/);
  const { err } = JSON.parse(lines.find((line) => line.includes("the graph failed")));
  expect(err.message.match(/no route/g)).toHaveLength(1);
  expect(lines.join()).not.toMatch(/AbC123|hunter2/);
});
