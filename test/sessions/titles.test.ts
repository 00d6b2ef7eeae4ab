import { expect, test } from "vitest";
import { echo, gate, never } from "../support/graphs.ts";
import { warnings } from "../support/logs.ts";
import { startGateway, threadOf } from "../support/pods.ts";
import { connect } from "../support/client.ts";

test("a thread with no title gets one after its first turn, and the hook is asked once", async () => {
  const asked = [];
  const title = ({ thread, messages }) =>
    asked.push([thread.thread_id, messages.map(({ text }) => text)]) && " Trains \n";
  const thread = await threadOf(echo().graph, { title });
  const named = await thread.client.create("graph", { title: "Mine" });
  await named.turn("boats");
  await thread.turn("trains");
  await thread.until((view) => view.title === "Trains");
  await thread.send("update", { title: null });
  await thread.turn("ferries");

  expect(asked).toEqual([[thread.id, ["trains", "re: trains"]]]);
});

test("a slow hook delays no turn, and loses to a title that the user sets meanwhile", async () => {
  const slow = gate();
  const thread = await threadOf(echo().graph, { title: () => slow.opened });
  const other = await thread.client.create("graph");
  await thread.turn("one");
  await thread.turn("two");
  await other.turn("one");
  await thread.send("update", { title: "Mine" });
  slow.open("Generated");
  await other.until(({ title }) => title === "Generated");
  await thread.turn("three");

  expect(thread.view.title).toBe("Mine");
});

test("a hook that throws is logged, and one that hangs does not keep the pod from closing", async () => {
  const { lines, logger } = warnings();
  const title = ({ messages }) => (messages[0].text === "throw" ? Promise.reject(new Error("no")) : never);
  const gateway = await startGateway({ chat: echo().graph }, { title, logger });
  const client = await connect(gateway.url);
  for (const text of ["throw", "wait"])
    expect((await (await client.create("chat")).turn(text)).type).toBe("run.completed");

  expect(lines).toContain("could not give the thread a title");
  await gateway.close();
}, 30_000);
