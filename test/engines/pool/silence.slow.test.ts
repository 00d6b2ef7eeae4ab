import { expect, test } from "vitest";
import { badGraphs } from "../../pods/bad-graphs.ts";
import { stop } from "../../support/controls.ts";
import { endingsOf, gone, isAlive, ONE_ENGINE, recoveries } from "./support.ts";

test("beside a graph that never yields, the others go on after the silence, and Stop ends its process", async () => {
  const project = badGraphs();
  const pod = await project.serve(ONE_ENGINE);
  const neighbours = await project.begin(pod, "wait", 4);
  const [looper] = await project.begin(pod, "compute");
  const [first] = project.pids();
  project.write("go");

  expect(await endingsOf(neighbours)).toEqual(Array(4).fill("completed"));
  expect(neighbours.map(recoveries)).toEqual([1, 1, 1, 1]);
  expect([project.count("compute"), isAlive(first)]).toEqual([1, true]);

  await stop(looper, looper.run);
  await gone(first);
});

test("a run with a tool under way is waited for through the silence, and its tool is not cut short", async () => {
  const project = badGraphs();
  const pod = await project.serve(ONE_ENGINE);
  const [plain] = await project.begin(pod, "wait");
  const [inTool] = await project.begin(pod, "fetch");
  await expect.poll(() => project.count("in fetch")).toBe(1);
  const [blocker] = await project.begin(pod, "parse");
  await expect.poll(() => project.count("in parse")).toBe(1);
  project.write("go");

  expect(await endingsOf([plain])).toEqual(["completed"]);
  project.write("unblock");

  expect(await endingsOf([inTool, blocker])).toEqual(["completed", "completed"]);
  expect([plain, inTool, blocker].map(recoveries)).toEqual([1, 0, 0]);
  // The first try of the run that was moved has woken too, and nothing of it may be shown.
  expect(plain.lines).toEqual(["user: wait", expect.stringMatching(/^answer: Done/)]);
});

test("where the engine cannot name the run that blocks it, the suspects are tried apart", async () => {
  const project = badGraphs();
  const pod = await project.serve(ONE_ENGINE);
  const [neighbour] = await project.begin(pod, "wait");
  const [blocker] = await project.begin(pod, "program");
  project.write("go");

  expect(await endingsOf([neighbour])).toEqual(["completed"]);
  await expect.poll(() => project.count("program")).toBe(2);
  await gone(project.pids()[0]);
  await stop(blocker, blocker.run);
});

test("a run that ends its process long after its step began is found too", { timeout: 180_000 }, async () => {
  const project = badGraphs();
  const pod = await project.serve(ONE_ENGINE);
  const [killer] = await project.begin(pod, "lurk");
  const neighbours = await project.begin(pod, "wait", 5);

  project.write("strike");

  await expect.poll(() => killer.view.status, { timeout: 150_000 }).not.toBe("running");
  project.write("go");
  expect(await endingsOf([killer, ...neighbours])).toEqual(["crashed", ...Array(5).fill("completed")]);
});
