import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { createAgent, tool } from "langchain";
import { expect, test } from "vitest";
import * as z from "zod";
import { ScriptedModel, toolCalls } from "../support/graphs.ts";
import { ROOT } from "../support/programs.ts";
import { inChromium } from "./setups.ts";

const picture = await readFile(join(ROOT, "docs/console.png"));

inChromium(({ start }) => {
  test("an answer shows its sources at their words, its picture can be saved, and a tool's card has its artifact", async () => {
    const text = "Oban is small. It has **a ferry port**.";
    const annotations = [
      { type: "citation", url: "https://example.com/oban", title: "Ferries", startIndex: 15, endIndex: 39 },
    ];
    const content = [
      { type: "text", text, annotations },
      { type: "image", mimeType: "image/png", data: picture.toString("base64") },
    ];
    const model = new ScriptedModel((messages) => [messages.length === 1 ? toolCalls({ name: "query" }) : { content }]);
    const query = tool(() => ["1 row", { rows: ["Oban"] }], {
      name: "query",
      schema: z.object({}),
      responseFormat: "content_and_artifact",
    });
    const graph = createAgent({ model, tools: [query] });
    const ui = await start({ graph: { graph, citations: true, tools: { query: { artifact: true } } } });
    await ui.say("Tell me of Oban");
    await ui.status("Live · Finished");
    await ui.page.reload();

    await ui.reads(".cited, .citation", "It has ", "a ferry port", ".", "1");
    expect(await ui.page.getByRole("link", { name: "Ferries" }).getAttribute("href")).toBe("https://example.com/oban");
    await ui.page.locator(".tool summary").click();
    await ui.reads(".tool :is(dt, dd)", "Artifact", expect.stringMatching(/rows[^]*Oban/));
    const [download] = await Promise.all([ui.page.waitForEvent("download"), ui.button("Save A picture").click()]);
    expect(download.suggestedFilename()).toBe("A picture.png");
    expect(picture.equals(await readFile(await download.path()))).toBe(true);

    await ui.page.locator(".made").getByRole("button", { name: "Regenerate" }).click();
    await ui.reads(".switcher", "2 / 2");
    await ui.button("Save A picture").waitFor();
  });
});
