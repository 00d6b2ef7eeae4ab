import { ChatAnthropic } from "@langchain/anthropic";
import { tool } from "@langchain/core/tools";
import { ChatGoogleGenerativeAI } from "@langchain/google-genai";
import { ChatOpenAI } from "@langchain/openai";
import { validateUIMessages } from "ai";
import { createAgent } from "langchain";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { asking, chain, toolCalls } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { startProvider } from "../support/servers/providers.ts";
import * as sources from "../support/servers/sources.ts";
import { replying } from "../support/turns.ts";
import { PAGES, textOn } from "./pages.ts";

const { CITING, PAGE, PICTURE, ...STREAMS } = sources;
const base = { model: "test", apiKey: "none", maxRetries: 0 };
const CLIENTS = {
  openAI: (baseURL) => new ChatOpenAI({ ...base, useResponsesApi: true, configuration: { baseURL } }),
  anthropic: (anthropicApiUrl) =>
    new ChatAnthropic({ ...base, anthropicApiUrl }).bindTools([{ type: "web_search_20250305", name: "web_search" }]),
  gemini: (baseUrl) => new ChatGoogleGenerativeAI({ ...base, baseUrl }),
};

async function answering(provider, kind) {
  const { url } = await startProvider(() => STREAMS[provider + kind]());
  return chain({ chat: asking(CLIENTS[provider](url)) });
}

const partsIn = (messages) => messages.at(-1).parts;
const ofRole = (messages, wanted) => messages.find(({ role, type }) => (role ?? type) === wanted);

/** Where each client has a citation, the URL of a picture, and a call's result with its artifact. */
const OF_AG_UI = {
  cited: (messages) => ofRole(messages, "assistant").metadata.citations,
  picture: (messages) => ofRole(messages, "activity").content.source.value,
  result(messages) {
    const { content, metadata } = ofRole(messages, "tool");
    return [content[0], content[1].source.value, metadata.artifact];
  },
};
const OF_LANGGRAPH = {
  cited: (messages) =>
    ofRole(messages, "ai")
      .content.flatMap(({ annotations = [] }) => annotations)
      .map(({ url, title, startIndex: start, endIndex: end }) => ({ url, title, start, end })),
  picture: (messages) => ofRole(messages, "ai").content.find(({ type }) => type === "image").url,
  result(messages) {
    const { content, artifact } = ofRole(messages, "tool");
    return [content[0], content[1].url, artifact];
  },
};
const FORMS = {
  useChat: {
    cited: (messages) =>
      partsIn(messages).flatMap(({ type, url, title, providerMetadata }) =>
        type === "source-url" ? { url, title, ...providerMetadata.threadwire } : [],
      ),
    picture: (messages) => partsIn(messages).find(({ type }) => type === "file").url,
    result(messages) {
      const [{ output }, { data }] = partsIn(messages);
      return [output[0], output[1].url, data.artifact];
    },
  },
  "AG-UI": OF_AG_UI,
  CopilotKit: OF_AG_UI,
  useStream: OF_LANGGRAPH,
  "the older useStream": OF_LANGGRAPH,
};

describe.each(Object.entries(FORMS))("%s, live and after a reload,", (name, form) => {
  /** The page that sent a message, and one that has loaded the thread since. */
  async function afterTurn(agent) {
    const { url } = await startGateway({ agent });
    const live = PAGES[name](url, "chat");
    await live.say("Hi");
    const reloaded = PAGES[name](url, "chat");
    await reloaded.load();
    if (name === "useChat") await validateUIMessages({ messages: reloaded.messages() });
    const download = async (path) => Buffer.from(await (await fetch(url + path)).arrayBuffer()).toString("base64");
    return { pages: [live, reloaded], download };
  }

  test.each(Object.keys(CLIENTS))("has the page that %s cites, with the words that it supports", async (provider) => {
    for (const page of (await afterTurn(await answering(provider, "Citing"))).pages) {
      await expect.poll(() => form.cited(page.messages())).toMatchObject([PAGE]);
      const [{ start, end }] = form.cited(page.messages());
      expect(CITING.text.slice(start, end)).toBe(CITING.cited);
      expect(textOn(page).split(CITING.cited)).toHaveLength(2);
      expect(page.received()).not.toContain("SECRET");
    }
  });

  test.each(["openAI", "gemini"])("has the picture that %s makes", async (provider) => {
    const { pages, download } = await afterTurn(await answering(provider, "Picture"));
    for (const page of pages) await expect.poll(() => download(form.picture(page.messages()))).toBe(PICTURE);
  });

  test("has a result's blocks as blocks, and its artifact", async () => {
    const text = { type: "text", text: "A dot." };
    const find = tool(() => [[text, { type: "image", mimeType: "image/png", data: PICTURE }], { rows: 2 }], {
      name: "find",
      description: "Finds.",
      schema: z.object({}),
      responseFormat: "content_and_artifact",
    });
    const graph = createAgent({ model: replying([toolCalls({ name: "find" })], ["Done."]), tools: [find] });
    const { pages, download } = await afterTurn({ graph, show: "all", tools: { find: { artifact: true } } });
    for (const page of pages) {
      await expect.poll(() => textOn(page)).toContain("Done.");
      const [first, picture, artifact] = form.result(page.messages());
      expect([first, await download(picture), artifact]).toEqual([text, PICTURE, { rows: 2 }]);
    }
  });
});
