import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { ChatAnthropic } from "@langchain/anthropic";
import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { ChatGoogleGenerativeAI } from "@langchain/google-genai";
import { ChatOpenAI } from "@langchain/openai";
import { createAgent, createMiddleware } from "langchain";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { reloaded } from "../../support/controls.ts";
import { asking, chain, toolCalls } from "../../support/graphs.ts";
import { startProvider } from "../../support/servers/providers.ts";
import * as sources from "../../support/servers/sources.ts";
import { afterTurn, payloads, replying, shown, toolOf, wire } from "../../support/turns.ts";

const { CITING, PAGE, PICTURE } = sources;
const python = JSON.parse(
  readFileSync(new URL("../../fixtures/answers/python.json", import.meta.url), "utf8"),
).messages;

const base = { model: "test", apiKey: "none", maxRetries: 0 };
const clients = {
  openAI: (baseURL, fields) =>
    new ChatOpenAI({ ...base, ...fields, useResponsesApi: true, configuration: { baseURL } }),
  anthropic: (anthropicApiUrl, fields) =>
    new ChatAnthropic({ ...base, ...fields, anthropicApiUrl }).bindTools([
      { type: "web_search_20250305", name: "web_search" },
    ]),
  gemini: (baseUrl, fields) => new ChatGoogleGenerativeAI({ ...base, ...fields, baseUrl }),
};

async function modelOf(provider, events, fields?) {
  return clients[provider]((await startProvider(() => events)).url, fields);
}

const returning = (message) => chain({ chat: () => ({ messages: [new AIMessage(structuredClone(message))] }) });

/** A graph for each form that a provider's answer can have: of either language's client, in its own or the standard form. */
function formsOf(providers, kind) {
  return providers.flatMap((provider) => {
    const name = provider + kind;
    const real = (outputVersion) => async () =>
      chain({ chat: asking(await modelOf(provider, Reflect.get(sources, name)(), { outputVersion })) });
    return [
      [`${provider} in JavaScript`, real("v0")],
      [`${provider} in JavaScript, standard`, real("v1")],
      [`${provider} in Python`, () => returning(python[`${name} default`])],
      [`${provider} in Python, standard`, () => returning(python[`${name} v1`])],
    ];
  });
}

const answerIn = (thread) => thread.view.messages.find(({ kind }) => kind === "text");
const filesIn = (thread) => thread.view.messages.filter(({ kind }) => kind === "file");

async function download(thread, { attachment_id }) {
  const response = await fetch(`${thread.url}/v1/threads/${thread.id}/attachments/${attachment_id}`);
  return Buffer.from(await response.arrayBuffer()).toString("base64");
}

describe("citations", () => {
  test.each(formsOf(["openAI", "anthropic", "gemini"], "Citing"))("of %s", async (name, make) => {
    const thread = await afterTurn(await make());
    for (const { text, citations } of [answerIn(thread), answerIn(await reloaded(thread))]) {
      expect(text).toBe(CITING.text);
      expect(citations).toMatchObject([PAGE]);
      expect(text.slice(citations[0].start, citations[0].end)).toBe(CITING.cited);
    }
    expect(wire(thread)).not.toContain("SECRET");

    const { text, citations } = answerIn(await afterTurn(await make(), { citations: true }));
    expect(citations).toMatchObject([PAGE, { title: "SECRET.pdf" }]);
    if (name.startsWith("openAI")) expect(citations[1]).toEqual({ title: "SECRET.pdf" });
    else
      expect([citations[1].quote, text.slice(citations[1].start, citations[1].end)]).toEqual([
        "SECRET hours",
        CITING.private,
      ]);
  });

  test.each([
    [{ show: "all" }, 1],
    [{ open: true }, 2],
    [{ open: true, citations: false }, 1],
  ])("with %j there are %i", async (rules, count) => {
    const thread = await afterTurn(returning(python["anthropicCiting default"]), rules);
    expect(answerIn(thread).citations).toHaveLength(count);
  });

  test("of a search result from the graph's own tool are private, although they have an address", async () => {
    const result = { title: "SECRET", url: "https://wiki.example.com/SECRET" };
    const content = [
      {
        type: "text",
        text: "A.",
        citations: [{ type: "search_result_location", title: "SECRET", source: result.url }],
      },
      {
        type: "text",
        text: "B.",
        annotations: [{ type: "citation", source: "search", ...result, startIndex: 0, endIndex: 1 }],
      },
    ];
    expect(wire(await afterTurn(returning({ content })))).not.toContain("SECRET");
    expect(answerIn(await afterTurn(returning({ content }), { citations: true })).citations).toEqual([
      { ...result, start: 0, end: 2 },
      { ...result, start: 2, end: 4 },
    ]);
  });

  test("keep no address that is not the web's", async () => {
    const annotations = [
      { type: "url_citation", url: "javascript:alert(1)", title: "Here", start_index: 0, end_index: 9 },
    ];
    const thread = await afterTurn(returning({ content: [{ type: "text", text: "A.", annotations }] }));
    expect(answerIn(thread).citations).toEqual([{ title: "Here", start: 0, end: 2 }]);
  });

  test("of Gemini, which are not in its message, outlast holding", async () => {
    const model = await modelOf("gemini", sources.geminiCiting());
    expect(answerIn(await afterTurn(createAgent({ model }), { hold: true })).citations).toMatchObject([PAGE]);
  });
});

