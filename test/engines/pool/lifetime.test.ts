import { expect, test } from "vitest";
import { jsCommand } from "../../../src/engines/js/process/command.ts";
import { defaultSize } from "../../../src/engines/pool/size.ts";
import { badGraphs, endings } from "../../pods/bad-graphs.ts";
import { sqliteFile } from "../../pods/project.ts";
import { connect } from "../../support/client.ts";
import { endingsOf, gone, metric, newThread, ONE_ENGINE, processOf } from "./support.ts";

test("the gateway's own process imports no graph", async () => {
  const project = badGraphs();
  const pod = await project.serve(["--data", ":memory:"]);

  expect(project.pids()).toHaveLength(1);
  expect(project.pids()).not.toContain(pod.child.pid);
  await expect.poll(() => metric(pod, "threadwire_engine_resident_memory_bytes")).toBeGreaterThan(50e6);
});

test("no engine outlives a gateway that is killed, not even one that a graph is blocking", async () => {
  const project = badGraphs();
  const pod = await project.serve(ONE_ENGINE);
  await project.begin(pod, "compute");
  await expect.poll(() => metric(pod, 'threadwire_engines{language="js",state="stalled"}')).toBe(1);
  await expect.poll(() => project.pids().length).toBe(2);

  pod.child.kill("SIGKILL");

  await gone(...project.pids());
});

test.for(["SIGINT", "SIGTERM"])("%s to the whole group drains the pod, and its step finishes", async (signal) => {
  const project = badGraphs();
  const store = ["--data", sqliteFile().data];
  const pod = await project.serve(store);
  const threads = await project.begin(pod, "wait");

  pod.signal(signal);
  await pod.prints(/draining/);
  project.write("go");

  expect(await pod.exited).toBe(0);
  await gone(...project.pids());
  expect(await endings(await project.serve(store), threads)).toEqual(["completed"]);
  expect(project.count("wait")).toBe(1);
});

test("a drain that runs out ends a process that is still blocking, and hands its run over", async () => {
  const project = badGraphs();
  const store = ["--data", sqliteFile().data, "--drain-ms", "100"];
  const pod = await project.serve(store);
  const threads = await project.begin(pod, "compute");

  pod.signal("SIGTERM");

  expect(await pod.exited).toBe(0);
  await gone(...project.pids());
  project.write("unblock");
  const next = await project.serve(store);
  expect(await endings(next, threads)).toEqual(["completed"]);
  await next.prints(/"reason":"handover"/);
});

test("a graph's log lines have their run, and what it prints is in the pod's output", async () => {
  const project = badGraphs();
  const pod = await project.serve(ONE_ENGINE);
  const [thread] = await project.begin(pod, "log");

  expect(await endingsOf([thread])).toEqual(["completed"]);
  const [line] = await pod.prints(/^.*"a line".*$/m);
  expect(JSON.parse(line)).toMatchObject({ level: 40, run_id: thread.run, node: "act", data: { order: 7 } });
  await pod.prints(/Circular.*"a loop"[^]*printed|printed[^]*Circular.*"a loop"/);
});

test("a project that cannot be loaded is one error, and is tried once", async () => {
  const project = badGraphs();
  project.write("unloadable");

  await expect(project.serve(ONE_ENGINE)).rejects.toThrow(
    /exited with 1:\nthreadwire: Cannot load .*graph\.js: The database is away\. \(at .*\)\n$/,
  );
  expect(project.pids()).toHaveLength(1);
});

test("a pod whose project no longer loads hands its runs over, and exits with the reason", async () => {
  const project = badGraphs();
  const store = ["--data", sqliteFile().data, "--engines", "1"];
  const pod = await project.serve(store);
  const threads = await project.begin(pod, "wait");

  project.write("unloadable");
  process.kill(project.pids()[0], "SIGKILL");

  expect([await threads[0].client.closed, await pod.exited]).toEqual([1012, 1]);
  expect(pod.printed.stdout.match(/The database is away/g)).toHaveLength(1);
  const next = badGraphs();
  next.write("go");
  expect(await endings(await next.serve(store), threads)).toEqual(["completed"]);
});

test("a pod that has no engine leaves a stopped run for the next pod to settle", async () => {
  const project = badGraphs();
  const store = ["--data", sqliteFile().data, "--engines", "1"];
  const pod = await project.serve(store);
  const [thread] = await project.begin(pod, "wait");
  for (const name of ["slow to load", "unloadable"]) project.write(name);
  process.kill(project.pids()[0], "SIGKILL");
  await thread.send("cancel", { run_id: thread.run });

  project.erase("slow to load");
  expect(await pod.exited).toBe(1);

  const later = await (await connect((await badGraphs().serve(store)).url)).follow(thread.id, { after_seq: 0 });
  expect((await later.ended(thread.run)).type).toBe("run.cancelled");
  expect(later.events.filter(({ type }) => type === "error")).toEqual([]);
});

test("loads that are ended from outside are not held against the project", async () => {
  const project = badGraphs();
  const pod = await project.serve(ONE_ENGINE);
  project.write("slow to load");

  for (let killed = 0; killed < 4; killed++) {
    process.kill(project.pids()[killed], "SIGKILL");
    await expect.poll(() => project.pids().length).toBe(killed + 2);
  }
  project.erase("slow to load");

  expect(await processOf(await newThread(pod))).toBe(project.pids()[4]);
});

test("a project that breaks each process by itself is not started again for ever", async () => {
  const project = badGraphs();
  const pod = await project.serve(ONE_ENGINE);

  project.write("break again");
  project.write("break");

  expect(await pod.exited).toBe(1);
  expect(project.pids().length).toBeLessThanOrEqual(5);
});

test("the default size heeds the cores and the memory, and a limit on the heap is divided", () => {
  expect([defaultSize(8, 300), defaultSize(8, 700), defaultSize(8, 1000)]).toEqual([1, 1, 2]);
  expect([1, 3, 64].map((cores) => defaultSize(cores, 50_000))).toEqual([1, 3, 4]);

  const flagsOf = (size, { NODE_OPTIONS, execArgv = [], bytes = 0 }) =>
    jsCommand(size, { env: { NODE_OPTIONS }, execArgv, constrainedMemory: () => bytes }).args.slice(0, -1);
  const NODE_OPTIONS = "--max-old-space-size=700";
  expect(flagsOf(2, { NODE_OPTIONS, bytes: 2 ** 30 })).toEqual(["--max-old-space-size=350"]);
  expect(flagsOf(8, { NODE_OPTIONS })).toEqual(["--max-old-space-size=192"]);
  expect(flagsOf(1, { bytes: 2 ** 30 })).toEqual(["--max-old-space-size=716"]);
  expect(flagsOf(2, { execArgv: ["--inspect=0", "--enable-source-maps"] })).toEqual(["--enable-source-maps"]);
});
