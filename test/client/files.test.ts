import { expect, test } from "vitest";
import { gate } from "../support/graphs.ts";
import { endsWith, proxiedThread, streaming } from "./support.ts";

const fileOf = (name) => new File([`Text of ${name}`], name, { type: "text/plain" });

/** Each user message, as its text and the names of its files. */
const sentIn = ({ messages }) =>
  messages
    .filter(({ kind }) => kind === "user")
    .map(({ text, input }) =>
      [text, ...[input?.messages[0].content].flat().flatMap((block) => block?.name ?? [])].join(" "),
    );

test("a message waits for its files and keeps its place, while a stop does not wait for them", async () => {
  const { open, opened } = gate();
  const { client, thread } = await proxiedThread({ fetch: (...request) => opened.then(() => fetch(...request)) });
  await thread.send("wait");
  await streaming(thread);
  const regretted = thread.send({ text: "regretted", files: [fileOf("a")] });
  void thread.send({ files: [fileOf("b"), fileOf("c")] });
  void thread.send({ input: { messages: [{ role: "user", content: "with" }] }, files: [fileOf("d")] });
  void thread.send("last");
  await thread.stop();
  expect(thread.state.pending.map(({ uploads }) => uploads?.map(({ progress }) => progress))).toEqual([
    [0],
    [0, 0],
    [0],
    undefined,
  ]);

  expect(client.withdraw(thread.state.pending[0].key)).toBe(true);
  expect((await regretted).status).toBe("failed");
  open();
  await endsWith(thread, "answer: re: last");
  expect(sentIn(thread.state.view)).toEqual(["wait", " b c", "with d", "last"]);
});

test("an upload that is cut off is tried again, and after three tries its message can be retried whole", async () => {
  let cuts = 1;
  const flaky = (...request) => (cuts-- > 0 ? Promise.reject(new TypeError("fetch failed")) : fetch(...request));
  const { thread } = await proxiedThread({ fetch: flaky });
  expect((await thread.send({ text: "one", files: [fileOf("a")] })).run_id).toBeDefined();
  cuts = 3;
  const { key, error } = await thread.send({ text: "two", files: [fileOf("b")] });
  expect(error.code).toBe("unavailable");
  const { run_id } = await thread.retry(key);
  const view = await thread.until(({ run }) => run?.run_id === run_id && run.status === "completed");
  expect([sentIn(view), thread.state.pending]).toEqual([["one a", "two b"], []]);
});

test("closing the client ends an upload, and the messages behind it", async () => {
  const { client, thread } = await proxiedThread({ fetch: () => new Promise(() => {}) });
  const sending = [thread.send({ files: [fileOf("a")] }), thread.send("behind")];
  client.close();
  expect((await Promise.all(sending)).map(({ error }) => error.message)).toEqual(
    Array(2).fill("The client was closed."),
  );
});