describe("a picture", () => {
  test.each(formsOf(["openAI", "gemini"], "Picture"))("of %s is an attachment", async (_, make) => {
    const thread = await afterTurn(await make());
    expect(filesIn(await reloaded(thread))).toMatchObject([{ media_type: "image/png", bytes: 70 }]);
    expect(await download(thread, filesIn(thread)[0])).toBe(PICTURE);
    expect(wire(thread)).not.toContain(PICTURE);
  });

  test("before Gemini's text leaves no empty thought, and belongs to the text's reply", async () => {
    const model = await modelOf("gemini", sources.geminiPicture(PICTURE, "A dot."));
    const thread = await afterTurn(chain({ outer: chain({ chat: asking(model) }) }));
    expect(shown(thread)).toEqual(["answer: A dot.", "file"]);
    expect(filesIn(thread)[0].reply_id).toBe(answerIn(thread).id);
  });

  test("is stored once, for the transcript and the graph's state together", async () => {
    const data = randomBytes(750_000).toString("base64");
    const model = await modelOf("gemini", sources.geminiPicture(data));
    // A second copy would take the thread past this limit.
    const limits = { thread_bytes: 1.5 * data.length };
    const chat = ({ messages }) => (messages.length > 1 ? {} : asking(model)({ messages }));
    const thread = await afterTurn(chain({ chat }), {}, { limits });
    expect(await download(thread, filesIn(thread)[0])).toBe(data);
    expect((await thread.turn("again")).type).toBe("run.completed");
  });

  test("is taken back when a node takes it out of the answer", async () => {
    const content = [
      { type: "text", text: "Here." },
      { type: "image", mimeType: "image/png", data: PICTURE },
    ];
    const strip = ({ messages }) => ({ messages: [new AIMessage({ id: messages.at(-1).id, content: "Here." })] });
    expect(shown(await afterTurn(chain({ chat: returning({ content }), strip })))).toEqual(["answer: Here."]);
  });
});

describe("what a tool returns beside its text", () => {
  const agentWith = (each, middleware = []) =>
    createAgent({ model: replying([toolCalls({ name: "find" })], ["Done."]), tools: [each], middleware });
  const options = { name: "find", description: "Finds.", schema: z.object({}), responseFormat: "content_and_artifact" };
  const withArtifact = (middleware?) =>
    agentWith(
      tool(() => ["Two found.", [{ id: "SECRET" }, { id: 2 }]], options),
      middleware,
    );
  const theCall = (thread) => thread.view.messages.find(({ kind }) => kind === "tool");

  test("summary gets the artifact, which stays private", async () => {
    const summary = (result, { artifact }) => `${result} ${artifact.length}`;
    const thread = await afterTurn(withArtifact(), { show: "all", tools: { find: { summary } } });
    expect(theCall(thread).summary).toBe("Two found. 2");
    expect(wire(thread)).not.toContain("SECRET");
  });

  test.each([[{ tools: { find: { artifact: true } } }], [{ open: true }]])("%j shows the artifact", async (rules) => {
    expect(theCall(await afterTurn(withArtifact(), rules)).artifact).toEqual([{ id: "SECRET" }, { id: 2 }]);
  });

  test("an artifact that a later hook drops is taken back", async () => {
    const beforeModel = ({ messages }) => ({ messages: [Object.assign(messages.at(-1), { artifact: undefined })] });
    const graph = withArtifact([createMiddleware({ name: "Drop", beforeModel })]);
    const thread = await afterTurn(graph, { tools: { find: { artifact: true } } });
    expect(payloads(thread, "tool.result").map(({ artifact }) => artifact?.length)).toEqual([2, undefined]);
  });

  test.each([
    ["a standard block", { type: "image", mimeType: "image/png", data: PICTURE }],
    ["a data URL", { type: "image_url", image_url: { url: `data:image/png;base64,${PICTURE}` } }],
    ["Anthropic's block", { type: "image", source: { type: "base64", media_type: "image/png", data: PICTURE } }],
  ])('show: "all" keeps blocks as blocks, and makes an attachment of %s', async (_, picture) => {
    const text = { type: "text", text: "A dot." };
    const thread = await afterTurn(agentWith(toolOf("find", () => [text, picture])), { show: "all" });
    const { summary } = theCall(thread);
    expect(summary).toMatchObject([text, { type: "attachment", media_type: "image/png", bytes: 70 }]);
    expect(await download(thread, summary[1])).toBe(PICTURE);
  });
});
