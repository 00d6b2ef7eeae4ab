import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { backgroundStories, started } from "../support/background.ts";
import { CLI } from "../support/pods.ts";
import { launch, ROOT, scratchFolder } from "../support/programs.ts";
import { SECRET } from "../support/tokens.ts";

const pod = { url: "" };
let program;

beforeAll(async () => {
  const project = ["--config", join(ROOT, "test/fixtures/background/langgraph.json"), "--engines", "1"];
  const flags = ["--port", "0", "--data", ":memory:", "--jwt-secret", SECRET];
  program = launch(process.execPath, [CLI, "serve", ...flags, ...project]);
  [, pod.url] = await program.prints(/"url":"([^"]+)"/);
});
afterAll(() => program.kill());

backgroundStories(pod);

test("a background sub-agent wakes its parent, with a message that does not pass for the user's own", async () => {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const file = join(folder.path, "ferries");
  const { parent } = await started(pod.url, file, "waking");
  // Only a parent that is idle is woken, so the researcher finishes after the parent's turn has ended.
  writeFileSync(file, "");

  const { run_id } = await parent.event("run.queued", undefined, ({ origin }) => origin === "run");
  expect((await parent.ended(run_id)).type).toBe("run.completed");
  const [woken, answer] = parent.view.messages.filter((message) => message.run_id === run_id);
  expect(woken).toMatchObject({ origin: "run", text: expect.stringContaining(`Found: ${file}`) });
  expect(answer.text).toBe("Noted.");
});
