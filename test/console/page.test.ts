import { AIMessage } from "@langchain/core/messages";
import { Annotation } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { held } from "../client/support.ts";
import { hasChromium } from "../support/browser.ts";
import { connect } from "../support/client.ts";
import { chain } from "../support/graphs.ts";
import { startGateway, threadOf } from "../support/pods.ts";
import { tokenFor, withAuth } from "../support/tokens.ts";
import { consoles } from "./support.ts";

describe.skipIf(!hasChromium)("the console", () => {
  const open = consoles();

  test("threads are made, switched, renamed, archived and deleted, and each keeps its draft", async () => {
    const { url } = await startGateway({ graph: held().graph }, { basePath: "/agents" });
    const ui = await open(`${new URL(url).origin}/agents/`);
    const listed = (...titles) => expect.poll(() => ui.texts(".threads .title")).toEqual(titles);
    const go = (name) => ui.page.getByRole("link", { name }).click();
    for (const text of ["one", "two"]) {
      await go("New thread");
      await ui.sees("Start a thread");
      await ui.say(text);
      await ui.shows(text, `re: ${text}`);
      await ui.box.fill(`draft ${text}`);
    }
    await listed("two", "one");
    await go(/^one/);
    await ui.shows("one", "re: one");
    await ui.page.reload();
    expect(await ui.box.inputValue()).toBe("draft one");

    await ui.button("Rename").click();
    await ui.rewrite("first");
    await expect.poll(() => ui.page.title()).toBe("first · Threadwire");
    await listed("first", "two");
    await ui.page.locator(".thread-row", { hasText: "first" }).getByRole("button", { name: "Archive" }).click();
    await listed("two");
    await ui.button("Archived").click();
    await listed("first");
    await ui.button("Delete").click();
    await ui.page.getByRole("dialog").getByRole("button", { name: "Delete" }).click();
    await listed();
    await ui.sees("Start a thread");
  });

  test("a thread that is deleted elsewhere keeps its messages and offers a new one", async () => {
    const thread = await threadOf(held().graph);
    await thread.turn("one");
    const ui = await open(`${thread.url}/#thread=${thread.id}`);
    await ui.shows("one", "re: one");
    await thread.send("delete");
    await ui.sees("This thread is gone.");
    await ui.shows("one", "re: one");
    await ui.page.getByRole("link", { name: "Start a new thread" }).click();
    await ui.sees("Start a thread");
    await ui.page.goto(`${thread.url}/#thread=no such id`);
    await ui.sees("This link does not name a thread.");
  });

  test("where auth is on it asks for a token, and keeps a good one over a reload", async () => {
    const ui = await open((await startGateway({ graph: held().graph }, withAuth)).url);
    const signIn = async (token) => {
      await ui.page.getByLabel("Token").fill(token);
      await ui.button("Sign in").click();
    };
    await signIn("nonsense");
    await ui.page.getByRole("alert").waitFor();
    await signIn(await tokenFor("ann"));
    await ui.say("mine");
    await ui.shows("mine", "re: mine");
    await ui.page.reload();
    await ui.shows("mine", "re: mine");
    await ui.page.getByRole("textbox").fill("a private draft");
    const stored = () => ui.page.evaluate(() => Object.values(localStorage));
    expect(await stored()).toContain("a private draft");
    await ui.button("Sign out").click();
    expect(await stored()).not.toContain("a private draft");
    await signIn(await tokenFor("bob"));
    await ui.sees("This thread is gone.");
    await ui.shows();
  });

  test("where the graph's schema cannot be read, a refusal of text turns the box to JSON", async () => {
    const graph = chain({ double: ({ n }) => ({ n: 2 * n }) }, Annotation.Root({ n: Annotation() }));
    const ui = await open((await startGateway({ graph: { graph, input: ["n"], values: ["n"] } })).url);
    await ui.page.route("**/schemas", (route) => route.abort());
    await ui.page.reload();
    await ui.say("hello");
    await ui.sees("This graph takes no messages. It takes: n.");
    await ui.say('{"n": 21}');
    await ui.button("Discard").click();
    await ui.reads(".value .gist, .outgoing", "42");
  });

  test("text from a user or a model is never markup, a script or an image", async () => {
    const ui = await open((await startGateway({ graph: held().graph })).url, { bypassCSP: true });
    const html = '<img src="/pixel" onerror="document.title=1"><script>document.title=1</script>';
    await ui.say(`**bold** ${html} ![logo](http://127.0.0.1/pixel.png) [run](javascript:alert(1))`);
    await ui.status("Live · Finished");
    expect(await ui.texts(".markdown")).toEqual([`re: bold ${html} [image: logo] run`]);
    const tags = (selector) =>
      ui.page.locator(selector).evaluateAll((all) => all.map((each) => each.getAttribute("href") ?? each.localName));
    expect(await tags(".markdown *")).toEqual(["p", "strong", "http://127.0.0.1/pixel.png", "span"]);
    expect(await tags(".bubble *, h1 *, .title *")).toEqual(["p"]);
  });

  test("on a phone nothing is wider than the screen, and the keyboard alone can work it", async () => {
    const ui = await open((await startGateway({ graph: held().graph })).url, { viewport: { width: 360, height: 640 } });
    const { keyboard } = ui.page;
    const long = "x".repeat(300);
    await ui.box.waitFor();
    await keyboard.insertText(long);
    await keyboard.press("Enter");
    await ui.shows(long, `re: ${long}`);
    await keyboard.type("wait\n");
    await ui.sees("so far");
    await keyboard.press("Escape");
    await ui.status("Live · Stopped");
    const wide = (all) =>
      all.filter((each) => each.getBoundingClientRect().right > innerWidth).map(({ className }) => className);
    expect(await ui.page.locator(".page *").evaluateAll(wide)).toEqual([]);

    await ui.button("Threads").press("Enter");
    await ui.page.locator(".new-thread:focus").waitFor();
    await keyboard.press("Enter");
    await ui.sees("Start a thread");
    await ui.page.getByRole("navigation").waitFor({ state: "hidden" });
  });

  test("a thread of 1,000 messages loads on scroll without a jump, and a token touches only its message", async () => {
    const { graph: chat, finish } = held();
    const many = chain({
      write: () => ({ messages: Array.from({ length: 999 }, (_, at) => new AIMessage(`**Note** ${at + 1}`)) }),
    });
    const graph = chain({ either: (state) => (state.messages.length === 1 ? many : chat).invoke(state) });
    const { url } = await startGateway({ graph });
    const thread = await (await connect(url)).create("graph");
    await thread.turn("start");
    const ui = await open(`${url}/#thread=${thread.id}`);
    const rows = ui.page.locator(".message");
    await expect.poll(() => rows.count()).toBe(100);

    for (let count = 100; count < 1000; count += 100) {
      const moved = await ui.page.locator(".scroller").evaluate(async (scroller) => {
        const first = scroller.querySelector(".message");
        scroller.scrollTop = 0;
        const { top } = first.getBoundingClientRect();
        while (scroller.querySelector(".message") === first) await new Promise(requestAnimationFrame);
        return first.getBoundingClientRect().top - top;
      });
      expect(Math.abs(moved)).toBeLessThan(2);
    }
    expect(await rows.count()).toBe(1000);

    await ui.say("wait");
    await ui.sees("so far");
    await ui.page.locator(".scroller").evaluate((scroller) => {
      window.touched = new Set();
      const note = ({ target }) =>
        window.touched.add([...scroller.querySelectorAll(".message")].findIndex((row) => row.contains(target)));
      new MutationObserver((changes) => changes.forEach(note)).observe(scroller, {
        subtree: true,
        childList: true,
        characterData: true,
        attributes: true,
      });
    });
    finish();
    await ui.status("Live · Finished");
    expect(await ui.page.evaluate(() => [...window.touched].filter((row) => row >= 0))).toEqual([1001]);
    await expect.poll(() => rows.last().evaluate((row) => row.getBoundingClientRect().bottom < innerHeight)).toBe(true);
  });
});
