import { createAgent, humanInTheLoopMiddleware, tool } from "langchain";
import { expect, onTestFinished } from "vitest";
import * as z from "zod";
import { browserPages, launchBrowser } from "../support/browser.ts";
import { ScriptedModel, toolCalls } from "../support/graphs.ts";

/** What a person does and sees in the console. */
export function consoleOn(page) {
  const button = (name) => page.getByRole("button", { name, exact: true });
  const box = page.getByRole("textbox", { name: "Message", exact: true });
  const texts = (selector) => page.locator(selector).allInnerTexts();
  return {
    page,
    button,
    box,
    texts,
    async say(text) {
      await box.fill(text);
      await box.press("Enter");
    },
    /** Replaces the text in the editor that has the focus, and saves it. */
    async rewrite(text) {
      await page.locator(".editor textarea:focus").fill(text);
      await page.keyboard.press("Enter");
    },
    /** The second half of a double click, which comes after the first has changed the page. Only Chromium takes it. */
    async secondClick() {
      await page.mouse.down({ clickCount: 2 });
      await page.mouse.up({ clickCount: 2 });
    },
    async signIn(token) {
      await page.getByLabel("Token").fill(token);
      await button("Sign in").click();
      await page.locator(".shell").waitFor();
    },
    /** Picks files with the paper clip of the message box, or of the editor that is open. */
    attach: (...names) =>
      page
        .locator("input[type=file]")
        .first()
        .evaluate((picker, given) => {
          const data = new DataTransfer();
          for (const name of given) data.items.add(new File([`Text of ${name}`], name, { type: "text/plain" }));
          Object.assign(picker, { files: data.files }).dispatchEvent(new Event("change", { bubbles: true }));
        }, names),
    /** Comes to hold once nothing covers the middle of the element, and it is on the screen. */
    inSight: (locator) =>
      expect
        .poll(() =>
          locator.evaluate((element) => {
            const { x, y, width, height } = element.getBoundingClientRect();
            return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
          }),
        )
        .toBe(true),
    inPanel: (name) => page.getByRole("group", { name: "Approval" }).getByRole("button", { name, exact: true }),
    /** The elements that match come to have these texts. */
    reads: (selector, ...expected) => expect.poll(() => texts(selector)).toEqual(expected),
    sees: (text) => page.getByText(text).first().waitFor(),
    shows: (...messages) => expect.poll(() => texts(".message :is(.bubble, .markdown)")).toEqual(messages),
    status: (words) => expect.poll(() => texts(".status-bar [role=status]")).toEqual([words]),
  };
}

/** Opens consoles. A test fails if its page throws, breaks its content policy or calls another host. */
export function consoles(launch = launchBrowser) {
  const open = browserPages(launch);
  // Spinners that are drawn without a GPU would take most of the tests' time. Firefox is told as it starts.
  const still = launch === launchBrowser && { reducedMotion: "reduce" };
  return async (url, options) => {
    const page = await open(undefined, { ...still, ...options });
    page.on(
      "request",
      (request) => [new URL(url).host, ""].includes(new URL(request.url()).host) || page.errors.push(request.url()),
    );
    page.on("console", (message) => /Content Security Policy/.test(message.text()) && page.errors.push(message.text()));
    onTestFinished(() => expect(page.errors).toEqual([]));
    await page.goto(url);
    return consoleOn(page);
  };
}

/** An agent that asks to pay each amount in the message, and then says what its tools answered. */
export function payer(interruptMode, review: object | boolean = true) {
  const pay = tool(({ amount }) => `paid ${amount}`, { name: "pay", schema: z.object({ amount: z.number() }) });
  const model = new ScriptedModel((messages) => {
    const at = messages.findLastIndex(({ type }) => type === "human");
    const results = messages.slice(at).filter(({ type }) => type === "tool");
    if (results.length > 0)
      return [
        results
          .map(({ text }) => /paid \d+|too much/.exec(text)?.[0])
          .toSorted()
          .join(", "),
      ];
    return [
      toolCalls(...messages[at].text.split(" ").map((amount) => ({ name: "pay", args: { amount: Number(amount) } }))),
    ];
  });
  const middleware = [humanInTheLoopMiddleware({ interruptMode, interruptOn: { pay: review } })];
  return {
    graph: createAgent({ model, tools: [pay], middleware }),
    tools: { pay: { sideEffect: true, args: "all" } },
    debug: true,
  };
}
