import { expect, test } from "vitest";
import { reduce } from "../../src/protocol/index.ts";
import { check, COUNTS, FAILOVER_COST } from "./checker.ts";

const ANSWER = "question 1 was chat #1 and that is all there is";

/** One clean turn, seen by two tabs. `edit` changes the events before they are numbered. */
function recordOf(edit = (events) => events) {
  const question = { id: "r.0", run_id: "r", kind: "user", text: "chat #1" };
  const log = edit([
    ["thread.created", { graph: "agent", title: null, metadata: {} }],
    ["run.queued", { input: {}, position: 0, key: "k" }],
    ["run.started", { messages: [question] }],
    ["text.start", { message_id: "r.1", channel: "answer", node: "answer" }],
    ["text.delta", { message_id: "r.1", text: ANSWER }],
    ["text.end", { message_id: "r.1", status: "complete" }],
    ["run.completed", {}],
  ]).map(([type, payload, run_id = runOf(type)], index) => {
    return { type, payload, run_id, thread_id: "t", seq: index + 1, occurred_at: "2026-01-01T00:00:00.000Z" };
  });
  const view = log.reduce(reduce, null);
  const commands = [accepted({ type: "create" }), accepted({ type: "enqueue", key: "k" }, { run_id: "r" })];
  const calls = log
    .filter(({ type, payload }) => /^run\.(completed|failed|cancelled)/.test(type) && payload.reason !== "merged")
    .map(({ type, run_id }) => `${type} ${run_id}`);
  return { thread_id: "t", calls, commands, tabs: [[...log], [...log]], log, view, history: view.messages, listed: 1 };
}

const runOf = (type) => (type.startsWith("thread.") ? null : "r");
const accepted = (command, result = {}) => ({ command, reply: { ok: true, result }, seen: 0 });
const snapshot = (reason, view) => ({ type: "snapshot", reason, view });

/** The clean record, spoilt. */
function spoilt(spoil) {
  const record = recordOf();
  spoil(record);
  return record;
}

const sent = (command, result) => spoilt(({ commands }) => commands.push(accepted(command, result)));
const logged = (...more) => recordOf((events) => [...events, ...more]);

const STEER = { id: "r.s.0", run_id: "r", kind: "user", text: "chat #2", merged_from: "s" };
const QUEUED = ["run.queued", { input: {}, position: 0, steer: true }, "s"];
const TAKEN = ["run.steered", { messages: [STEER] }];
const MERGED = ["run.cancelled", { reason: "merged", into_run_id: "r" }, "s"];

/** The clean turn with these events before its answer, from a model that has had that many questions. */
function steered(events, questions) {
  const text = questions > 1 ? `question ${questions} was chat #2 and that is all there is` : ANSWER;
  return recordOf((clean) => clean.with(4, ["text.delta", { message_id: "r.1", text }]).toSpliced(3, 0, ...events));
}

/** A failover took what was written between the times 10 and 20, and with it the events after the fourth. */
function failedOver(spoil) {
  return spoilt((record) => {
    const lost = { ...record.log[4], occurred_at: new Date(15).toISOString() };
    record.losses = [{ kept: 4, from: 10, to: 20 }];
    spoil(record, lost);
  });
}

const sentAt = (at) => ({ ...accepted({ type: "update", title: "x" }), sentAt: at, repliedAt: at + 1 });

const PAID = { run_id: "r", purpose: "tool #1" };
const paying = (...effects) => spoilt((record) => (record.effects = effects));

const charged = (ledger) => spoilt((record) => (record.ledger = ledger));

const LATER = { messages: [{ role: "user", content: "chat #2" }] };
const setFor = (next_at, schedule_id = "s") => ["schedule.set", { schedule_id, input: LATER, next_at }, null];
const SET = setFor("2026-01-01T00:00:00.000Z");
const removed = (reason, schedule_id = "s") => ["schedule.removed", { schedule_id, reason }, null];
const fired = (run) => [
  ["run.queued", { input: LATER, position: 0, origin: "schedule" }, run],
  ["run.cancelled", { reason: "dequeued" }, run],
];

