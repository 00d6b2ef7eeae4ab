import { readFileSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createClient } from "../../src/client/index.ts";
import { connect, lineOf } from "../support/client.ts";
import { startPod } from "../support/pods.ts";
import { freePort, ROOT, scratchFolder } from "../support/programs.ts";
import { projectFiles, write } from "./project.ts";

async function watched(type, port = 0) {
  const { path, remove } = scratchFolder();
  onTestFinished(remove);
  write(path, projectFiles(type));
  symlinkSync(join(ROOT, "node_modules"), join(path, "node_modules"));
  const pod = await startPod(["--watch", "--port", String(port)], { cwd: path });
  const count = (text) => (pod.printed.stdout + pod.printed.stderr).split(text).length - 1;
  /** Makes a change, and waits until the text has been printed once more. */
  const after = async (change, text) => {
    const before = count(text);
    if (typeof change === "function") change();
    else write(path, change);
    await expect.poll(() => count(text)).toBeGreaterThan(before);
  };
  return { path, pod, count, after };
}

const LISTENING = '"msg":"listening"';
const WAITING = "Waiting for a change.";

test.for(["module", "commonjs"])(
  "a %s project is served anew when a file that it imports changes, and waits out mistakes",
  { timeout: 180_000 },
  async (type) => {
    const { pod, after } = await watched(type, await freePort());
    const client = await connect(pod.url);
    const thread = await client.create("agent");
    await thread.turn("hi");
    const page = createClient({ url: pod.url });
    onTestFinished(() => page.close());
    const open = page.thread(thread.id);
    open.subscribe(() => {});
    await open.until();

    await after({ "src/words.ts": 'export { greeting } from "./more/new.js";' }, WAITING);
    expect(await client.closed).toBe(1012);
    expect(pod.printed.stderr).toContain("src/words.ts changed.");
    await after({ "src/more/new.ts": "export const greeting = ;" }, WAITING);
    expect(pod.printed.stderr).toMatch(/threadwire: .*new\.ts:1:\d+/);
    await after({ "src/more/new.ts": 'export const greeting = "Howdy";' }, LISTENING);

    await open.send("hi");
    const { messages } = await open.until((view) => view.status === "idle" && view.messages.length === 4);
    expect(lineOf(messages[3])).toBe("answer: Howdy Ada, 3");
    pod.signal("SIGINT");
    expect(await pod.exited).toBe(0);
  },
);

test("settings count, other files do not, and a run goes on with the new code", { timeout: 180_000 }, async () => {
  const { path, pod, count, after } = await watched("module");
  const thread = await (await connect(pod.url)).create("agent");
  write(path, { "src/page.tsx": "", "notes.json": "{}" });
  await thread.turn("hi");

  await after({ ".env": "NAME=Grace\n" }, LISTENING);
  const again = await (await connect(pod.url)).follow(thread.id);
  const run = await again.say("long");
  await again.event("text.delta", run);
  // As editors save: by replacing the file.
  write(path, { "src/agent.tmp": readFileSync(join(path, "src/agent.ts"), "utf8").replace('"long"', '"other"') });
  await after(() => renameSync(join(path, "src/agent.tmp"), join(path, "src/agent.ts")), LISTENING);

  const last = await (await connect(pod.url)).follow(thread.id, { after_seq: 0 });
  await last.ended(run);
  expect(last.lines).toEqual(["user: hi", "answer: Hello Ada, 1", "user: long", "answer: Hello Grace, 3"]);
  expect(count("changed.")).toBe(2);
});

test("the pod does not outlive a watcher that is killed", async () => {
  const { pod } = await watched("module");
  const client = await connect(pod.url);
  pod.child.kill("SIGKILL");
  expect(await client.closed).toBe(1012);
  // The pod shares the watcher's output, so this waits for both.
  await pod.exited;
});
