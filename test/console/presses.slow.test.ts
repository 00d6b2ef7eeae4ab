import { AIMessage } from "@langchain/core/messages";
import { expect, test } from "vitest";
import { held } from "../client/support.ts";
import { chain } from "../support/graphs.ts";
import { inEachSetup } from "./setups.ts";

inEachSetup(({ start, chromium }) => {
  async function withQueue(...queued) {
    const { graph, finish } = held();
    const ui = await start({ graph });
    await ui.say("wait");
    await ui.shows("wait", "so far");
    for (const text of queued) await ui.say(text);
    await ui.reads(".queue .entry > span", ...queued);
    return { ...ui, finish };
  }

  if (chromium) {
    test("a double click on Stop stops one run, and leaves the message box as it was", async () => {
      const ui = await withQueue("wait");
      await ui.button("Stop").click();
      await ui.shows("wait", "so far", "wait", "so far");
      await ui.secondClick();
      ui.finish();
      await ui.shows("wait", "so far", "wait", "so far and the rest");

      await ui.say("wait");
      await ui.status("Live · Running");
      await ui.button("Stop").click();
      await ui.status("Live · Stopped");
      await ui.secondClick();
      expect(await ui.button("Write the input as JSON").getAttribute("aria-pressed")).toBe("false");
    });

    test("a double click on Archive archives one thread, and that can be undone", async () => {
      const ui = await start({ graph: held().graph });
      const program = await ui.program();
      for (const text of ["one", "two", "three"]) await (await program.create("graph")).turn(text);
      await ui.reads(".threads .title", "three", "two", "one");
      await ui.page.locator(".thread-row").first().hover();
      await ui.button("Archive").click();
      await ui.reads(".threads .title", "two", "one");
      await ui.secondClick();
      await ui.sees("Archived “three”.");
      await ui.button("Undo").click();
      await ui.reads(".threads .title", "three", "two", "one");
    });

    test("Enter on a touch keyboard makes a new line", async () => {
      const browser = { hasTouch: true, isMobile: true, viewport: { width: 390, height: 800 } };
      const ui = await start({ graph: held().graph }, { browser });
      await ui.say("one");
      await ui.box.pressSequentially("two");
      await ui.button("Send").tap();
      await ui.shows("one\ntwo", "re: one\ntwo");
    });
  }

  test("a held Escape stops one run, and not the queue behind it", async () => {
    const ui = await withQueue("wait", "last");
    await ui.page.keyboard.down("Escape");
    await ui.shows("wait", "so far", "wait", "so far");
    for (let repeat = 0; repeat < 3; repeat++) await ui.page.keyboard.down("Escape");
    await ui.page.keyboard.up("Escape");
    await ui.say("after");
    await ui.reads(".queue .entry > span", "last", "after");
    await ui.status("Live · Running");
    ui.finish();
    await ui.shows("wait", "so far", "wait", "so far and the rest", "last", "re: last", "after", "re: after");
  });

  test("the keys that an input method takes neither send, stop nor close an editor", async () => {
    const ui = await withQueue("queued");
    const press = (box, key) =>
      box.evaluate((area, init) => area.dispatchEvent(new KeyboardEvent("keydown", init)), { ...key, bubbles: true });
    await ui.box.fill("你好");
    await ui.page.locator(".queue").getByRole("button", { name: "Edit" }).click();
    const editor = ui.page.locator(".editor textarea");
    await editor.fill("排队");
    // Safari has ended the composition by the time that it reports the key.
    for (const how of [{ isComposing: true }, { keyCode: 229 }])
      for (const key of ["Enter", "Escape"]) for (const box of [ui.box, editor]) await press(box, { key, ...how });
    expect([await ui.box.inputValue(), await editor.inputValue()]).toEqual(["你好", "排队"]);
    await editor.press("Enter");
    await ui.reads(".queue .entry > span", "排队");
    ui.finish();
    await ui.shows("wait", "so far and the rest", "排队", "re: 排队");
  });

  test("an edit of a queued message outlasts the edit of another, a reload, and the start of its run", async () => {
    const ui = await withQueue("a", "b");
    const editors = () => ui.page.locator(".editor textarea").evaluateAll((all) => all.map(({ value }) => value));
    for (const text of ["A", "B"]) {
      await ui.page.locator(".queue").getByRole("button", { name: "Edit" }).first().click();
      await ui.page.locator(".editor textarea:focus").fill(text);
    }
    await ui.page.reload();
    await expect.poll(editors).toEqual(["A", "B"]);
    await ui.button("Save").first().click();
    await ui.reads(".queue .entry > span", "A");
    ui.finish();
    await ui.shows("wait", "so far and the rest", "A", "re: A", "b", "re: b");
    await ui.button("Too late: send as new").click();
    await ui.sees("re: B");
  });

  test("an edit outlasts another tab's switch of branch, and a refusal, which is put in plain words", async () => {
    const { graph, finish } = held();
    const ui = await start({ graph });
    await ui.say("one");
    await ui.status("Live · Finished");
    await ui.button("Edit").click();
    await ui.rewrite("two");
    await ui.shows("two", "re: two");
    await ui.status("Live · Finished");
    await ui.button("Edit").click();
    await ui.page.locator(".editor textarea").fill("three, typed with care");

    const other = await ui.otherTab();
    await other.button("Previous branch").click();
    await ui.sees("The message that you were editing is no longer shown.");
    await other.say("wait");
    await ui.status("Live · Running");
    const editor = ui.page.locator(".stranded textarea");
    await editor.press("Enter");
    await ui.reads(".editor .problem", "An answer is still being written. Wait for it or stop it, and try again.");
    await ui.reads(".pending");
    finish();
    await ui.status("Live · Finished");
    await editor.press("Enter");
    await ui.shows("three, typed with care", "re: three, typed with care");
  });

  test("a switch of branch far back keeps the switcher where it was", async () => {
    const notes = () => ({ messages: Array.from({ length: 12 }, (_, at) => new AIMessage(`Note ${at}`)) });
    const ui = await start({ graph: chain({ notes }) });
    const thread = await (await ui.program()).create("graph");
    for (let turn = 0; turn < 11; turn++) await thread.turn(`turn ${turn}`);
    const { id: message_id } = thread.view.messages.find(({ text }) => text === "turn 1");
    const { run_id } = await thread.send("fork", { message_id, text: "turn 1, again" });
    await thread.event("run.completed", run_id);
    await thread.turn("more");
    await ui.visit(thread.id);

    const switcher = ui.page.locator(".switcher");
    // The page scrolls to its end in its first frame, which would undo a scroll that came before.
    await expect.poll(async () => (await switcher.boundingBox()).y).toBeLessThan(0);
    await switcher.evaluate((each) => each.scrollIntoView({ block: "center" }));
    const { y } = await switcher.boundingBox();
    for (const [way, place] of [
      ["Previous", "1 / 2"],
      ["Next", "2 / 2"],
    ]) {
      await ui.button(`${way} branch`).click();
      await ui.reads(".switcher", place);
      await expect.poll(async () => Math.abs((await switcher.boundingBox()).y - y)).toBeLessThan(2);
    }
  });

  test("at 390 by 400, with a queue and a long draft, the transcript and every control are in reach", async () => {
    const ui = await withQueue("a", "b", "c");
    await ui.page.setViewportSize({ width: 390, height: 400 });
    await ui.box.fill("1\n2\n3\n4\n5\n6");
    expect((await ui.page.locator(".scroller").boundingBox()).height).toBeGreaterThanOrEqual(110);
    for (const control of [
      ui.button("Queue"),
      ui.button("Stop"),
      ui.button("Go offline"),
      ui.button("Remove").first(),
    ]) {
      const { y, height } = await control.boundingBox();
      expect(y + height).toBeLessThanOrEqual(400);
    }
    await ui.page.locator(".queue").getByRole("button", { name: "Edit" }).last().click();
    await ui.inSight(ui.button("Save"));
    await ui.button("Cancel").click();
    await ui.button("Remove").last().click();
    await ui.reads(".queue .entry > span", "a", "b");
  });

  test("Tab crosses a long thread in a few stops, and the arrows reach the messages between", async () => {
    const notes = () => ({ messages: Array.from({ length: 60 }, (_, at) => new AIMessage(`Note ${at}`)) });
    const ui = await start({ graph: chain({ notes }) });
    await ui.say("go");
    await ui.status("Live · Finished");
    const press = async (...keys) => {
      for (const key of keys) await ui.page.keyboard.press(key);
    };
    await ui.page.locator(".scroller").focus();
    await press("Tab", "ArrowUp", "ArrowUp", "Tab");
    await ui.reads(".message:has(button:focus) .markdown", "Note 57");
    await press("Shift+Tab");
    await ui.page.locator(".scroller:focus").waitFor();
    let stops = 0;
    for (; stops < 20 && (await ui.page.locator(".composer textarea:focus").count()) === 0; stops++) await press("Tab");
    expect(stops).toBeLessThan(8);
  });

  test("Back after Delete shows nothing of the thread, also offline", async () => {
    const ui = await start({ graph: held().graph });
    await ui.say("a secret");
    await ui.status("Live · Finished");
    await ui.button("Delete").click();
    await ui.page.getByRole("dialog").getByRole("button", { name: "Delete" }).click();
    await ui.sees("Start a thread");
    await ui.reads(".threads .title");
    await ui.button("Go offline").click();
    await ui.page.evaluate(() => history.back());
    await ui.sees("This thread is gone.");
    expect(`${await ui.page.title()} ${await ui.page.locator("body").innerText()}`).not.toContain("secret");
  });

  test("the sidebar follows other devices, names a thread by its first words, and searches", async () => {
    const { graph, finish } = held();
    const ui = await start({ graph });
    await ui.sees("No threads yet.");
    const program = await ui.program();
    await (await program.create("graph")).turn("我的订单在哪里？");
    const thread = await program.create("graph");
    await thread.say("wait");
    await ui.reads(".threads .title", "wait", "我的订单在哪里？");
    await ui.reads(".threads b", "Running");
    finish();
    await ui.reads(".threads b");

    const search = ui.page.getByRole("searchbox");
    await search.fill("订单");
    await ui.reads(".threads .title", "我的订单在哪里？");
    await ui.page.getByRole("link", { name: "订单" }).click();
    await ui.reads("h1", "我的订单在哪里？");
    const shelved = await program.create("graph", { title: "Le café" });
    await shelved.send("update", { archived: true });
    await search.fill("cafe");
    await ui.reads(".threads :is(.heading, .title, .muted)", "Archived", "Le café");
    await search.fill("nothing like it");
    await ui.sees("No thread matches.");
    await search.fill("");
    await thread.send("delete");
    await ui.reads(".threads .title", "我的订单在哪里？");
  });
});
