import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../support/client.ts";
import { echo } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { openPostgresStore } from "../../support/stores.ts";

export async function storeOn(options, log) {
  const store = await openPostgresStore(options, log);
  onTestFinished(() => store.close());
  return store;
}

export function commitOf(revision, fields) {
  return { id: crypto.randomUUID(), revision, record: "{}", events: [], documents: new Map(), hints: [], ...fields };
}

/** What pods that share a schema owe each other. `pair()` gives the options of two. */
export function betweenPods(pair) {
  test("pods that start at once on an empty database hear each other's batches and signals, of any size", async () => {
    const [a, b] = await Promise.all(pair().map((options) => storeOn(options)));
    // A pod hears its own signals too, and may do so after the other pod has.
    const signals = [[], []];
    for (const [index, store] of [a, b].entries()) store.onSignal((signal) => signals[index].push(signal));
    for (const [thread, writer, reader] of [
      ["one", a, b],
      ["two", b, a],
    ]) {
      const batches = [];
      await reader.watch(thread, "user", (batch) => batches.push(batch));
      const long = "é".repeat(9000);
      const lease = { token: "l", ms: 60_000, ifExpired: false };

      const first = await writer.commit(thread, commitOf(0, { events: [long], lease }));
      const rest = { lease: "l", number: 1, debug: [], notes: [], documents: new Map() };
      const second = await writer.append(thread, { ...rest, events: ["b", "c"] });
      await writer.signal("short\nline");
      await writer.signal(long);

      await expect.poll(() => signals).toEqual(Array(2).fill(["short\nline", long]));
      for (const heard of signals) heard.length = 0;
      await expect
        .poll(() => batches)
        .toEqual([
          { previousAt: 0, entries: [{ ...first, event: long }] },
          {
            previousAt: first.at,
            entries: [
              { seq: 2, at: second.at, event: "b" },
              { seq: 3, at: second.at, event: "c" },
            ],
          },
        ]);
    }
  });

  test("a run on one pod is followed and stopped from another", async () => {
    const { graph, prompts } = echo();
    const [first, second] = pair();
    const [front] = await Promise.all([
      startGateway({ graph }, { ...first, role: "gateway" }),
      startGateway({ graph }, { ...second, role: "worker" }),
    ]);
    const thread = await (await connect(front.url)).create("graph");

    const run_id = await thread.say("hang");
    await thread.until(({ messages }) => messages[1]?.text === "so far ");
    await thread.send("cancel", { run_id });
    await thread.turn("more");

    expect(thread.lines).toEqual(["user: hang", "answer (partial): so far ", "user: more", "answer: re: more"]);
    expect(prompts.at(-1)).toEqual(["human: hang", "ai: so far ", "human: more"]);
  });
}
