import { createAgent, modelRetryMiddleware } from "langchain";
import { expect, test } from "vitest";
import { chatWith } from "../dialects/ai-sdk/chat.ts";
import { completes } from "../support/controls.ts";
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

test("a file stays when the provider was only down", async () => {
  const { provider, chat } = await chatting("OpenAI", [{ status: 503 }]);
  await chat.sendMessage({ text: "A cat", files: [files.png] });
  await chat.sendMessage({ text: "Well?" });
  expect(chat.finishes).toEqual(["error", "stop"]);
  expect(lastSent(provider)).toContain(dataOf(files.png));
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
