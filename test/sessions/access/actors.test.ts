import { interrupt } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { answer, fork, hanging } from "../../support/controls.ts";
import { chain, echo } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { connectAs, withAuth } from "../../support/tokens.ts";
import { payloads, wire } from "../../support/turns.ts";

async function shared(graph) {
  const { url } = await startGateway({ graph }, { ...withAuth, authorize: () => true });
  const alice = await (await connectAs(url, "alice")).create("graph");
  const follow = async () => (await connectAs(url, "bob")).follow(alice.id);
  return { alice, bob: await follow(), follow };
}

test("an approval names who answered it, live and after a reload", async () => {
  const { alice, bob, follow } = await shared(chain({ ask: () => void interrupt("Refund?") }));
  const [approval] = await alice.paused(await alice.say("Refund me"));
  await answer(bob, approval, true);
  await alice.ended(approval.run_id);

  expect(payloads(alice, "approval.resolved")).toMatchObject([{ by: "bob" }]);
  for (const { messages } of [alice.view, (await follow()).view, await bob.send("history")])
    expect(messages.map(({ kind, by }) => `${kind} ${by}`)).toEqual(["user alice", "approval bob"]);
});

test("messages, edits, removals and stops name their principal", async () => {
  const { alice, bob } = await shared(echo().graph);
  const active = await alice.say("hang");
  await hanging(alice, active);
  const [edited, dropped] = [await alice.say("mine"), await alice.say("never mind")];
  await bob.send("edit", { run_id: edited, text: "now Bob's" });
  await alice.event("run.edited");
  expect(alice.view.queue.map(({ by }) => by)).toEqual(["bob", "alice"]);

  await bob.send("dequeue", { run_id: dropped });
  await bob.send("cancel", { run_id: active });
  await alice.ended(edited);

  expect(payloads(alice, "run.cancelled")).toMatchObject([
    { reason: "dequeued", by: "bob" },
    { reason: "stop", by: "bob" },
  ]);
  const [first, stopped, second] = alice.view.messages;
  expect([first.by, stopped.endings[0].by, second.by]).toEqual(["alice", "bob", "bob"]);
  await alice.ended(await fork(alice, second, { text: "Alice's again" }));
  expect(alice.view.messages[2].by).toBe("alice");
});

test("without auth there is nobody to name", async () => {
  const thread = await threadOf(echo().graph);
  await thread.turn("hi");
  expect(wire(thread)).not.toContain('"by"');
});
