import { chromium, firefox } from "playwright-core";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { which } from "./programs.ts";

const executablePath = which("chromium") ?? which("chromium-browser") ?? which("google-chrome");

export const hasChromium = executablePath !== undefined;

const firefoxPath = which("firefox-esr") ?? which("firefox");

export const hasFirefox = firefoxPath !== undefined;

/** The system's own Firefox, which Playwright drives over WebDriver BiDi. */
export function launchFirefox() {
  return firefox.launch({ channel: "moz-firefox", executablePath: firefoxPath });
}

export function launchBrowser() {
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  return chromium.launch({ executablePath, args });
}

/**
 * One browser for the suite that calls this. The function that it returns opens a page in a context of its own, which
 * closes when the test ends. `page.errors` collects uncaught errors.
 */
export function browserPages(launch = launchBrowser) {
  let browser;
  beforeAll(async () => void (browser = await launch()));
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
