import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, describe } from "vitest";
import { testDocumentedPage } from "../dialects/ai-sdk/page.ts";
import { hasChromium } from "../support/browser.ts";
import { ROOT } from "../support/programs.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { testCopilotKit } from "./copilotkit.ts";
import { testSvelte } from "./svelte.ts";

const cwd = import.meta.dirname;

// All that needs this folder's own packages is in one file, so that they are installed once.
describe.skipIf(!hasChromium)("a page", () => {
  beforeAll(() => promisify(execFile)(process.execPath, [join(ROOT, "scripts/install.js")], { cwd }), 900_000);
  describe("of useChat, on ai 7", () => testDocumentedPage(cwd));
  describe.skipIf(!hasRedis)("of CopilotKit", { timeout: 180_000 }, testCopilotKit);
  describe("of @langchain/svelte", testSvelte);
});
