// A project with an `Auth` object, an app, an embedder, a real provider's client, and a JavaScript graph too.
import { Client } from "@langchain/langgraph-sdk";
import { describe, expect, test } from "vitest";
import { connect } from "../support/client.ts";
import { completes, stop } from "../support/controls.ts";
import { anthropicEvents, block, startProvider } from "../support/servers/providers.ts";
import { anthropicCiting, CITING, PAGE, PICTURE } from "../support/servers/sources.ts";
import { answerTo, sharedPod } from "./support.ts";

const shared = sharedPod("secured");
const as = (name) => ({ headers: { authorization: `Bearer ${name}` } });
const threadOf = (graph, name = "ada") => shared.threadOf(graph, as(name));
const langgraph = (name) =>
  new Client({ apiUrl: `${shared.url}/langgraph`, apiKey: null, defaultHeaders: as(name).headers });
const call = (path, init = {}, name = "ada") =>
  fetch(shared.url + path, { ...init, headers: { ...as(name).headers, ...init.headers } });
const posting = (body) => ({
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify(body),
});

describe("the Auth object", () => {
  test("refuses with its own words, and keeps any other error to itself", async () => {
    const [stranger, broken] = await Promise.all(
      ["eve", "broken"].map((name) => call("/langgraph/threads/x", {}, name)),
    );
    expect([stranger.status, await stranger.text()]).toEqual([401, expect.stringContaining("Who are you?")]);
    expect([broken.status, await broken.text()]).toEqual([401, expect.not.stringContaining("password")]);
  });

  test("marks threads, filters them, and has its most specific handler asked", async () => {
    const { thread_id, metadata } = await langgraph("ada").threads.create({ graphId: "open" });
    expect(metadata).toMatchObject({ owner: "ada" });
    await expect(langgraph("bob").threads.get(thread_id)).rejects.toMatchObject({ status: 404 });
    await expect(langgraph("ada").threads.delete(thread_id)).rejects.toThrow(/403.*The blue team keeps its threads/);
    await expect(langgraph("ada").store.putItem(["forbidden"], "key", {})).rejects.toMatchObject({ status: 403 });
  });

  test("gives its user to the graphs of both languages", async () => {
    expect(await answerTo(await threadOf("whoami"), "hello")).toBe("ada blue ada");
    expect(await answerTo(await threadOf("script", "bob"), "hello")).toBe("JavaScript, bob");
  });

  test("and the app go on answering while a graph blocks its loop, so Stop works", async () => {
    const thread = await threadOf("blocking");
    const run = await thread.say("hello");
    await shared.reaches(thread, "block");
    expect(await (await call("/count")).text()).toBe("0\n1\n2\n");
    await stop(thread, run);
    shared.release(thread);
    expect(thread.lines).toEqual(["user: hello"]);
  });
});

describe("http.app", () => {
  test("serves its routes behind auth, with the user and its lifespan's state", async () => {
    const response = await call("/echo/n%C3%A9", posting({ size: 1 }));
    expect(await response.json()).toEqual({ text: "hello né", user: "ada", body: { size: 1 } });
    expect((await call("/count", {}, "eve")).status).toBe(401);
    expect((await call("/broken")).status).toBe(500);
    await shared.pod.prints(/The route is broken/);
  });

  test("has its middleware around the gateway's routes and its socket", async () => {
    const made = await call("/langgraph/threads", posting({ metadata: { topic: "né" } }));
    expect([made.headers.get("x-guarded"), (await made.json()).metadata.topic]).toEqual(["yes", "né"]);
    expect((await call("/langgraph/threads", posting({ metadata: { topic: "forbidden word" } }))).status).toBe(451);
    await expect(connect(shared.url, { headers: { ...as("ada").headers, "x-banned": "yes" } })).rejects.toThrow(/451/);

    const input = { messages: [{ role: "user", content: "hello" }] };
    const parts = [];
    for await (const part of langgraph("ada").runs.stream(null, "open", { input, streamMode: "values" }))
      parts.push(part);
    expect(parts.findLast(({ event }) => event === "values").data.messages.at(-1).content).toBe("re: hello");
  });

  test("calls the gateway as the request's user, and on a public route as nobody", async () => {
    const [ours, theirs] = [await threadOf("worker", "bob"), await threadOf("worker", "ada")];
    const found = await (await call("/mine", {}, "bob")).json();
    expect([found.includes(ours.id), found.includes(theirs.id)]).toEqual([true, false]);
    expect(await (await call("/public/mine", {}, "bob")).json()).toBe(401);
  });
});

test("a graph starts a run of a closed graph as its own user", async () => {
  const started = await answerTo(await threadOf("starter", "bob"), "hello");
  const thread = await (await connect(shared.url, as("bob"))).follow(started, { after_seq: 0 });
  await thread.event("run.completed");
  expect(thread.lines).toEqual(["user: work", "answer: re: work"]);
  await expect(langgraph("ada").threads.get(started)).rejects.toMatchObject({ status: 404 });
});

describe("long-term memory", () => {
  test("is searched with the project's embedder, and belongs to its user", async () => {
    const thread = await threadOf("memory");
    for (const text of ["a cat", "a dog"]) await completes(thread, thread.say(text));
    expect(await answerTo(thread, "it purrs")).toBe("['a cat'] [('notes',)]");
    expect(await answerTo(await threadOf("memory", "bob"), "it purrs")).toBe("[] [('notes',)]");
  });

  test("takes the place of an empty InMemoryStore, which refuses a thread that has no user", async () => {
    const [ada, bob] = [await threadOf("held"), await threadOf("held", "bob")];
    await completes(ada, ada.say("milk"));
    expect(await answerTo(ada, "thread")).toMatch(/cannot tell whose memory is meant/);
    expect([await answerTo(bob, "eggs"), await answerTo(ada, "tea")]).toEqual(["nothing", "milk"]);
    expect((await langgraph("ada").store.getItem(["held"], "last")).value).toEqual({ text: "tea" });
  });
});

test("a provider's client gets a picture, and its thinking, calls, citations and usage are shown", async () => {
  const provider = await startProvider((_, number) =>
    number === 1
      ? anthropicEvents(
          block.thinking("Let me ", "look."),
          block.tool("tool_use", "toolu_1", "quick", '{"note"', ':"rome"}'),
        )
      : anthropicCiting(),
  );
  const thread = await threadOf("claude");
  const content = [
    { type: "text", text: "Where is this?" },
    { type: "image", mimeType: "image/png", data: PICTURE },
  ];
  const input = { messages: [{ role: "user", content }] };
  const { run_id } = await thread.send("enqueue", { input, context: { provider: provider.url } });
  const { type, payload } = await thread.ended(run_id);

  expect([type, payload.usage.output_tokens]).toEqual(["run.completed", 10]);
  expect(provider.requests[0].body.messages[0].content[1].source).toMatchObject({
    media_type: "image/png",
    data: PICTURE,
  });
  expect(thread.lines.slice(1, 3)).toEqual(["thinking: Let me look.", "tool quick ok"]);
  expect(thread.view.messages.at(-1)).toMatchObject({ text: CITING.text, citations: [{ url: PAGE.url }] });
});

test("a shutdown ends the app's lifespan", async () => {
  shared.pod.signal("SIGTERM");
  expect(await shared.pod.exited).toBe(0);
  expect(shared.pod.printed.stdout).toContain("the lifespan has ended");
});