const cases = {
  [FAILOVER_COST]: {
    "a command in the lost tail": failedOver(({ commands }) => commands.push(sentAt(15))),
    "a charge": charged({ charged: 0, finished: 1, wentBack: true }),
    "an event in it": failedOver(({ tabs, view }, lost) => tabs[0].splice(4, 3, lost, snapshot("diverged", view))),
  },
  "webhooks lost": {
    "an ending with no call": spoilt(({ calls }) => calls.pop()),
    "one of a deleted thread": spoilt((record) => {
      record.commands.push(accepted({ type: "delete" }));
      Object.assign(record, { log: undefined, view: undefined, listed: 0, calls: [] });
    }),
  },
  "webhooks doubled": { "two ids for one ending": spoilt(({ calls }) => calls.push(calls[0])) },
  "lost events": {
    "a client that is not told of a failover": failedOver(({ tabs }, lost) => (tabs[0][4] = lost)),
    "a snapshot for a client that saw nothing of the lost tail": failedOver(({ tabs, view }) =>
      tabs[0].push(snapshot("diverged", view)),
    ),
    "a gap": spoilt(({ tabs }) => tabs[0].splice(3, 1)),
    "a tab that stops early": spoilt(({ tabs }) => tabs[1].pop()),
    "an event that only a tab has": spoilt(({ tabs }) => (tabs[0][4] = { ...tabs[0][4], payload: {} })),
    "a snapshot in place of events": spoilt(({ tabs, view }) => (tabs[0] = [snapshot("diverged", view)])),
  },
  "repeated events": {
    "an event twice": spoilt(({ tabs }) => tabs[0].splice(3, 0, tabs[0][3])),
  },
  "commands lost": {
    "one before a failover's lost tail": failedOver(({ commands }) => commands.push(sentAt(5))),
    "one after it": failedOver(({ commands }) => commands.push(sentAt(25))),
    "an enqueue": sent({ type: "enqueue", key: "other" }, { run_id: "s" }),
    "an update": sent({ type: "update", title: "x" }),
    "an edit": sent({ type: "edit", text: "x" }),
    "a stop": sent({ type: "cancel", run_id: "r" }, { status: "stopping" }),
    "a promotion": sent({ type: "steer", run_id: "r" }),
    "an upload": spoilt(({ commands }) => {
      const error = { code: "not_found", details: { field: "input.messages.0.content.1.attachment_id" } };
      commands[1].reply = { ok: false, error };
    }),
    "a dequeue": sent({ type: "dequeue", run_id: "r" }),
    "a clear": sent({ type: "clear" }, { removed: ["r"] }),
    "an answer": sent({ type: "resume", answers: { a: "x" } }),
    "a switch": sent({ type: "switch", message_id: "s.0" }),
    "a schedule": sent({ type: "schedule", text: "chat #2" }),
    "its end": sent({ type: "unschedule", schedule_id: "s" }),
    "a delete": sent({ type: "delete" }),
    "a thread that is not listed": spoilt((record) => (record.listed = 0)),
  },
  "commands doubled": {
    "two runs for one key": logged(["run.queued", { position: 0, key: "k" }, "s"], ["run.cancelled", {}, "s"]),
  },
  "steers lost": {
    "one that is merged into nothing": steered([QUEUED, MERGED], 1),
    "one that nobody took out of the queue": steered([QUEUED, ["run.cancelled", { reason: "dequeued" }, "s"]], 1),
    "one that is shown and that the model lacks": steered([QUEUED, TAKEN, MERGED], 1),
  },
  "steers doubled": {
    "one that is shown twice": steered([QUEUED, TAKEN, TAKEN, MERGED], 3),
    "one that the model has twice": steered([QUEUED, TAKEN, MERGED], 3),
  },
  "tools doubled": { "two payments for one question": paying(PAID, PAID) },
  "firings lost": {
    "a schedule that stays": logged(SET),
    "one that ends with no run": logged(SET, removed("finished")),
    "a time that is passed over": logged(SET, setFor("2026-01-01T00:01:00.000Z"), removed("unscheduled")),
  },
  "firings doubled": {
    "two runs for one time": logged(SET, removed("finished"), ...fired("a"), ...fired("b")),
    "one time twice": logged(SET, SET, ...fired("a"), removed("finished"), ...fired("b")),
    "a run of one that was taken back": logged(SET, removed("unscheduled"), ...fired("a")),
  },
  "charges lost": { "an answer that cost nothing": charged({ charged: 0, finished: 1 }) },
  "charges doubled": { "two for one call": charged({ charged: 2, finished: 1 }) },
  "runs with no ending": { "a run left open": recordOf((events) => events.slice(0, -1)) },
  "runs with two endings": { "a second ending": logged(["run.cancelled", { reason: "stop" }]) },
  "views that differ": {
    "the last view": spoilt((record) => (record.view = { ...record.view, title: "other" })),
    "a snapshot": spoilt(({ tabs, view }) => (tabs[0] = [snapshot("initial", { ...view, messages: [] })])),
    "the history": spoilt((record) => (record.history = record.history.slice(1))),
  },
  "stray events": {
    "an event after the ending": logged(["run.recovered", { reason: "handover" }]),
    "more of a discarded text": recordOf((events) => events.toSpliced(5, 0, ["text.delta", { message_id: "r.9" }])),
  },
  "wrong outcomes": {
    "an answer given twice": recordOf((events) => events.toSpliced(4, 0, events[4])),
    "a sub-agent that says nothing": steered(
      [["tool.call", { message_id: "r.2", tool_call_id: "c", name: "delegate" }]],
      1,
    ),
    "a payment that is shown and was not made": steered(
      [
        ["tool.call", { message_id: "r.2", tool_call_id: "c", name: "pay" }],
        ["tool.start", { message_id: "r.2" }],
        ["tool.result", { message_id: "r.2", status: "ok" }],
      ],
      1,
    ),
    "a run that fails with no crash": recordOf((events) => events.with(-1, ["run.failed", { code: "crashed" }])),
    "a schedule that fires early": logged(setFor("2026-01-02T00:00:00.000Z"), removed("finished"), ...fired("a")),
    "an internal error": spoilt(({ commands }) => (commands[1].reply = { ok: false, error: { code: "internal" } })),
  },
};

