import { join } from "node:path";
import { expect, test } from "vitest";
import { launch } from "../support/programs.ts";
import { OLDEST_PYTHON, projectAt, PYTHON, sharedPod } from "./support.ts";

const shared = sharedPod("sdk");

test.each([
  ["newest", "closed", PYTHON],
  ["oldest", "open", OLDEST_PYTHON],
])("the %s langgraph-sdk uses a Python graph that is %s", async (_, graph, python) => {
  const client = launch(python, [join(projectAt("sdk"), "client.py"), `${shared.url}/langgraph`, graph]);
  expect(await client.exited, client.printed.stderr).toBe(0);
  expect(JSON.parse(client.printed.stdout)).toEqual({
    text: "re: call:quick",
    states: [1, 2, 3, 4],
    turn: ["human: call:quick", "ai: ", expect.stringMatching(/^tool: quick/), "ai: re: call:quick"],
    paused: ["interrupted", [{ question: "May I?" }]],
    answered: ["tool: answered yes", "ai: re: call:ask"],
    runs: ["interrupted", "success", "success"],
    history: 2,
    found: [true],
    crons: ["0 9 * * *"],
    versions: ["Second", "First"],
    threadless: ["human: hi", "ai: re: hi"],
  });
});
