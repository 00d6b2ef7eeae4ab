import { expect, test } from "vitest";
import { badGraphs, endings } from "./bad-graphs.ts";
import { sqliteFile } from "./project.ts";

async function logged(pod, message) {
  return JSON.parse((await pod.prints(new RegExp(`^.*${message}.*\n`, "m")))[0]);
}

test.for(["serve", "embed"])("under %s, what a graph leaves uncaught harms only its own run", async (way) => {
  const project = badGraphs();
  const pod = await project[way](["--data", ":memory:"]);
  const neighbours = await project.begin(pod, "wait", 10);

  for (const [deed, message] of Object.entries({ timer: "from a timer", stream: "ENOENT" })) {
    const [thread] = await project.begin(pod, deed);
    expect(await thread.ended(thread.run)).toMatchObject({ type: "run.failed", payload: { code: "graph_error" } });
    expect(await logged(pod, message)).toMatchObject({ thread_id: thread.id, run_id: thread.run });
    expect(JSON.stringify(thread.events)).not.toContain(message);
    expect((await thread.turn("hello")).type).toBe("run.completed");
  }
  const [[rejecting], [late], [stopped]] = await Promise.all(
    ["reject", "late", "listener"].map((deed) => project.begin(pod, deed)),
  );
  await stopped.send("cancel", { run_id: stopped.run });
  expect(await endings(pod, [rejecting, late, stopped])).toEqual(["completed", "completed", "cancelled"]);
  project.write("go");

  expect(await logged(pod, "forgotten")).toMatchObject({ run_id: rejecting.run });
  expect(await logged(pod, "from a listener")).toMatchObject({ run_id: stopped.run });
  expect(await logged(pod, "too late")).toMatchObject({ run_id: late.run });
  expect(await endings(pod, neighbours)).toEqual(Array(10).fill("completed"));
  expect(project.count("wait")).toBe(10);
  expect(pod.printed.stdout).not.toContain("draining");
});

test("in process, an exception of no run drains the pod, and a step that outlasts the drain counts as crashed", async () => {
  const store = ["--data", sqliteFile().data, "--drain-ms", "100", "--engines", "0"];
  const project = badGraphs();
  const pod = await project.serve(store);
  const [thread] = await project.begin(pod, "wait");

  project.write("break");

  expect([await thread.client.closed, await pod.exited]).toEqual([1012, 1]);
  const next = badGraphs();
  next.write("go");
  const restarted = await next.serve(store);
  expect(await endings(restarted, [thread])).toEqual(["completed"]);
  expect(await logged(restarted, "run recovered")).toMatchObject({ reason: "crash" });
});
