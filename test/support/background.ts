import { expect, test } from "vitest";
import { connectAs } from "./tokens.ts";

// The background sub-agents of `deepagents`, on a pod with auth that serves two closed graphs.
// - "lead" is told "start TOPIC", "check ID", "update ID TOPIC" or "cancel ID". It calls that tool, and answers with its result.
// - "researcher" answers "Found: TOPIC". On the topic "everything" it never finishes.

/** Ann's thread of a lead, which has started a researcher, and that researcher's thread. */
export async function started(url, topic, graph = "lead") {
  const ann = await connectAs(url, "ann");
  const parent = await ann.create(graph);
  async function ask(text) {
    const { type, run_id } = await parent.turn(text);
    expect(type).toBe("run.completed");
    return parent.view.messages.find((message) => message.run_id === run_id && message.kind === "text").text;
  }
  const [, id] = /^Launched.*task_?id: (\S+)/i.exec(await ask(`start ${topic}`));
  const child = await ann.follow(id, { after_seq: 0 });
  await child.event("text.delta");
  return { parent, child, ask, id };
}

/** `pod.url` is read when each test runs. */
export function backgroundStories(pod) {
  test("a background sub-agent is started, checked, updated and finished, in a thread that only its user can open", async () => {
    const { child, ask, id } = await started(pod.url, "everything");
    expect(JSON.parse(await ask(`check ${id}`))).toMatchObject({ status: "running" });

    expect(await ask(`update ${id} trains`)).toMatch(/^Updated/);
    await child.event("run.completed");
    const checked = JSON.parse(await ask(`check ${id}`));
    expect([checked.status, JSON.stringify(checked.result)]).toEqual([
      "success",
      expect.stringContaining("Found: trains"),
    ]);
    expect(child.lines).toEqual([
      "user: everything",
      "answer (partial): Found: ",
      "user: trains",
      "answer: Found: trains",
    ]);

    const stranger = await connectAs(pod.url, "bob");
    expect((await stranger.refused({ type: "history", thread_id: id })).code).toBe("not_found");
  });

  test("a background sub-agent is cancelled", async () => {
    const { child, ask, id } = await started(pod.url, "everything");
    expect(await ask(`cancel ${id}`)).toMatch(/^Cancelled/);
    expect((await child.event("run.cancelled")).payload).toMatchObject({ reason: "stop", by: "ann" });
  });
}
