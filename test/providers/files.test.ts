import { createAgent, modelRetryMiddleware } from "langchain";
import { expect, test } from "vitest";
import { chatWith } from "../dialects/ai-sdk/chat.ts";
import { toolNamed } from "../support/agents.ts";
import { completes } from "../support/controls.ts";
import { asking, chain } from "../support/graphs.ts";
import { threadOf } from "../support/pods.ts";
import { files, PROVIDERS, startReplying } from "./servers.ts";

/** Beside pictures and text, the files that each client can send at all. */
const ALSO_TAKEN = {
  OpenAI: ["pdf", "mp3"],
  "OpenAI's Responses": ["pdf"],
  Anthropic: ["pdf"],
  Gemini: ["pdf", "mp3", "mp4"],
};

const dataOf = ({ url }) => url.split(",")[1];
const lastSent = ({ accepted }) => JSON.stringify(accepted.at(-1));
const LEFT_OUT = "was left out here";

async function chatting(name, replies = [], middleware = []) {
  const provider = await startReplying(name, ...replies);
  return { provider, chat: await chatWith(createAgent({ model: provider.model, middleware })) };
}

test.each(PROVIDERS)("useChat's files reach %s once each, also with an empty text box", async (name) => {
  const { provider, chat } = await chatting(name);
  const sent = ["png", ...(ALSO_TAKEN[name] ?? [])].map((kind) => files[kind]);
  await chat.sendMessage({ text: "", files: [...sent, files.csv] });
  expect([provider.refused, chat.lines().at(-1)]).toEqual([[], "text: Fine."]);
  for (const file of sent) expect(lastSent(provider).split(dataOf(file))).toHaveLength(2);
  expect(lastSent(provider)).toContain(
    JSON.stringify('<file name="towns.csv">\ntown;rain\r\nTromsø;1031\r\n\n</file>'),
  );
  expect((await chat.history())[0].parts).toEqual([...sent, files.csv]);
});

test.each(PROVIDERS)("a picture that %s refuses is left out, and the text and earlier pictures stay", async (name) => {
  const { provider, chat } = await chatting(name);
  await chat.sendMessage({ text: "A cat", files: [files.png] });
  await chat.sendMessage({ text: "A scan", files: [files.tiff] });
  await chat.sendMessage({ text: "Well?" });
  expect([chat.finishes, provider.refused.length]).toEqual([["stop", "error", "stop"], 1]);
  for (const kept of [dataOf(files.png), "A scan", LEFT_OUT]) expect(lastSent(provider)).toContain(kept);
});

test.each([
  [503, "Overloaded."],
  [502, "Bad gateway. Could not download the answer."],
  [500, "<html><script>document.title = 'Down'</script><img alt='image'></html>"],
  [500, "Something went wrong. See the documentation."],
  [400, "API key not valid. Please pass a valid API key."],
  [400, "Your credit balance is too low."],
  [400, "Invalid schema for function 'read_file'."],
  [404, "The model `test-audio-preview` does not exist."],
])("files stay after a %i that says: %s", async (status, words) => {
  const { provider, chat } = await chatting("OpenAI", Array(2).fill({ status, words }));
  await chat.sendMessage({ text: "A cat", files: [files.png] });
  for (const text of ["Well?", "Now?"]) await chat.sendMessage({ text });
  expect(chat.finishes).toEqual(["error", "error", "stop"]);
  expect(lastSent(provider)).toContain(dataOf(files.png));
});

test.each([
  [400, "Error while downloading https://files.example/cat?X-Amz-Credential=abc."],
  [404, "No endpoints found that support image input"],
  [403, "You do not have permission to access the File abc or it may not exist."],
])("a file is left out after a %i that says: %s", async (status, words) => {
  const { provider, chat } = await chatting("OpenAI", [{ status, words }]);
  await chat.sendMessage({ text: "A cat", files: [files.png] });
  await chat.sendMessage({ text: "Well?" });
  expect(lastSent(provider)).toContain(LEFT_OUT);
});

test("a tool's result in blocks, which Ollama's client refuses, is a text from the next turn on", async () => {
  const provider = await startReplying("Ollama", { calls: [["look", "{}"]] });
  const look = toolNamed("look", () => [
    { type: "text", text: "A cat." },
    { type: "image_url", image_url: { url: files.png.url } },
  ]);
  const thread = await threadOf(createAgent({ model: provider.model, tools: [look] }));
  expect((await thread.turn("Look.")).type).toBe("run.failed");
  await completes(thread, thread.say("Well?"));
  expect(provider.accepted.at(-1).messages[2].content).toMatch(/^A cat.\n\[A file was left out/);
});

test("a file stays when the call that was refused was not given it", async () => {
  const provider = await startReplying("OpenAI", { text: ["A cat."] }, { status: 400, words: "Name no image." });
  const title = async () => (await provider.model.invoke("A title?").catch(() => {}), {});
  const chat = await chatWith(chain({ chat: asking(provider.model), title }));
  await chat.sendMessage({ text: "What is it?", files: [files.png] });
  await chat.sendMessage({ text: "Sure?" });
  expect(JSON.stringify(provider.accepted.at(-2))).toContain(dataOf(files.png));
});

test("a refused file is left out also where middleware turns the error into an answer", async () => {
  const { provider, chat } = await chatting("OpenAI", [], [modelRetryMiddleware({ maxRetries: 0 })]);
  await chat.sendMessage({ text: "A scan", files: [files.tiff] });
  await chat.sendMessage({ text: "Well?" });
  expect([chat.lines().at(-1), provider.refused.length]).toEqual(["text: Fine.", 1]);
});

test("a standard block reaches OpenAI, and is left out by name when a later model cannot take it", async () => {
  const [first, second] = [await startReplying("OpenAI"), await startReplying("Ollama")];
  let provider = first;
  const thread = await threadOf(() => createAgent({ model: provider.model }));
  const pdf = {
    type: "file",
    mimeType: "application/pdf",
    data: dataOf(files.pdf),
    metadata: { filename: "bill.pdf" },
  };
  const { run_id } = await thread.send("enqueue", { input: { messages: [{ role: "user", content: [pdf] }] } });
  await completes(thread, run_id);
  expect(lastSent(first)).toContain(files.pdf.url);
  provider = second;
  const failed = await thread.turn("Well?");
  expect((await thread.event("error", failed.run_id)).payload.code).toBe("file_refused");
  await completes(thread, thread.say("Well?"));
  expect(second.accepted[0].messages[0].content).toMatch(/^\[The file "bill.pdf" was left out/);
});
