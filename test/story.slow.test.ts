import { cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { story } from "./story.ts";
import { listening } from "./support/pods.ts";
import { freePort, launch, ROOT, scratchFolder } from "./support/programs.ts";

test("the whole conversation works against npm start", { timeout: 180_000 }, async () => {
  // In a copy, as it builds anew what other tests are running.
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const filter = (path) =>
    !/^\/(node_modules|dist|\.git|\.lowest|bench|test)$|\.threadwire$/.test(path.slice(ROOT.length));
  cpSync(ROOT, folder.path, { recursive: true, filter });
  symlinkSync(join(ROOT, "node_modules"), join(folder.path, "node_modules"));
  const PORT = String(await freePort());

  const pod = await listening(launch("npm", ["start"], { cwd: folder.path, env: { PORT, NODE_ENV: "production" } }));

  expect(pod.url).toBe(`http://127.0.0.1:${PORT}`);
  await pod.prints(/scripted model[^]*curl /);
  await story(pod, pod);
});
