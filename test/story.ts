import { expect } from "vitest";
import { reduce } from "../src/protocol/index.ts";
import { connect } from "./support/client.ts";

/** A conversation with the support example, whose client moves between two pods. They may be the same one. */
export async function story(a, b) {
  const early = await (await connect(a.url)).create("support");
  const order = await early.say("Where is order 2026-001?");
  await early.event("text.delta", order);
  const refund = await early.say("Please refund it");
  await early.event("run.queued", refund);
  expect(early.view).toMatchObject({ status: "running", queue: [{ run_id: refund, after_run_id: order }] });
  early.client.socket.terminate();
  await early.client.closed;

  const last = early.events.at(-1);
  const thread = await (await connect(b.url)).follow(early.id, { after_seq: last.seq, after_at: last.occurred_at });
  const view = () => [...early.events, ...thread.events].reduce(reduce, null);
  const { payload: approval } = await thread.event("approval.required", refund);
  expect(approval.value.actionRequests).toMatchObject([{ name: "refund", args: { order_id: "2026-001" } }]);
  await thread.send("resume", {
    run_id: refund,
    answers: { [approval.approval_id]: { decisions: [{ type: "approve" }] } },
  });
  expect((await thread.ended(refund)).type).toBe("run.completed");

  // Asked on A and stopped on B.
  const { run_id: long } = await (
    await connect(a.url)
  ).send({ type: "enqueue", thread_id: thread.id, text: "What is your returns policy?" });
  await thread.event("text.delta", long);
  expect(await thread.send("cancel", { run_id: long })).toEqual({ status: "stopping" });
  expect((await thread.ended(long)).payload).toMatchObject({ reason: "stop", usage: { estimated: true } });
  const old = view().messages;
  expect(old).toMatchObject([
    { kind: "user", text: "Where is order 2026-001?" },
    { kind: "tool", name: "check_warehouse", status: "ok", args: { order_id: "2026-001" }, summary: "2 items, packed" },
    { kind: "tool", name: "track_shipment", status: "ok" },
    {
      kind: "text",
      status: "complete",
      text: expect.stringMatching(/^Order \*\*2026-001\*\* is on its way.*returns policy\.$/s),
    },
    { kind: "user", text: "Please refund it" },
    { kind: "tool", name: "refund", status: "ok" },
    { kind: "approval", status: "answered" },
    { kind: "text", status: "complete", text: expect.stringContaining("£128") },
    { kind: "user", text: "What is your returns policy?" },
    { kind: "text", status: "partial", text: expect.stringMatching(/^Here /) },
  ]);

  const edit = { message_id: old[0].id, text: "Where is order 2026-002?" };
  expect(await thread.refused("fork", edit)).toMatchObject({
    code: "confirmation_required",
    details: { calls: [{ name: "refund" }] },
  });
  await thread.ended((await thread.send("fork", { ...edit, confirm: true })).run_id);
  const [edited, , , answer, ...rest] = view().messages;
  expect(edited).toMatchObject({ text: edit.text, alternatives: { index: 1, ids: [old[0].id, edited.id] } });
  expect(answer.text).toContain("2026-002");
  expect(rest).toEqual([]);
  expect((await thread.send("history", { through: old[0].id })).messages).toMatchObject(old);

  const seen = [...early.events, ...thread.events];
  expect(seen.map((event) => event.seq)).toEqual(seen.map((_, index) => index + 1));
  expect((await (await connect(a.url)).follow(thread.id, { after_seq: 0 })).events).toEqual(seen);
  expect(await (await fetch(`${a.url}/v1/threads/${thread.id}`)).json()).toEqual(view());
}
