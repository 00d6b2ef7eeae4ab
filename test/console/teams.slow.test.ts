import { describe, test } from "vitest";
import { hasChromium } from "../support/browser.ts";
import { asking, chain, echo, ScriptedModel } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { connectAs, tokenFor, withAuth } from "../support/tokens.ts";
import { consoles, payer } from "./support.ts";

describe.skipIf(!hasChromium)("in a team", () => {
  const open = consoles();

  /** Ann's console, on a gateway where everybody may use every thread. */
  async function start(graphs, options?) {
    const { url } = await startGateway(graphs, { ...withAuth, authorize: () => true, ...options });
    const ui = await open(url);
    await ui.signIn(await tokenFor("ann"));
    const asBob = async () => (await connectAs(url, "bob")).follow(new URL(ui.page.url()).hash.split("=")[1]);
    return { ...ui, asBob };
  }

  test("once somebody else has acted in a thread, it says who did what", async () => {
    const ui = await start({ graph: payer("batched") });
    await ui.say("1");
    await ui.status("Live · Waiting for your answer");
    await ui.reads(".sender");

    const bob = await ui.asBob();
    const { id, run_id } = bob.view.messages.at(-1);
    const next = await bob.say("2");
    await ui.reads(".queue .entry small", "From bob · after “1”");
    await bob.send("resume", { run_id, answers: { [id]: { decisions: [{ type: "approve" }] } } });
    await bob.paused(next);
    await bob.send("cancel", { run_id: next });
    await ui.status("Live · Stopped");
    await ui.page.reload();
    const deeds = ["From you", "Approved by bob", "From bob", "Not answered", "Stopped by bob.\nTry again"];
    await ui.reads(".sender, .approval summary b, .ending", ...deeds);
  });

  test("a budget's refusal says when it renews, in the reader's own time", async () => {
    const usage_metadata = { input_tokens: 40, output_tokens: 20, total_tokens: 60 };
    const graph = chain({ chat: asking(new ScriptedModel(() => [{ content: "ok", usage_metadata }])) });
    const ui = await start({ graph }, { budget: () => ({ tokens: 50, period: "month" }) });
    await ui.say("one");
    await ui.status("Live · Finished");
    await ui.say("two");
    await ui.sees(/^Not sent\. Your budget is used up\. It renews (on \w+ \d+, \d{4},|today at) \d+:\d\d/);
  });

  test("what is scheduled is listed and can be cancelled, and its message is not passed off as typed", async () => {
    const ui = await start({ graph: { graph: echo().graph, schedules: true } });
    await ui.say("one");
    await ui.status("Live · Finished");
    const bob = await ui.asBob();
    await bob.send("schedule", { text: "weekly", cron: "0 9 * * 1", timezone: "Europe/London" });
    await ui.reads(
      ".schedules .entry",
      expect.stringMatching(/^weekly\nRuns .*, then by “0\s9\s\*\s\*\s1” \(Europe\/London\) · set by bob$/),
    );
    await bob.send("schedule", { text: "soon", after_ms: 1 });
    await ui.shows("one", "re: one", "soon", "re: soon");
    await ui.reads(".sender", "From you", "Scheduled by bob");
    await ui.button("Cancel").click();
    await bob.until(({ schedules }) => schedules.length === 0);
    await ui.reads(".schedules");
  });
});
