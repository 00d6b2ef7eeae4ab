import { describe, expect, test } from "vitest";
import { held } from "../client/support.ts";
import { hasChromium } from "../support/browser.ts";
import { startGateway } from "../support/pods.ts";
import { inEachSetup, startIssuer } from "./setups.ts";
import { consoles, payer } from "./support.ts";

const WAITS = "\nWill be sent when you are back";

inEachSetup(({ start, chromium }) => {
  async function inMidAnswer(options?) {
    const { graph, finish } = held();
    const ui = await start({ graph }, options);
    await ui.say("wait");
    await ui.shows("wait", "so far");
    await ui.status("Live · Running");
    return { ...ui, finish };
  }

  if (chromium) {
    test("it stops saying Live when the browser goes offline, without waiting for any timer", async () => {
      const ui = await inMidAnswer();
      await ui.page.evaluate(() => void (window.setTimeout = () => 0));
      await ui.page.context().setOffline(true);
      await ui.status("Reconnecting · Still running without you");
    });

    test("it stops saying Live within 5 s of a silence in mid-answer, and what is sent into it goes later", async () => {
      const ui = await inMidAnswer();
      // The page's own clock stands still, but for the frames and the five seconds that it is given.
      await ui.page.clock.pauseAt(Date.now() + 120_000);
      await ui.page.reload();
      const afterAFrame = () => ui.page.clock.runFor(16).then(() => ui.texts(".status-bar [role=status]"));
      await expect.poll(afterAFrame).toEqual(["Live · Running"]);
      ui.proxy.silence();
      await ui.page.clock.runFor(5000);
      await ui.status("Reconnecting · Still running without you");
      await ui.say("into the void");
      ui.proxy.restore();
      ui.proxy.cut();
      await ui.page.clock.resume();
      ui.finish();
      await ui.shows("wait", "so far and the rest", "into the void", "re: into the void");
    });
  }

  test("Stop and Remove wait in sight, once each, can be withdrawn, and survive a reload", async () => {
    const ui = await inMidAnswer();
    for (const text of ["kept", "removed"]) await ui.say(text);
    await ui.sees("Queued · 2");
    await ui.button("Go offline").click();
    for (const entry of [0, 1, 1]) await ui.button("Remove").nth(entry).click();
    for (let press = 0; press < 3; press++) await ui.button("Stop").click();
    const remove = `Remove from the queue${WAITS}`;
    await ui.reads(".pending .entry", remove, remove, `Stop${WAITS}`);
    await ui.button("Withdraw").first().click();
    await ui.reads(".pending .entry", remove, `Stop${WAITS}`);

    await ui.page.reload();
    await ui.shows("wait", "so far", "kept", "re: kept");
    await ui.reads(".queue, .pending");
  });

  test("three presses of Regenerate while offline make one run", async () => {
    const { graph, prompts } = held();
    const ui = await start({ graph });
    await ui.say("one");
    await ui.status("Live · Finished");
    await ui.button("Go offline").click();
    for (let press = 0; press < 3; press++) await ui.button("Regenerate").click();
    await ui.reads(".pending .entry", `Regenerate${WAITS}`);
    await ui.button("Go online").click();
    await ui.say("two");
    await ui.shows("one", "re: one", "two", "re: two");
    await ui.reads(".switcher", "2 / 2");
    expect(prompts).toHaveLength(3);
  });

  test("an approval that is given offline waits in sight, and can be taken back and given again", async () => {
    const ui = await start({ graph: payer("batched") });
    await ui.say("1");
    await ui.inPanel("Approve").waitFor();
    await ui.button("Go offline").click();
    await ui.inPanel("Approve").click();
    await ui.reads(".pending .entry", `Your answer to the approval${WAITS}`);
    expect(await ui.inPanel("Reject").isDisabled()).toBe(true);
    await ui.button("Withdraw").click();
    await ui.inPanel("Reject").click();
    await ui.rewrite("too much");
    await ui.reads(".pending .entry", `Your answer to the approval${WAITS}`);
    await ui.page.reload();
    await ui.shows("1", "too much");
  });

  test("messages that wait are sent after a reload, also a new thread's, unless they were withdrawn", async () => {
    const ui = await start({ graph: held().graph });
    await ui.button("Go offline").click();
    await ui.say("never mind");
    await ui.button("Withdraw").click();
    await ui.sees("Start a thread");
    expect(await ui.box.inputValue()).toBe("never mind");

    await ui.say("one");
    await ui.reads(".outgoing .bubble", "one");
    await ui.say("two");
    await ui.reads(".outgoing .bubble", "one", "two");
    await ui.page.reload();
    await ui.shows("one", "re: one", "two", "re: two");
    await ui.reads(".threads .title", "one");
  });

  test("a refused message says why in plain words, outlasts a reload, and goes back in the box", async () => {
    const ui = await inMidAnswer({ gateway: { limits: { queue_length: 1 } } });
    for (const text of ["fits", "one too many"]) await ui.say(text);
    const refusal = "Not sent. The queue is full. Wait for an answer, or remove a queued message.";
    await ui.reads(".outgoing .problem", refusal);
    await ui.page.reload();
    await ui.reads(".outgoing .problem", refusal);
    await ui.button("Put in the box").click();
    await ui.reads(".outgoing");
    expect(await ui.box.inputValue()).toBe("one too many");
  });

  test("a waiting message that another tab has sent cannot be withdrawn unnoticed", async () => {
    const ui = await start({ graph: held().graph });
    await ui.say("one");
    await ui.status("Live · Finished");
    await ui.button("Go offline").click();
    await ui.say("two");
    await ui.sees("Will be sent when you are back");
    await (await ui.secondTab()).shows("one", "re: one", "two", "re: two");
    await ui.page.bringToFront();
    await ui.button("Withdraw").click();
    await ui.sees("It had already been sent, from this tab or another");
  });

  test("a draft outlasts what another tab sends", async () => {
    const ui = await start({ graph: held().graph });
    await ui.say("one");
    await ui.status("Live · Finished");
    await ui.box.fill("typed with care");
    const second = await ui.secondTab();
    await second.say("two");
    await second.shows("one", "re: one", "two", "re: two");
    await ui.page.bringToFront();
    await ui.page.reload();
    await ui.status("Live · Finished");
    expect(await ui.box.inputValue()).toBe("typed with care");
  });

  test("a thread that was never loaded explains itself offline, and comes when the network does", async () => {
    const ui = await start({ graph: held().graph });
    const thread = await (await ui.program()).create("graph");
    await thread.turn("from elsewhere");
    await ui.reads(".threads .title", "from elsewhere");
    ui.proxy.down();
    await ui.status("Reconnecting");
    await ui.page.getByRole("link", { name: "from elsewhere" }).click();
    await ui.sees("It will appear when you are back online.");
    ui.proxy.restore();
    await ui.shows("from elsewhere", "re: from elsewhere");
  });
});

