import { describe } from "vitest";
import { hasChromium } from "../../support/browser.ts";
import { ROOT } from "../../support/programs.ts";
import { testDocumentedPage } from "./page.ts";

describe.skipIf(!hasChromium)("the documented page, on ai 6", () => testDocumentedPage(ROOT));
