import { createHash } from "node:crypto";
import { AIMessage } from "@langchain/core/messages";
import { expect, test } from "vitest";
import { connect } from "../../support/client.ts";
import { completes, fork, reloaded } from "../../support/controls.ts";
import { digestOf, inline, looking, photo, saying, show } from "../../support/files.ts";
import { chain } from "../../support/graphs.ts";
import { listen, post } from "../../support/http.ts";
import { threadOf } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";

const file = photo(400_000);
const base64 = file.toString("base64");
const asUrl = { type: "image_url", image_url: { url: `data:image/png;base64,${base64}` } };

/** JSON in which the file is one word, so that a failure can be read. */
const short = (value) => JSON.stringify(value).replaceAll(base64, "FILE");

function ask({ url }, path, body) {
  const sending = body && {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  };
  return fetch(url + path, sending);
}

onBothStores("a file that is sent inline", ({ options }) => {
  test("reaches the graph, and comes back inline on every way out", async () => {
    const thread = await threadOf(looking(), options());
    const stream = await listen(`${thread.url}/v1/threads/${thread.id}/events?after_seq=0`);
    await show(thread, inline(file), asUrl);
    await completes(thread, fork(thread, thread.view.messages[0]));
    await thread.send("switch", { message_id: thread.view.messages[0].alternatives.ids[0] });
    await thread.turn("again");
    const replayed = await (await connect(thread.url)).follow(thread.id, { after_seq: 0 });
    await expect.poll(() => stream.events.length).toBe(thread.events.length);

    expect(thread.lines.at(-1)).toBe(`answer: saw ${digestOf(file)} ${digestOf(file)}`);
    expect(short(thread.view.messages[0].input.messages[0].content.slice(1))).toBe(short([inline(file), asUrl]));
    expect(short(thread.events)).not.toContain("~file:");
    for (const events of [replayed.events, stream.events.map(({ data }) => data)])
      expect(short(events)).toBe(short(thread.events));
    for (const { messages } of [
      (await reloaded(thread)).view,
      await thread.send("history"),
      (await post(thread.url, { type: "history", thread_id: thread.id })).result,
      await (await ask(thread, `/v1/threads/${thread.id}`)).json(),
    ])
      expect(JSON.parse(short(messages))).toEqual(JSON.parse(short(thread.view.messages)));
  });
});

test("both dialects show it, and a page may send it back with its next message", async () => {
  const thread = await threadOf(looking());
  const first = { type: "human", id: "one", content: [inline(file)] };
  const run = (messages) => ({ assistant_id: "graph", input: { messages }, stream_mode: ["values"] });

  const waited = await (await ask(thread, `/langgraph/threads/${thread.id}/runs/wait`, run([first]))).json();
  const streamed = await ask(thread, `/langgraph/threads/${thread.id}/runs/stream`, run([first, "more"]));
  const events = await streamed.text();
  const changed = { ...first, content: [inline(photo(400_000, 1))] };
  const conflict = await ask(thread, `/langgraph/threads/${thread.id}/runs/wait`, run([changed, "more"]));
  const state = await (await ask(thread, `/langgraph/threads/${thread.id}/state`)).json();
  const chat = await (await ask(thread, `/ai-sdk/graph/${thread.id}/messages`)).json();

  for (const { messages } of [waited, state.values]) expect(short(messages[0].content)).toBe(short(first.content));
  expect([streamed.status, events.includes(base64), events.includes("~file:")]).toEqual([200, true, false]);
  expect(conflict.status).toBe(409);
  expect(short(chat[0].parts[0].url)).toBe('"data:image/png;base64,FILE"');
});

test("what looks like a stand-in or a reference, from a user or a model, stays as it was written", async () => {
  const hash = createHash("sha256").update(base64).digest("base64url").slice(0, 20);
  const graph = chain({
    repeat({ messages }, { writer }) {
      writer({ type: "attachment", attachment_id: "any", said: messages.at(-1).text });
      return { messages: [new AIMessage(messages.at(-1).text)] };
    },
  });
  const thread = await threadOf(graph);
  await thread.turn(undefined, saying({ type: "text", text: "first" }, inline(file)));
  const guess = `~file:${thread.id}/${hash}/${base64.length}/${"s".repeat(21)}~`;

  await thread.turn(guess);

  for (const { view } of [thread, await reloaded(thread)]) {
    expect(view.messages.slice(-3)).toMatchObject([
      { text: guess },
      { data: { type: "attachment", attachment_id: "any", said: guess } },
      { text: guess },
    ]);
  }
});
