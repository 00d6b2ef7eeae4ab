import { expect, test } from "vitest";
import { badGraphs } from "../../pods/bad-graphs.ts";
import { endingsOf, gone, metric, newThread, ONE_ENGINE, processOf, recoveries } from "./support.ts";

/** No run could go on in time if it had to wait for its lease. */
const FLAGS = [...ONE_ENGINE, "--lease-ms", "600000"];

async function say(pod, deed) {
  const thread = await newThread(pod);
  return Object.assign(thread, { run: await thread.say(deed) });
}

test("a graph that exits fails at once, and the other runs of its process go on", async () => {
  const project = badGraphs();
  const pod = await project.serve(FLAGS);
  const neighbours = await project.begin(pod, "wait", 5);
  const [inTool] = await project.begin(pod, "fetch");
  await expect.poll(() => project.count("in fetch")).toBe(1);

  const quitter = await say(pod, "exit");

  expect(await endingsOf([quitter, inTool])).toEqual(["crashed", "completed"]);
  project.write("go");
  expect(await endingsOf(neighbours)).toEqual(Array(5).fill("completed"));
  expect(neighbours.map(recoveries)).toEqual(Array(5).fill(1));
  expect([project.count("exit"), project.count("in fetch")]).toEqual([1, 1]);
  await processOf(quitter);
  expect(await metric(pod, "threadwire_engine_losses_total")).toBe(1);
  expect(pod.printed.stdout).toContain("an engine's process exited with code 3");
});

test.for(["kill", "heap"])("a graph that ends its process by %s is found among the others, and fails", async (deed) => {
  const project = badGraphs({ NODE_OPTIONS: "--max-old-space-size=200" });
  const pod = await project.serve(FLAGS);
  const neighbours = await project.begin(pod, "wait", 3);

  const killer = await say(pod, deed);

  expect(await endingsOf([killer])).toEqual(["crashed"]);
  await processOf(killer);
  project.write("go");
  expect(await endingsOf(neighbours)).toEqual(Array(3).fill("completed"));
  expect(project.count(deed)).toBe(3);
});

test("after an exception of no run, the process finishes its runs and is replaced", async () => {
  const project = badGraphs();
  const pod = await project.serve(FLAGS);
  const [thread] = await project.begin(pod, "wait");
  const [first] = project.pids();

  project.write("break");
  await pod.prints(/nobody's/);

  await expect.poll(() => project.pids().length).toBe(2);
  expect(await processOf(await newThread(pod))).not.toBe(first);
  project.write("go");
  expect([await endingsOf([thread]), recoveries(thread)]).toEqual([["completed"], 0]);
  await gone(first);
});
