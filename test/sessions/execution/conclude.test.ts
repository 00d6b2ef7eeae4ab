import { expect, onTestFinished, test, vi } from "vitest";
import { SqliteStore } from "../../../src/store/sqlite/store.ts";
import { cast, toolLoop } from "../../support/agents.ts";
import { completes, hanging, stop } from "../../support/controls.ts";
import { gate } from "../../support/graphs.ts";
import { warnings } from "../../support/logs.ts";
import { threadOf } from "../../support/pods.ts";

test("a stopped run is remembered, however many pods are lost between settling and ending it", async () => {
  const commit = Reflect.get(SqliteStore.prototype, "commit");
  let losses = 7;
  const spy = vi.spyOn(SqliteStore.prototype, "commit").mockImplementation(async function (id, change) {
    const ends = change.events.some((event) => event.startsWith("run.cancelled"));
    return ends && losses-- > 0 ? "refused" : commit.call(this, id, change);
  });
  onTestFinished(() => spy.mockRestore());
  const parts = cast();
  const thread = await threadOf(toolLoop(parts), { data: ":memory:", leaseMs: 500 });
  const run = await thread.say("hang");
  await hanging(thread, run);
  await stop(thread, run);
  await completes(thread, thread.say("go on"));
  expect(losses).toBe(-1);
  expect(parts.prompts.at(-1)).toEqual(["human: hang", "ai: so far ", "human: go on"]);
});

test("a run whose thread is deleted while it is settled logs no error", async () => {
  const { lines, logger } = warnings();
  const [asked, deleted] = [gate(), gate()];
  let serving = false;
  async function factory() {
    if (!serving) return toolLoop(cast());
    asked.open();
    await deleted.opened;
    throw new Error("What it needs has been erased.");
  }
  const thread = await threadOf(factory, { logger });
  serving = true;
  const run_id = await thread.say("hi");
  await asked.opened;
  lines.length = 0;
  await thread.send("cancel", { run_id });
  await thread.send("delete");
  deleted.open();
  await expect.poll(() => lines).toContain("lost the run's lease");
  expect(lines).toEqual(["lost the run's lease"]);
});
