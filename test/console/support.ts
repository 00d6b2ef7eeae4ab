import { expect, onTestFinished } from "vitest";
import { browserPages } from "../support/browser.ts";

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
    sees: (text) => page.getByText(text).first().waitFor(),
    shows: (...messages) => expect.poll(() => texts(".message :is(.bubble, .markdown)")).toEqual(messages),
    status: (words) => expect.poll(() => texts(".status-bar [role=status]")).toEqual([words]),
  };
}

/** Opens consoles. A test fails if its page throws, breaks its content policy or calls another host. */
export function consoles() {
  const open = browserPages();
  return async (url, options) => {
    const page = await open(undefined, options);
    page.on(
      "request",
      (request) => new URL(request.url()).host === new URL(url).host || page.errors.push(request.url()),
    );
    page.on("console", (message) => /Content Security Policy/.test(message.text()) && page.errors.push(message.text()));
    onTestFinished(() => expect(page.errors).toEqual([]));
    await page.goto(url);
    return consoleOn(page);
  };
}
