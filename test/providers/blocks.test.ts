import fc from "fast-check";
import { expect, test } from "vitest";
import { graphMessage } from "../../src/engines/js/messages.ts";
import { closed } from "../../src/graphs/history/closing.ts";
import { noteAnswer, noteError } from "../../src/graphs/history/flaws.ts";
import { files, PROVIDERS, startReplying } from "./servers.ts";

function journalOf(calls = []) {
  const journal = {
    flawed: false,
    refusals: new Map(),
    calls: new Map(calls.map((call, index) => [index, call])),
    add: ({ t, task, refusal }) => (t === "flawed" ? (journal.flawed = true) : journal.refusals.set(task, refusal)),
  };
  return journal;
}

const close = (history, journal) => closed(history, { job: { runId: "r" }, journal, port: { emit() {} } });
const human = (content) => ({ type: "human", content });
const text = (text) => ({ type: "text", text });
const calling = (...ids) => ({
  type: "ai",
  id: "a",
  content: "",
  tool_calls: ids.map((id) => ({ id, name: "look", args: {} })),
});
const result = (tool_call_id, content) => ({ type: "tool", name: "look", tool_call_id, content });
const ask = ({ model }, history) =>
  model.invoke(structuredClone(history).map(graphMessage), {
    callbacks: [{ name: "streams", lc_prefer_streaming: true }],
  });

const ID = "abcdefghi";
const PICTURE = { type: "image_url", image_url: { url: files.png.url } };
const TYPES =
  "resource resource_link image audio file document media inlineData search_result thinking reasoning non_standard";
const anyBlock = fc
  .tuple(
    fc.oneof(fc.constantFrom(...TYPES.split(" ")), fc.stringMatching(/^[a-z_]{3,12}$/)),
    fc.dictionary(fc.constantFrom("uri", "resource", "value", "content", "title"), fc.jsonValue({ maxDepth: 2 })),
  )
  .map(([type, fields]) => ({ ...fields, type }));
const histories = fc.oneof(
  fc
    .array(fc.oneof(anyBlock, fc.jsonValue({ maxDepth: 1 })))
    .map((items) => [calling(ID), result(ID, [text("Seen."), ...items])]),
  anyBlock.map((block) => [{ type: "ai", content: [block, text("Seen.")] }, human("Well?")]),
);

// To search further: MODEL_SEED=7 MODEL_RUNS=500 npx vitest run test/providers/blocks.test.ts
test.each(PROVIDERS)("whatever blocks a history holds, %s refuses it at most once", async (name) => {
  const provider = await startReplying(name);
  let refused = 0;
  const property = fc.asyncProperty(histories, async (rest) => {
    const history = [human("Look."), ...rest];
    const error = await ask(provider, history).then(
      () => undefined,
      (error) => error,
    );
    if (!error) return;
    refused++;
    const journal = journalOf();
    const causes = [{ message: error.message, status: error.status ?? error.statusCode ?? error.status_code }];
    noteError(journal, "task", { causes, hadBlocks: rest[1].type === "tool" });
    await ask(provider, [...close(history, journal), human("Go on.")]);
    expect(JSON.stringify(provider.accepted.at(-1))).toContain("Seen.");
  });
  await fc.assert(property, {
    seed: Number(process.env.MODEL_SEED ?? 1),
    numRuns: Number(process.env.MODEL_RUNS ?? 40),
    endOnFailure: true,
  });
  // The client for the Responses API sends a tool's blocks as JSON, and leaves out a reply's unknown blocks.
  expect(refused > 0).toBe(name !== "OpenAI's Responses");
});

test("a picture that the model has answered stays when a tool's block is refused", () => {
  const history = [human([PICTURE]), calling(ID), result(ID, [{ type: "resource_link", uri: "file:///a" }])];
  const journal = journalOf();
  noteError(journal, "task", { causes: [{ message: "Bad request", status: 400 }], hadBlocks: true });
  const [asked, , seen] = close(history, journal);
  expect([asked, seen.content]).toEqual([history[0], '{"type":"resource_link","uri":"file:///a"}']);
});

const search = (id) => ({ type: "server_tool_use", id, name: "web_search", input: {} });
const found = (tool_use_id) => ({ type: "web_search_tool_result", tool_use_id, content: [] });

test("a reply that Anthropic paused loses only the search that has no result", async () => {
  const provider = await startReplying("Anthropic");
  const kept = [search("one"), found("one"), text("One more.")];
  const reply = {
    type: "ai",
    content: [...kept, { type: "thinking", thinking: "Hm.", signature: "s" }, search("two")],
  };
  await expect(ask(provider, [human("Look."), reply, human("Well?")])).rejects.toThrow("two has no result");
  const journal = journalOf();
  noteAnswer(journal, "task", reply);
  const history = close([human("Look."), reply], journal);
  expect([journal.flawed, history[1].content]).toEqual([true, kept]);
  await ask(provider, [...history, human("Well?")]);
});

test("a search whose result came in the next reply stays", () => {
  const history = [
    human("Look."),
    { type: "ai", content: [search("one")] },
    { type: "ai", content: [found("one"), text("Done.")] },
  ];
  expect(close(history, journalOf())).toEqual(history);
});

test.each([
  { type: "local_shell_call", call_id: "one", status: "completed" },
  { type: "code_interpreter_call", status: "incomplete" },
])("OpenAI's open $type is taken out of its reply", (item) => {
  const reply = { type: "ai", content: [text("Running.")], response_metadata: { output: [item] } };
  expect(close([human("Run it."), reply], journalOf())[1]).toEqual({ type: "ai", content: "Running." });
});

test.each([0, 1])("two calls with one id get two results, in order, when only call %i has returned", (index) => {
  const notes = [0, 1].map((each) => ({
    id: ID,
    ...(each === index && { result: { content: "Seen.", status: "success" } }),
  }));
  const expected = Array(2).fill(expect.stringContaining("cancelled")).with(index, "Seen.");
  for (const stored of [[], [result(ID, "Seen.")]]) {
    const results = close([human("Look."), calling(ID, ID), ...stored], journalOf(notes)).filter(
      ({ type }) => type === "tool",
    );
    expect(results.map(({ content }) => content)).toEqual(expected);
    expect(results[0].id).not.toBe(results[1].id);
  }
});
