import { chromium, firefox } from "playwright-core";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { which } from "./programs.ts";

const executablePath = which("chromium") ?? which("chromium-browser") ?? which("google-chrome");

export const hasChromium = executablePath !== undefined;

const firefoxPath = which("firefox-esr") ?? which("firefox");

export const hasFirefox = firefoxPath !== undefined;

/**
 * The system's own Firefox, which Playwright drives over WebDriver BiDi. Playwright is held at 1.64, as 1.66 opens each
 * context with a command that Firefox ESR 153 lacks.
 */
export function launchFirefox() {
  // Without a screen it would say that it has no mouse. 6 is a fine pointer that can hover.
  const firefoxUserPrefs = { "ui.prefersReducedMotion": 1, "ui.primaryPointerCapabilities": 6 };
  return firefox.launch({ channel: "moz-firefox", executablePath: firefoxPath, firefoxUserPrefs });
}

/** In Firefox, Playwright fills a field by assigning its `value`, which React takes for the page's own doing. */
function showFillsToReact() {
  const refill = ({ isTrusted, target }) => {
    if (isTrusted || !target.matches("textarea, input")) return;
    const { value } = target;
    target.value = value ? "" : "0";
    // The prototype's setter is the one that React does not watch.
    Reflect.set(Object.getPrototypeOf(target), "value", value, target);
  };
  addEventListener("input", refill, { capture: true });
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
    if (launch === launchFirefox) await context.addInitScript(showFillsToReact);
    const page = Object.assign(await context.newPage(), { errors: [] });
    // Firefox also reports a socket that broke, as an error with no name.
    page.on("pageerror", ({ name, message }) => (name || launch !== launchFirefox) && page.errors.push(message));
    if (url) await page.goto(url);
    return page;
  };
}