describe.skipIf(!hasChromium)("people who sign in", () => {
  const open = consoles();

  async function start() {
    const { auth, tokenFor } = await startIssuer();
    return { ...(await open((await startGateway({ graph: held().graph }, { auth })).url)), tokenFor };
  }

  test("what waits when a token expires is sent after the next sign-in, and only as its author", async () => {
    const ui = await start();
    await ui.signIn(await ui.tokenFor("alice"));
    await ui.say("one");
    await ui.shows("one", "re: one");
    await ui.button("Go offline").click();
    await ui.say("two");
    await ui.box.fill("three");
    await swapToken(ui.page, await ui.tokenFor("alice", "-1h"));

    await ui.signIn(await ui.tokenFor("bob"));
    await ui.sees("This thread is gone.");
    expect(await ui.page.locator("body").innerText()).not.toMatch(/\b(one|two|three)\b/);
    await ui.button("Sign out").click();

    await ui.signIn(await ui.tokenFor("alice"));
    await ui.shows("one", "re: one", "two", "re: two");
    expect(await ui.box.inputValue()).toBe("three");
  });

  test("a token that runs out under an open page keeps the draft, and takes the title off the tab", async () => {
    const ui = await start();
    await ui.signIn(await ui.tokenFor("alice"));
    await ui.say("a private title");
    await ui.status("Live · Finished");
    await ui.box.fill("a draft");
    await swapToken(ui.page, await ui.tokenFor("alice", "4s"));
    await ui.page.getByLabel("Token").waitFor();
    expect(await ui.page.title()).toBe("Threadwire");
    await ui.signIn(await ui.tokenFor("alice"));
    expect(await ui.box.inputValue()).toBe("a draft");
  });

  test("Bob neither sees Alice's draft nor erases it, and a sign-out takes the tab's title along", async () => {
    const ui = await start();
    await ui.signIn(await ui.tokenFor("alice"));
    await ui.box.fill("Alice's draft");
    await swapToken(ui.page, await ui.tokenFor("bob"));
    expect(await ui.box.inputValue()).toBe("");
    await ui.say("Bob's secret");
    await expect.poll(() => ui.page.title()).toBe("Bob's secret · Threadwire");
    await ui.status("Live · Finished");

    await ui.button("Go offline").click();
    await ui.say("Bob's unsent words");
    await ui.reads(".outgoing .bubble", "Bob's unsent words");
    // Another tab of his keeps a draft where this one last saw none.
    await ui.page.evaluate(() => localStorage.setItem('threadwire / "bob" draft ', "From another tab"));
    await ui.button("Sign out").click();
    await ui.button("Sign out anyway").click();
    await ui.page.getByLabel("Token").waitFor();
    expect(await ui.page.title()).toBe("Threadwire");
    expect(await ui.page.evaluate(() => JSON.stringify([localStorage, sessionStorage]))).not.toMatch(/bob/i);

    await ui.signIn(await ui.tokenFor("alice"));
    await ui.page.getByRole("link", { name: "New thread", exact: true }).click();
    await expect.poll(() => ui.box.inputValue()).toBe("Alice's draft");
  });
});

/** Reloads with another token and without a sign-out, as when a tab is closed and another is opened. */
async function swapToken(page, token) {
  await page.evaluate((next) => sessionStorage.setItem("threadwire / token", next), token);
  await page.reload();
}