const raisedBy = (record) => Object.keys(cases).filter((name) => check([record])[name].length > 0);

test("a clean record raises no count", () => {
  expect(raisedBy(recordOf())).toEqual([]);
  expect(raisedBy(paying(PAID, { ...PAID, run_id: "a fork" }, { ...PAID, purpose: "a steer" }))).toEqual([]);
  expect(raisedBy(steered([QUEUED, TAKEN, MERGED], 2))).toEqual([]);
  expect(raisedBy(logged(SET, removed("finished"), ...fired("a")))).toEqual([]);
  expect(raisedBy(logged(SET, removed("unscheduled")))).toEqual([]);
  expect(raisedBy(charged({ charged: 1, finished: 2 }))).toEqual([]);
});

test.each([...COUNTS, FAILOVER_COST])("%s are counted, and under no other name", (name) => {
  for (const [fault, record] of Object.entries(cases[name])) expect([fault, raisedBy(record)]).toEqual([fault, [name]]);
});

test.each([
  [" -3 -2 -1", 0],
  [" -3 -1", 1],
  [" -3 -2 -2 -1", 1],
])("an answer that counts down as%s has %i wrong outcomes", (countdown, count) => {
  const text = ANSWER.replace(" and", `${countdown} and`);
  const record = recordOf((clean) => clean.with(4, ["text.delta", { message_id: "r.1", text }]));
  expect(check([record])["wrong outcomes"]).toHaveLength(count);
});
