import { readFileSync } from "node:fs";
import { join } from "node:path";
import { DefaultChatTransport } from "ai";
import { expect, test } from "vitest";
import { digestOf, looking, photo, upload } from "../support/files.ts";
import { startGateway, threadOf } from "../support/pods.ts";
import { ROOT } from "../support/programs.ts";
import { chatOn } from "./ai-sdk/chat.ts";

async function ask({ url }, path, body) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(url + path, body && { method: "POST", headers, body: JSON.stringify(body) });
  return { status: response.status, body: await response.json() };
}

const filePart = (file) => ({
  type: "file",
  mediaType: "image/png",
  url: `data:image/png;base64,${file.toString("base64")}`,
});

test("a LangGraph history of a thousand states of a long thread is a shorter page, and paging goes on", async () => {
  const thread = await threadOf(looking());
  const messages = Array.from({ length: 100 }, (_, index) => ({ role: "user", content: `message ${index}` }));
  for (let turn = 0; turn < 30; turn++) await thread.turn(undefined, { input: { messages } });
  const history = async (body) => (await ask(thread, `/langgraph/threads/${thread.id}/history`, body)).body;

  const page = await history({ limit: 1000 });
  const [next] = await history({ limit: 1, before: page.at(-1).checkpoint });

  expect(page[0].values.messages).toHaveLength(3030);
  expect(page.length).toBeGreaterThanOrEqual(10);
  expect(JSON.stringify(page).length).toBeLessThan(10_000_000);
  expect(next.checkpoint).toEqual(page.at(-1).parent_checkpoint);
});

test("an answer past answer_bytes is refused by name, and the thread still takes a turn", async () => {
  const limits = { answer_bytes: 1_000_000, bytes_per_second: 2 ** 30, sent_bytes_per_second: 2 ** 30 };
  const thread = await threadOf(looking(), { limits });
  for (let turn = 0; turn < 3; turn++) await thread.turn(`${turn} ${"word ".repeat(400_000)}`);

  for (const [path, body] of [[`/langgraph/threads/${thread.id}/state`], [`/ai-sdk/graph/${thread.id}/messages`]]) {
    const answer = await ask(thread, path, body);
    expect([answer.status, JSON.stringify(answer.body)]).toEqual([
      413,
      expect.stringContaining("answer_bytes is 1000000"),
    ]);
  }
  const run = { assistant_id: "graph", input: { messages: ["short"] } };
  const { body } = await ask(thread, `/langgraph/threads/${thread.id}/runs/wait`, run);
  expect(body.messages.at(-2).content).toBe("short");
});

test("a search of threads counts them all as one answer, and can select less", async () => {
  const limits = { answer_bytes: 1_000_000 };
  const first = await threadOf(looking(), { limits });
  const others = await Promise.all([1, 2, 3].map(() => first.client.create("graph")));
  for (const thread of [first, ...others]) await thread.turn("word ".repeat(100_000));
  const search = (body) => ask(first, "/langgraph/threads/search", body);

  expect(JSON.stringify((await search({})).body).slice(0, 300)).toContain("answer_bytes is 1000000");
  expect((await search({ limit: 2 })).body).toHaveLength(2);
  expect((await search({ select: ["thread_id"] })).body).toHaveLength(4);
  const repeated = await search({ limit: 2, extract: { a: "values", b: "values", c: "values" } });
  expect(JSON.stringify(repeated.body).slice(0, 300)).toContain("answer_bytes is 1000000");
  const ofOne = await search({ limit: 1, extract: { a: "values", b: "values", c: "values", d: "values" } });
  expect(JSON.stringify(ofOne.body).slice(0, 300)).toContain("answer_bytes is 1000000");
});

test("useChat is told how to send only what is new, and then sends any number of photos", async () => {
  const { url } = await startGateway({ agent: looking() }, { limits: { frame_bytes: 500_000 } });
  const photos = [0, 1, 2, 3].map((seed) => photo(150_000, seed));
  const whole = chatOn(url, { id: "whole" });
  for (const file of photos.slice(0, 3)) await whole.sendMessage({ text: "look", files: [filePart(file)] });
  expect(whole.error.message).toMatch(/frame_bytes is 500000.*prepareSendMessagesRequest/);

  const [, documented] = /^const onlyNew = ([^]*?\n\});$/m.exec(readFileSync(join(ROOT, "docs/ai-sdk.md"), "utf8"));
  const { default: prepareSendMessagesRequest } = await import(
    `data:text/javascript,${encodeURIComponent(`export default ${documented}`)}`
  );
  const transport = new DefaultChatTransport({ api: `${url}/ai-sdk/agent`, prepareSendMessagesRequest });
  const chat = chatOn(url, { transport });
  for (const file of photos) await chat.sendMessage({ text: "look", files: [filePart(file)] });
  await chat.regenerate();
  expect(chat.lines().at(-1)).toBe(`text: saw ${photos.map(digestOf).join(" ")}`);
  await chat.sendMessage({ text: "no photo", messageId: chat.messages[2].id });
  expect(chat.lines().slice(-2)).toEqual(["user: no photo", `text: saw ${digestOf(photos[0])}`]);
});

test("useChat refers to an upload by its URL, and gets that back", async () => {
  const { url } = await startGateway({ agent: looking() }, { basePath: "/agent" });
  const chat = chatOn(url);
  await chat.sendMessage({ text: "hi" });
  const file = photo(5000);
  const { attachment_id } = await upload({ url, id: chat.id }, file, { name: "cat.png" });
  const path = `/v1/threads/${chat.id}/attachments/${attachment_id}`;

  await chat.sendMessage({ text: "look", files: [{ type: "file", mediaType: "image/png", url: url + path }] });

  expect(chat.lines().at(-1)).toBe(`text: saw ${digestOf(file)}`);
  expect((await chat.history()).at(-2).parts[0]).toEqual({
    type: "file",
    mediaType: "image/png",
    filename: "cat.png",
    url: `/agent${path}`,
  });
});
