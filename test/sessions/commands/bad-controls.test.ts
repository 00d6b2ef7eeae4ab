import { expect, test } from "vitest";
import { agents, cast } from "../../support/agents.ts";
import { answer, caughtUp, completes } from "../../support/controls.ts";
import { threadOf } from "../../support/pods.ts";

async function expectRefusals(thread, rows) {
  const before = await caughtUp(thread);
  for (const [type, fields, code, field] of rows) {
    const { message, details, ...error } = await thread.refused(type, fields);
    const label = `${type} ${JSON.stringify(fields)}: ${message}`;
    expect({ code: error.code, field: details?.field }, label).toEqual({ code, field });
    if (code === "bad_request") expect(message, label).toContain(field.split(".").at(-1));
  }
  expect(await caughtUp(thread)).toEqual(before);
}

test("on a busy thread, a wrong command is refused, names its field and changes nothing", async () => {
  const thread = await threadOf(agents.createAgent(cast()));
  const ended = await thread.say("hi");
  const run_id = await thread.say("call:ask");
  const [approval] = await thread.paused(run_id);
  const queued = await thread.say("later");
  const [{ id: message_id }] = thread.view.messages;
  const answers = { [approval.id]: "yes" };
  const system = { messages: [{ role: "system", content: "x" }] };

  await expectRefusals(thread, [
    ["enqueue", {}, "bad_request", "text"],
    ["enqueue", { text: "", on_busy: "interrupt" }, "bad_request", "text"],
    ["enqueue", { input: system, on_busy: "rollback" }, "bad_request", "input.messages.0.role"],
    ["enqueue", { text: "a", context: { interruptOn: {} } }, "bad_request", "context.interruptOn"],
    ["enqueue", { text: "a", on_busy: "replace" }, "bad_request", "on_busy"],
    ["enqueue", { text: "a", after_run_id: 7 }, "bad_request", "after_run_id"],
    ["enqueue", { text: "a", after_run_id: run_id, on_busy: "interrupt" }, "conflict", "after_run_id"],
    ...[0, -1, 1.5, "soon", 1e15].map((ms) => [
      "enqueue",
      { text: "a", expires_in_ms: ms },
      "bad_request",
      "expires_in_ms",
    ]),
    ["edit", { run_id: queued }, "bad_request", "text"],
    ["edit", { run_id: queued, input: system }, "bad_request", "input.messages.0.role"],
    ["edit", { run_id: queued, text: "a", context: { interruptOn: {} } }, "bad_request", "context.interruptOn"],
    ["edit", { run_id, text: "a" }, "conflict"],
    ["edit", { run_id: ended, text: "a" }, "conflict"],
    ["edit", { run_id: "nope", text: "a" }, "not_found", "run_id"],
    ["dequeue", {}, "bad_request", "run_id"],
    ["dequeue", { run_id }, "conflict"],
    ["dequeue", { run_id: ended }, "conflict"],
    ["dequeue", { run_id: "nope" }, "not_found", "run_id"],
    ["clear", { run_id }, "bad_request", "run_id"],
    ["cancel", {}, "bad_request", "run_id"],
    ["cancel", { run_id, clear_queue: "yes" }, "bad_request", "clear_queue"],
    ["cancel", { run_id: "nope", clear_queue: true }, "not_found", "run_id"],
    ["resume", { run_id }, "bad_request", "answers"],
    ["resume", { run_id, answers: {} }, "bad_request", "answers"],
    ["resume", { run_id, answers: ["yes"] }, "bad_request", "answers"],
    ["resume", { run_id, answers: { ...answers, nope: 1 } }, "not_found", "answers.nope"],
    ["resume", { run_id, answers: { [`${run_id}.0`]: 1 } }, "not_found", `answers.${run_id}.0`],
    [
      "resume",
      { run_id, answers: { [approval.id]: [{ lg_name: "Send" }] } },
      "bad_request",
      `answers.${approval.id}.0.lg_name`,
    ],
    ["resume", { run_id: queued, answers }, "conflict"],
    ["resume", { run_id: ended, answers }, "conflict"],
    ["resume", { run_id: "nope", answers }, "not_found", "run_id"],
    ["fork", { message_id }, "busy"],
    ["switch", { message_id }, "busy"],
  ]);
  await answer(thread, approval, "yes");
  await completes(thread, queued);
});

test("on an idle thread, a wrong fork, switch or history is refused, names its field and changes nothing", async () => {
  const thread = await threadOf(agents.createAgent(cast()));
  const run = await thread.say("call:ask");
  await answer(thread, (await thread.paused(run))[0], "yes");
  await completes(thread, run);
  const [user, call, approval, text] = thread.view.messages.map(({ id }) => id);

  await expectRefusals(thread, [
    ["fork", {}, "bad_request", "message_id"],
    ["fork", { message_id: approval }, "bad_request", "message_id"],
    ["fork", { message_id: text, text: "a" }, "bad_request", "text"],
    ["fork", { message_id: call, input: {} }, "bad_request", "input"],
    ["fork", { message_id: user, text: "" }, "bad_request", "text"],
    ["fork", { message_id: user, input: { secret: 1 } }, "bad_request", "input.secret"],
    ["fork", { message_id: user, confirm: 1 }, "bad_request", "confirm"],
    ...["nope", ".", run, `${run}.99`].flatMap((id) => [
      ["fork", { message_id: id }, "not_found", "message_id"],
      ["switch", { message_id: id }, "not_found", "message_id"],
      ["history", { before: id }, "not_found", "before"],
      ["history", { through: id }, "not_found", "through"],
    ]),
    ...[0, 1.5, 1001, "all"].map((limit) => ["history", { limit }, "bad_request", "limit"]),
  ]);
});
