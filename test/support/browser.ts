import { chromium } from "playwright-core";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { which } from "./programs.ts";

const executablePath = which("chromium") ?? which("chromium-browser") ?? which("google-chrome");

export const hasChromium = executablePath !== undefined;

export function launchBrowser() {
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  return chromium.launch({ executablePath, args });
}

/**
 * One Chromium for the suite that calls this. The function that it returns opens a page in a context of its own, which
 * closes when the test ends. `page.errors` collects uncaught errors.
 */
export function browserPages() {
  let browser;
  beforeAll(async () => void (browser = await launchBrowser()));
  afterAll(() => browser?.close());
  return async (url, options) => {
    const context = await browser.newContext(options);
    onTestFinished(() => context.close());
    context.setDefaultTimeout(45_000);
    const page = Object.assign(await context.newPage(), { errors: [] });
    page.on("pageerror", (error) => page.errors.push(error.message));
    if (url) await page.goto(url);
    return page;
  };
}
