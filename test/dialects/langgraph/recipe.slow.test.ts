import { describe, expect, onTestFinished, test } from "vitest";
import { cast, obey, toolLoop } from "../../support/agents.ts";
import { browserPages, hasChromium } from "../../support/browser.ts";
import { connect } from "../../support/client.ts";
import { lasting } from "../../support/controls.ts";
import { never } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { freePort } from "../../support/programs.ts";
import { recipe, startSite } from "../../support/servers/site.ts";

describe.skipIf(!hasChromium)("the documented page of useStream", () => {
  const openPage = browserPages();

  test("answers an interrupt, follows the run across a reload and a restart, and stops it", async () => {
    let tries = 0;
    const parts = cast(async function* (messages) {
      if (messages.at(-1).type !== "tool") return yield* obey(messages);
      yield `Try ${++tries}`;
      await never;
    });
    const port = await freePort();
    const source = recipe("use-stream.md", "useStream(").replace("8787", port);
    const { origin, close } = await startSite(source, '<Chat threadId="chat" />');
    onTestFinished(close);
    const options = { port, origins: [origin], ...lasting({}) };
    const start = () => startGateway({ agent: { graph: toolLoop(parts), show: "all" } }, options);
    const gateway = await start();
    const page = await openPage(origin);
    const shows = (...lines) => expect.poll(() => page.locator("p").allTextContents()).toEqual(lines);
    async function send(text) {
      await page.fill("[name=text]", text);
      await page.getByText("Send").click();
    }

    await send("call:ask");
    await page.getByText("Approve").click();
    const asked = ["call:ask", "answered true"];
    await shows(...asked, "Try 1");
    await page.reload();
    await shows(...asked, "Try 1");

    await gateway.close();
    const thread = await (await connect((await start()).url)).follow("chat");
    await shows(...asked, "Try 2");

    await page.getByText("Stop").click();
    await thread.event("run.cancelled");
    await send("Well?");
    await shows(...asked, "Try 2", "Well?", "re: Well?");
    expect([parts.prompts.at(-1).slice(-2), page.errors]).toEqual([["ai: Try 2", "human: Well?"], []]);
  });
});
