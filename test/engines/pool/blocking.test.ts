import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { badGraphs } from "../../pods/bad-graphs.ts";
import { stop } from "../../support/controls.ts";
import { redisFlags } from "../../support/pods.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { redisOptions } from "../../support/stores.ts";
import { endingsOf, metric, newThread, ONE_ENGINE, processOf, recoveries } from "./support.ts";

const LEASE_MS = 1500;

test.skipIf(!hasRedis)("a tool that blocks for three leases runs once, and all else goes on meanwhile", async () => {
  const flags = ["--engines", "1", "--lease-ms", String(LEASE_MS), ...redisFlags(redisOptions())];
  const project = badGraphs();
  const [pod] = await Promise.all([project.serve(flags), project.serve(flags)]);
  const [neighbour, stopped] = await project.begin(pod, "wait", 2);
  const [blocker] = await project.begin(pod, "parse");
  await expect.poll(() => project.count("in parse")).toBe(1);
  const threeLeases = sleep(3 * LEASE_MS);

  await blocker.client.send({ type: "ping" });
  for (const probe of ["healthz", "readyz"]) expect((await fetch(`${pod.url}/${probe}`)).status).toBe(200);
  await Promise.all([newThread(pod).then(processOf), stop(stopped, stopped.run)]);
  await processOf(stopped);
  expect(await metric(pod, 'threadwire_engines{language="js",state="stalled"}')).toBe(1);
  await threeLeases;
  project.write("unblock");
  project.write("go");

  expect(await endingsOf([blocker, neighbour])).toEqual(["completed", "completed"]);
  expect([project.count("parse"), project.count("in parse"), recoveries(blocker)]).toEqual([1, 1, 0]);
});

test("a run that is stopped while it blocks its process ends, and what it does later is not kept", async () => {
  const project = badGraphs();
  const pod = await project.serve(ONE_ENGINE);
  const [thread] = await project.begin(pod, "compute");

  await stop(thread, thread.run);
  project.write("unblock");

  await expect.poll(() => metric(pod, 'threadwire_engines{language="js",state="answering"}')).toBe(2);
  await processOf(thread);
  expect(thread.lines).toEqual(["user: compute", "user: hello", expect.stringMatching(/^answer: Done/)]);
});

test("a run that left a stalled process before it began can go back to it", async () => {
  const project = badGraphs();
  const pod = await project.serve(ONE_ENGINE);
  const [first] = project.pids();
  const thread = await newThread(pod);
  project.write("slow to load");

  process.kill(first, "SIGSTOP");
  const ran = processOf(thread);
  await expect.poll(() => project.pids().length).toBe(2);
  process.kill(first, "SIGCONT");

  expect([await ran, project.count("hello"), recoveries(thread)]).toEqual([first, 1, 0]);
});

test("a thread with much content keeps its process, and other threads go to another", async () => {
  const project = badGraphs();
  const pod = await project.serve(["--data", ":memory:", "--engines", "2"]);
  const [heavy, light] = [await newThread(pod), await newThread(pod)];
  const first = await processOf(light);
  const sendMuch = () => processOf(heavy, "hello".padEnd(700_000));
  expect(await sendMuch()).toBe(first);
  await expect.poll(() => metric(pod, 'threadwire_engines{language="js",state="answering"}')).toBe(2);
  expect(await sendMuch()).toBe(first);
  expect(await processOf(light)).toBe(project.pids()[1]);
});

test("another process starts when the first is busy, and a thread goes back to the one that it was in", async () => {
  const project = badGraphs();
  const pod = await project.serve(["--data", ":memory:", "--engines", "2"]);
  const early = await newThread(pod);
  const first = await processOf(early);
  expect(project.pids()).toEqual([first]);

  const busy = await project.begin(pod, "work");
  await expect.poll(() => metric(pod, 'threadwire_engines{language="js",state="answering"}')).toBe(2);
  const late = await newThread(pod);
  const second = await processOf(late);
  expect(project.pids()).toEqual([first, second]);

  project.write("go");
  await endingsOf(busy);
  for (let turn = 0; turn < 3; turn++) expect(await processOf(late)).toBe(second);
});
