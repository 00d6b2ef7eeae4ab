import { join } from "node:path";
import { interrupt } from "@langchain/langgraph";
import axe from "axe-core";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { hasChromium } from "../support/browser.ts";
import { asking, chain, ScriptedModel } from "../support/graphs.ts";
import { startGateway, startPod } from "../support/pods.ts";
import { ROOT } from "../support/programs.ts";
import { withAuth } from "../support/tokens.ts";
import { consoles } from "./support.ts";

/** Runs all of axe's rules on the page as it stands, and its contrast rule again in the dark. */
async function audit({ page }, screen) {
  await page.evaluate(`window.axe || void eval(${JSON.stringify(axe.source)})`);
  for (const [colorScheme, options] of Object.entries({ dark: { runOnly: ["color-contrast"] }, light: {} })) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate(
      (given) => window.axe.run({ ...given, resultTypes: ["violations"] }),
      options,
    );
    const found = violations.flatMap(({ id, nodes }) => nodes.map(({ target }) => `${id}: ${target}`));
    expect.soft(found, `${screen}, ${colorScheme}`).toEqual([]);
  }
}

describe.skipIf(!hasChromium)("axe finds nothing", { timeout: 180_000 }, () => {
  const open = consoles();

  test("in the examples", async () => {
    const { url } = await startPod(["--config", join(ROOT, "examples/langgraph.json"), "--data", ":memory:"]);
    const ui = await open(url, { bypassCSP: true });
    await ui.sees("Start a thread");
    await audit(ui, "the first page");

    await ui.page.locator(".graphs").getByText("planner").click();
    await ui.say("I am vegetarian");
    await ui.sees("I will keep that in mind");
    await ui.say("Plan a weekend in Lisbon");
    await ui.sees("It is all in");
    await ui.status("Live · Finished");
    await ui.page.locator(".agent > summary").first().click();
    await ui.page.locator(".value > summary", { hasText: "files" }).click();
    await ui.button("Debug").click();
    await ui.page.locator(".span > summary").first().click();
    await audit(ui, "a plan and its timeline");
    await ui.button("Memory").click();
    await ui.reads(".entry-value .gist", expect.stringContaining("I am vegetarian"));

    await ui.page.getByRole("link", { name: "New thread" }).click();
    await ui.page.locator(".graphs").getByText("support").click();
    await ui.say("Refund it");
    await ui.inPanel("Approve").waitFor();
    await ui.say("Thank you");
    await ui.button("Debug").click();
    await ui.button("Graph").click();
    await ui.page.locator(".drawing").waitFor();
    await audit(ui, "an approval, a queue and the graph");
  });

  test("in code, a table and a form, on a phone", async () => {
    const answer = "```ts\nconst a = f('b', 1); // c\n```\n\n| a | b |\n| - | - |\n| 1 | 2 |\n\n- [x] done";
    const responseSchema = z.object({ seats: z.int(), window: z.boolean(), names: z.array(z.string()).min(1) });
    const graph = chain({
      chat: asking(new ScriptedModel(() => [answer])),
      ask: () => interrupt("Who?", { responseSchema }),
    });
    const ui = await open((await startGateway({ graph })).url, {
      bypassCSP: true,
      viewport: { width: 390, height: 800 },
    });
    await ui.say("go");
    await ui.page.locator(".hljs-keyword").waitFor();
    await ui.inPanel("Answer").click();
    await ui.page.locator(".field .problem").first().waitFor();
    await audit(ui, "a form");
  });

  test("at the sign-in", async () => {
    const ui = await open((await startGateway({ graph: chain({ nothing: () => ({}) }) }, withAuth)).url, {
      bypassCSP: true,
    });
    await ui.page.getByLabel("Token").waitFor();
    await audit(ui, "the sign-in");
  });
});
