import { Annotation, interrupt } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import research from "../../examples/research/threadwire.config.ts";
import { graph as researchGraph } from "../../examples/research/graph.ts";
import { held } from "../client/support.ts";
import { hasChromium } from "../support/browser.ts";
import { asking, chain, never, ScriptedModel } from "../support/graphs.ts";
import { redisFlags, startPod } from "../support/pods.ts";
import { freePort } from "../support/programs.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { redisOptions } from "../support/stores.ts";
import { inEachSetup } from "./setups.ts";
import { consoles, payer } from "./support.ts";

inEachSetup(({ start, chromium }) => {
  async function inMidAnswer() {
    const { graph, finish } = held();
    const ui = await start({ graph });
    await ui.say("wait");
    await ui.shows("wait", "so far");
    await ui.status("Live · Running");
    return { ui, finish };
  }

  test("a reload in mid-answer loses nothing, and a second tab sees and stops the same run", async () => {
    const { ui, finish } = await inMidAnswer();
    await ui.page.reload();
    await ui.shows("wait", "so far");
    finish();
    await ui.shows("wait", "so far and the rest");
    await ui.status("Live · Finished");

    const other = await ui.otherTab();
    await ui.say("wait");
    await other.shows("wait", "so far and the rest", "wait", "so far");
    await other.button("Stop").click();
    await ui.status("Live · Stopped");
    await ui.sees("Cut short");
  });

  test("going offline is not stop, and what is sent meanwhile goes afterwards", async () => {
    const { ui, finish } = await inMidAnswer();
    await ui.button("Go offline").click();
    await ui.status("Offline · Still running without you");
    finish();
    const thread = await (await ui.program()).follow(ui.threadId());
    await thread.until(({ run }) => run.status === "completed");
    await ui.shows("wait", "so far");
    await ui.button("Go online").click();
    await ui.status("Live · Finished while you were away");

    await ui.button("Go offline").click();
    await ui.say("later");
    await ui.sees("Will be sent when you are back");
    await ui.button("Go online").click();
    await ui.shows("wait", "so far and the rest", "later", "re: later");
    await ui.status("Live · Finished");
  });

  if (chromium)
    test("it reconnects as soon as the network is back, without waiting for its timer", async () => {
      const { ui, finish } = await inMidAnswer();
      await ui.page.evaluate(() => void (window.setTimeout = () => 0));
      await ui.page.context().setOffline(true);
      ui.proxy.down();
      await ui.status("Reconnecting · Still running without you");
      finish();
      ui.proxy.restore();
      await ui.page.context().setOffline(false);
      await ui.shows("wait", "so far and the rest");
    });

  test("the queue says what each entry follows, and can be edited, shortened and cleared", async () => {
    const { ui, finish } = await inMidAnswer();
    const queue = (...entries) => expect.poll(() => ui.texts(".queue .entry")).toEqual(entries);
    const inQueue = (name) => ui.page.locator(".queue").getByRole("button", { name });
    await ui.say("dropped");
    await inQueue("Clear").click();
    await queue();
    for (const text of ["a", "b", "c"]) await ui.say(text);
    await queue("a\nafter “wait”", "b\nafter “a”", "c\nafter “b”");
    await inQueue("Remove").nth(1).click();
    await queue("a\nafter “wait”", "c\nafter “a”");
    // The second half of a double click, on the entry that has moved under the pointer.
    if (chromium) await ui.secondClick();
    await inQueue("Edit").first().click();
    await ui.rewrite("A");
    await queue("A\nafter “wait”", "c\nafter “A”");
    finish();
    await ui.shows("wait", "so far and the rest", "A", "re: A", "c", "re: c");
  });

  test("an edit and a regenerate make branches, which the switcher and the tree move between", async () => {
    const ui = await start({ graph: held().graph });
    await ui.say("one");
    await ui.status("Live · Finished");
    await ui.button("Edit").click();
    await ui.rewrite("two");
    await ui.shows("two", "re: two");
    await ui.button("Regenerate").click();
    await expect.poll(() => ui.texts(".switcher")).toEqual(["2 / 2", "2 / 2"]);
    await ui.status("Live · Finished");
    await ui.button("Previous branch").first().click();
    await ui.shows("one", "re: one");

    await ui.button("Branches").click();
    await expect.poll(() => ui.texts(".tree button > span")).toEqual(["You: one", "You: two", "re: two", "re: two"]);
    await ui.page.locator(".tree button").nth(2).click();
    await expect.poll(() => ui.texts(".switcher")).toEqual(["2 / 2", "1 / 2"]);
    await expect.poll(() => ui.texts(".tree [aria-current=true] > span")).toEqual(["You: two", "re: two"]);
  });

  test("calls are approved, edited and rejected after a reload, and leaving their effects behind is confirmed", async () => {
    const ui = await start({ graph: payer("batched") });
    const inPanel = (name) => ui.page.getByRole("group", { name: "Approval" }).getByRole("button", { name });
    await ui.say("1 2 3");
    await ui.status("Live · Waiting for your answer");
    await ui.page.reload();
    await inPanel("Approve").click();
    await inPanel("Edit").click();
    await ui.rewrite("{amount: 20}");
    await ui.sees("That is not JSON");
    await ui.rewrite('{"amount": 20}');
    await ui.sees("3 of 3");
    await inPanel("Approve").click();
    await ui.shows("1 2 3", "paid 1, paid 20, paid 3");

    await ui.button("Debug").click();
    await expect.poll(() => ui.texts(".span summary")).toContainEqual(expect.stringMatching(/^pay\s+[\d.]+ m?s$/));
    await ui.button("Events").click();
    await ui.sees("approval.resolved");

    await ui.button("Edit").click();
    await ui.rewrite("4");
    await ui.sees("This branch has called pay.");
    await ui.button("Branch anyway").click();
    await inPanel("Reject").click();
    await ui.rewrite("too much");
    await ui.shows("4", "too much");
  });

  if (chromium)
    test("a double click decides one call, and not the next one unseen", async () => {
      const ui = await start({ graph: payer("batched") });
      await ui.say("1 2 3");
      await ui.button("Approve").dblclick();
      expect(await ui.texts(".approval-panel h2 small")).toEqual(["2 of 3"]);
    });

  test("a regenerate that fails or is stopped says so, although the old answer comes back", async () => {
    let calls = 0;
    const model = new ScriptedModel(async function* () {
      if (++calls === 2) throw new Error("down");
      yield calls === 1 ? "first" : await never;
    });
    const ui = await start({ graph: chain({ chat: asking(model) }) });
    await ui.say("one");
    await ui.status("Live · Finished");
    await ui.button("Regenerate").click();
    await expect.poll(() => ui.texts(".ending")).toEqual([expect.stringMatching(/^No new answer was made\. \w/)]);
    await ui.shows("one", "first");
    await ui.status("Live · Failed");
    await ui.button("Regenerate").click();
    await ui.status("Live · Running");
    await ui.button("Stop").click();
    await ui.reads(".ending, .run-end", "No new answer was made. Stopped.\nTry again");
    await ui.page.reload();
    await ui.status("Live · Stopped");
  });

  test("closing the tab asks first while a message waits, whichever thread is open", async () => {
    const ui = await start({ graph: held().graph });
    const asks = () => ui.page.evaluate(() => !dispatchEvent(new Event("beforeunload", { cancelable: true })));
    await ui.button("Go offline").click();
    await ui.say("later");
    await ui.sees("Will be sent when you are back");
    await ui.page.getByRole("link", { name: "New thread" }).click();
    await ui.sees("Start a thread");
    expect(await asks()).toBe(true);
    await ui.button("Go online").click();
    await expect.poll(asks).toBe(false);
  });

  test("the keyboard keeps its place when the control that it is on goes away", async () => {
    const ui = await start({ graph: payer("batched") });
    const { keyboard } = ui.page;
    const on = (label) => expect.poll(() => ui.page.evaluate(() => document.activeElement.ariaLabel)).toBe(label);
    await ui.say("1");
    await ui.button("Approve").press("Enter");
    await ui.shows("1", "paid 1");
    await on("Message");
    await ui.status("Live · Finished");

    await ui.button("Edit").press("Enter");
    await on("Edit the message");
    await keyboard.press("Escape");
    await on("Edit");

    await ui.button("Regenerate").press("Enter");
    await ui.sees("2 / 2");
    await ui.status("Live · Finished");
    await on("Message");
    await ui.button("Previous branch").press("Enter");
    await on("Next branch");
    await keyboard.press("Enter");
    await on("Previous branch");
    await ui.button("Regenerate").press("Enter");
    await ui.sees("3 / 3");
    await ui.status("Live · Finished");
    await ui.button("Previous branch").press("Enter");
    await ui.sees("2 / 3");
    await keyboard.press("Enter");
    await ui.sees("1 / 3");
    await keyboard.press("Enter");
    await ui.sees("2 / 3");
    await on("Next branch");

    await ui.button("Rename").press("Enter");
    await ui.rewrite("renamed");
    await ui.page.locator(".thread-row a:focus").waitFor();
  });

  test("a call that asks for its own approval can be edited too", async () => {
    const ui = await start({ graph: payer("per_call") });
    await ui.say("1");
    await ui.page.getByRole("group", { name: "Approval" }).getByRole("button", { name: "Edit" }).click();
    await ui.page.getByLabel("amount").press("End");
    await ui.page.keyboard.type("7");
    await ui.button("Run with these").click();
    await ui.shows("1", "paid 17");
  });

  test("steps, thinking, custom events and sources show, and an approval takes a free answer", async () => {
    const ui = await start({ research: { graph: researchGraph, ...research.graphs.research } });
    await ui.say("Why?");
    await ui.status("Live · Waiting for your answer");
    expect(await ui.texts(".steps li")).toEqual([
      "Finding sources",
      "Thinking",
      "Writing the answer",
      "Waiting for review",
    ]);
    expect(await ui.texts(".custom")).toEqual([expect.stringContaining("done: 3")]);
    expect(await ui.texts(".thinking details:not([open]) b")).toEqual(["Thought"]);
    await ui.page.locator(".value summary").click();
    await ui.page.getByRole("link", { name: "Redis streams" }).waitFor();
    await ui.page.getByRole("textbox", { name: "Answer" }).fill("too short");
    await ui.button("Answer").click();
    await ui.sees("Not published. Your note: too short");
  });

  test("a graph without messages takes JSON, stops at a breakpoint and shows each input with its result", async () => {
    const state = Annotation.Root({ n: Annotation(), result: Annotation() });
    const graph = chain({ scale: ({ n }) => ({ result: n * interrupt("By what?") }) }, state, {
      interruptBefore: ["scale"],
    });
    const ui = await start({ graph: { graph, input: ["n"], values: ["result"] } });
    await ui.page.getByPlaceholder('such as {"n":').waitFor();
    await ui.say("hello");
    await ui.sees("That is not JSON");
    await ui.say('{"n": 21}');
    await ui.button("Continue").click();
    await ui.button("Write the answer as JSON").click();
    await ui.page.getByRole("textbox", { name: "Answer" }).fill("2");
    await ui.button("Answer").click();
    await expect.poll(() => ui.texts(".value")).toEqual([expect.stringMatching(/result\s+42/)]);

    await ui.say('{"n": 5}');
    await ui.button("Continue").click();
    await ui.page.getByRole("textbox", { name: "Answer" }).fill("3");
    await ui.button("Answer").click();
    await ui.reads(".bubble dd, .value .gist", "21", "42", "5", "15");
    await ui.page.reload();
    await ui.reads(".bubble dd, .value .gist", "21", "42", "5", "15");
  });
});

describe.skipIf(!hasChromium || !hasRedis)("with real processes", () => {
  const open = consoles();

  test("a pod that is killed under an open page costs it nothing", { timeout: 120_000 }, async () => {
    const flags = ["--config", "examples/langgraph.json", "--lease-ms", "2000", ...redisFlags(redisOptions())];
    flags.push("--port", String(await freePort()));
    const first = await startPod(flags);
    const ui = await open(first.url);
    await ui.say("What is your returns policy?");
    await ui.sees("Thirty days.");
    await first.kill();
    await ui.status("Reconnecting · Still running without you");
    await ui.say("Hello");
    await startPod(flags);
    await ui.sees("I can help with orders");
    await ui.shows(
      "What is your returns policy?",
      expect.stringMatching(/^Here is.*unless they are faulty\.$/s),
      "Hello",
      expect.any(String),
    );
    expect(await ui.texts(".answer li")).toHaveLength(8);
  });
});
