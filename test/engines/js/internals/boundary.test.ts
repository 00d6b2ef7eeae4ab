import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../../../support/programs.ts";

const PRIVATE_NAME =
  /["'`.^](__(?!proto__|esModule)[a-z]|_[a-z]+[A-Z]|~\w|(lg|lc|ls|langgraph)_[a-z]|lc["']|(branch|join|graph):\w*[:|]|langgraph\.(?!json)|checkpoint_map|model_request|jumpTo|structuredResponse|nostream|StructuredOutput|DeltaSnapshot|builder\b)/;

/** The dialects speak LangGraph's public protocol, which has such names too, so other folders get a narrower search. */
const ENGINE_NAME = /__pregel|\blg_[a-z]|\blc_[a-z]|branch:to:|~handlerCache|\.langgraph_auth_/;
/** Clients read this one in a task's `path`, and a dialect may not import `graphs`. `tasks.test.ts` holds it to LangGraph's. */
const SENT_TASK = /^dialects.*path: \["__pregel_push", /;

/** The globals by which LangGraph's SDK finds its own server. The tests of a graph's own API use the real SDK. */
const SDK_GLOBAL = /^own-api.*Symbol\.for\("langgraph_api:/;

function linesIn(folder, pattern) {
  return readdirSync(join(ROOT, folder), { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".ts"))
    .flatMap((file) =>
      readFileSync(join(ROOT, folder, file), "utf8")
        .split("\n")
        .map((line) => `${file}: ${line.trim()}`),
    )
    .filter((line) => !/^\S+ (\/\/|\/?\*)/.test(line) && pattern.test(line));
}

/** The JavaScript engine's own, and those that are the same in every language. */
const NAMED_IN = /^(engines.)?(js.internals|agent-messages|channels|namespaces|reserved)/;

test("the JavaScript engine uses LangGraph's private names only in its internals", () => {
  expect(
    linesIn("src/engines/js", PRIVATE_NAME).filter((line) => !line.startsWith("internals") && !SDK_GLOBAL.test(line)),
  ).toEqual([]);
  expect(linesIn("src/engines/js/internals", PRIVATE_NAME).length).toBeGreaterThan(30);
});

test("no rule names what only an engine may", () => {
  const outside = (line) => !NAMED_IN.test(line) && !SENT_TASK.test(line);
  expect(linesIn("src", ENGINE_NAME).filter(outside)).toEqual([]);
});
