import { isDeepStrictEqual } from "node:util";
import { apply, ENDINGS } from "./reducer.ts";

export const COUNTS = [
  "lost events",
  "repeated events",
  "commands lost",
  "commands doubled",
  "steers lost",
  "steers doubled",
  "tools doubled",
  "firings lost",
  "firings doubled",
  "charges lost",
  "charges doubled",
  "runs with no ending",
  "runs with two endings",
  "views that differ",
  "stray events",
  "wrong outcomes",
  "webhooks lost",
  "webhooks doubled",
];

/** What docs/redis.md says that a failover can cost. It is the one count that need not be 0. */
export const FAILOVER_COST = "lost in a failover";

/** Refusals that a client can earn by acting on a view that is out of date. */
const FAIR_REFUSALS = ["busy", "conflict", "not_found"];

/**
 * Judges what clients saw, and returns the findings for each count. A record has the commands that were sent with their
 * replies, the frames of each tab, and, unless the thread is gone, its final `log`, `view` and `history`. `calls` are
 * its webhooks, `effects` are what its tool did, and `ledger` counts the calls that its model `finished` and those that were
 * `charged`. `losses` are what failovers took from it: the writes between two times, and the events after `kept`.
 */
export function check(records) {
  const findings = Object.fromEntries([...COUNTS, FAILOVER_COST].map((name) => [name, []]));
  for (const record of records) {
    const report = (count, what) => findings[count].push(`${record.thread_id}: ${what}`);
    for (const frames of [...record.tabs, record.log ?? []]) checkOrder(frames, record, report);
    checkExistence(record, report);
    checkCalls(record, report);
    checkEffects(record, report);
    checkLedger(record, report);
    if (record.nudged) report(FAILOVER_COST, "it waited for its next command");
    if (!record.log) continue;
    checkRuns(record, report);
    checkSteers(record, report);
    checkSchedules(record, report);
    checkViews(record, report);
    for (const sent of record.commands)
      if (sent.reply.ok) {
        const excused = mayBeUndone(sent, record);
        checkEffect(sent, record.log, (count, what) =>
          report(excused && count === "commands lost" ? FAILOVER_COST : count, what),
        );
      }
  }
  return findings;
}

/** Whether a failover took this event, or the last event of this view. */
function isUndone({ seq, occurred_at }, { losses = [] }) {
  return losses.some(({ kept, to }) => seq > kept && Date.parse(occurred_at) <= to);
}

/** Whether the command was under way while the thread's writes were not reaching the replica that then took over. */
function mayBeUndone({ sentAt, repliedAt }, { losses = [] }) {
  return losses.some(({ kept, from, to }) => kept !== undefined && sentAt <= to && repliedAt >= from);
}

/** Whether a failover took any of the thread's writes. */
function wentBack({ losses = [] }) {
  return losses.some(({ kept }) => kept !== undefined);
}

function checkOrder(frames, record, report) {
  const { log, view, commands } = record;
  let cursor = 0;
  // A client that has seen what a failover took must get a snapshot before anything else.
  let astray = false;
  for (const frame of frames) {
    if (frame.type === "snapshot") {
      // The log is kept whole here, so only a reload earns a snapshot.
      if (frame.reason !== "initial")
        report(astray ? FAILOVER_COST : "lost events", `a snapshot after ${cursor}, as ${frame.reason}`);
      if (frame.view.seq < cursor && !astray)
        report("repeated events", `a snapshot at ${frame.view.seq}, after ${cursor}`);
      cursor = frame.view.seq;
      astray = isUndone(frame.view, record);
    } else if (frame.seq) {
      if (astray && !isUndone(frame, record)) report("lost events", `${frame.seq} followed an event that was lost`);
      astray = isUndone(frame, record);
      if (frame.seq <= cursor) report("repeated events", `${frame.seq} came after ${cursor}`);
      else if (frame.seq > cursor + 1) report("lost events", `${frame.seq} came after ${cursor}`);
      else if (log && !astray && !isDeepStrictEqual(frame, log[frame.seq - 1]))
        report("lost events", `${frame.seq} was seen, and is not in the log`);
      cursor = Math.max(cursor, frame.seq);
    }
  }
  // A client that was told of a deletion does not hear that it was undone.
  const left = commands.some((sent) => sent.command.type === "delete" && mayBeUndone(sent, record));
  if (view && !left && (astray || cursor < view.seq))
    report("lost events", `a client stopped at ${cursor} of ${view.seq}`);
}

/** The webhook that each of these events calls for, if any. */
function callsFor(events) {
  const calling = ({ type, payload }) => [...ENDINGS, "run.paused"].includes(type) && payload.reason !== "merged";
  const once = new Map(events.filter(calling).map((event) => [event.seq, event]));
  return [...once.values()].map(({ type, run_id }) => `${type} ${run_id}`);
}

/** Leaves in `some` what `others` has no match for. */
function without(some, others) {
  const left = [...some];
  for (const each of others) if (left.includes(each)) left.splice(left.indexOf(each), 1);
  return left;
}

export function missingCalls(record, events) {
  return without(callsFor(events.filter((event) => !isUndone(event, record))), record.calls ?? []);
}

/** A deleted thread's calls are due too. A call that comes again under the same id is not doubled. */
function checkCalls(record, report) {
  const { log, tabs, calls = [], nudged } = record;
  for (const call of missingCalls(record, log ?? tabs.flat()))
    report(nudged && !log ? FAILOVER_COST : "webhooks lost", `no call for ${call}`);
  for (const call of log ? without(calls, callsFor(log)) : [])
    report(wentBack(record) ? FAILOVER_COST : "webhooks doubled", `a call for ${call}`);
}

/**
 * The model pays once for each question of a run, so a second payment is doubled whatever the call's id was. A call that
 * is shown as done must have been counted, or a count of 0 would say nothing.
 */
function checkEffects(record, report) {
  const { effects = [], log = [] } = record;
  const payments = effects.map(({ run_id, purpose }) => `${purpose} in ${run_id}`);
  for (const payment of without(payments, new Set(payments)))
    report(wentBack(record) ? FAILOVER_COST : "tools doubled", `it paid again for ${payment}`);
  const calls = new Set(log.filter(({ payload }) => payload.name === "pay").map(({ payload }) => payload.message_id));
  const done = log.filter(({ payload }) => calls.has(payload.message_id) && payload.status === "ok");
  for (const { run_id, seq } of done)
    if (!effects.some((effect) => effect.run_id === run_id)) report("wrong outcomes", `nothing was paid at ${seq}`);
}

/**
 * The ledger may not have more calls than the model finished, nor fewer than a client saw the end of. Between the two are calls
 * whose pod died before it could store anything of their end.
 */
function checkLedger(record, report) {
  const { ledger, log, tabs } = record;
  if (!ledger) return;
  const ends = ({ type, payload }) => type === "tool.start" || (type === "text.end" && payload.status === "complete");
  const seen = new Set((log ?? tabs.flat()).filter(ends).map(({ payload }) => payload.message_id)).size;
  const excused = ledger.wentBack || wentBack(record);
  if (ledger.charged < seen)
    report(excused ? FAILOVER_COST : "charges lost", `${ledger.charged} charges for ${seen} replies`);
  if (ledger.charged > ledger.finished)
    report(excused ? FAILOVER_COST : "charges doubled", `${ledger.charged} charges for ${ledger.finished} calls`);
}

/** Each time that a schedule was set for ends in one run that is not early, unless it was skipped or taken back. */
function checkSchedules({ log, view }, report) {
  for (const { schedule_id } of view.schedules ?? []) report("firings lost", `${schedule_id} never fired`);
  const sets = log.filter(({ type }) => type === "schedule.set");
  const inputs = Object.fromEntries(sets.map(({ payload }) => [payload.schedule_id, payload.input]));
  for (const [id, input] of Object.entries(inputs)) {
    const own = log.filter(({ payload }) => payload.schedule_id === id);
    // A fork of a scheduled message has the same input, and the key of its command.
    const runs = log.filter(
      ({ type, payload }) => type === "run.queued" && !payload.key && isDeepStrictEqual(payload.input, input),
    );
    const times = own.filter(({ type }) => type === "schedule.set").map(({ payload }) => Date.parse(payload.next_at));
    const unfired = own.filter(({ type, payload }) => type === "error" || payload.reason === "unscheduled").length;
    const due = times.length - unfired - Number(view.schedules?.some(({ schedule_id }) => schedule_id === id) ?? 0);
    if (runs.length !== due)
      report(`firings ${runs.length < due ? "lost" : "doubled"}`, `${runs.length} runs of ${id} for ${due} times`);
    else if (new Set(times).size < times.length) report("firings doubled", `${id} was set twice for one time`);
    if (runs.some(({ occurred_at }, index) => index < due && Date.parse(occurred_at) < times[index]))
      report("wrong outcomes", `${id} fired early`);
  }
}

function checkExistence(record, report) {
  const { commands, view, listed, losses = [] } = record;
  const lost = (excused, what) => report(excused ? FAILOVER_COST : "commands lost", what);
  const deleted = commands.find(({ command, reply }) => command.type === "delete" && reply.ok);
  const unmade = losses.some(({ kept }) => kept === 0);
  if (deleted && (view || listed > 0)) lost(mayBeUndone(deleted, record), "the deleted thread is still there");
  if (!deleted && !view) lost(unmade, "the thread is missing");
  else if (!deleted && listed === 0) lost(losses.length > 0, "the thread is not listed");
  if (listed > 1) report("commands doubled", "the thread is listed twice");
  for (const { command, reply, uploaded = {} } of commands) {
    const fair = FAIR_REFUSALS.includes(reply.error?.code) && (unmade || !["create", "delete"].includes(command.type));
    // An attachment that was acknowledged must be there.
    if (reply.error?.details?.field?.endsWith("attachment_id")) lost(mayBeUndone(uploaded, record), "an upload");
    else if (!reply.ok && !fair) report("wrong outcomes", `${command.type} was refused: ${reply.error.message}`);
  }
}

function checkRuns({ log, suspects = [] }, report) {
  const endings = new Map();
  let view = null;
  for (const event of log) {
    const { type, run_id, seq, payload } = event;
    if (type === "run.queued") endings.set(run_id, 0);
    if (ENDINGS.includes(type)) endings.set(run_id, endings.get(run_id) + 1);
    else if (endings.get(run_id) > 0 || isStray(event, view)) report("stray events", `${type} at ${seq}`);
    view = apply(view, event);
    if (type === "run.completed") checkAnswer(view, run_id, report);
    // A run may have the bad luck to be on three pods as they die, even before any of them has stored an event.
    const crashed = () =>
      suspects.includes(run_id) || log.some((each) => each.run_id === run_id && each.payload.reason === "crash");
    // A schedule that repeats skips a time while its last run still waits.
    const skipped = payload.code === "schedule_skipped" && payload.message.includes("still waiting");
    if ((type === "error" && !skipped) || (type === "run.failed" && !(payload.code === "crashed" && crashed())))
      report("wrong outcomes", `${type} at ${seq}: ${payload.code}`);
  }
  for (const [run, count] of endings) {
    if (count !== 1) report(count === 0 ? "runs with no ending" : "runs with two endings", run);
  }
}

/** What a second writer would leave: a run beside another, or more of a message that is closed or discarded. */
function isStray({ type, payload }, view) {
  if (type === "run.started") return view.status !== "idle";
  if (type === "run.steered") return view.status !== "running";
  const message = view?.messages.find(({ id }) => id === (payload.message_id ?? payload.approval_id));
  if (type === "text.delta" || type === "text.end") return message?.status !== "streaming";
  if (type === "approval.resolved") return message?.status !== "pending";
  return (type === "tool.start" || type === "tool.result") && !message;
}

/** An answer may count down, as in " -3 -2 -1". A countdown that lacks or repeats a number stays in the text. */
function withoutCountdown(text) {
  return text.replace(/ -(\d+)(?: -\d+)*/, (found, from) =>
    found === Array.from({ length: from }, (_, index) => ` -${from - index}`).join("") ? "" : found,
  );
}

/** A completed run leaves one whole answer, from a model that remembered the questions on the page. */
function checkAnswer({ messages, has_earlier }, run, report) {
  const questions = messages.filter(({ kind }) => kind === "user");
  const texts = messages.filter(({ kind, run_id }) => kind === "text" && run_id === run);
  const said = (parent) =>
    texts
      .filter(({ parent_id }) => parent_id === parent)
      .map(({ status, text }) => `${status}: ${text}`)
      .join(" | ");
  const place = has_earlier ? "\\d+" : questions.length;
  const expected = new RegExp(`^complete: question ${place} was ${questions.at(-1).text} and that is all there is$`);
  const found = withoutCountdown(said(undefined));
  const extra = Number(/^complete: question (\d+)/.exec(found)?.[1]) - Number(place);
  const steered = extra && questions.some(({ merged_from }) => merged_from);
  const count = steered ? `steers ${extra < 0 ? "lost" : "doubled"}` : "wrong outcomes";
  if (!expected.test(found)) report(count, `${run} answered "${found}" to question ${place}`);
  // A call that is cut short in its own code, before its sub-agent starts or after it ends, is of unknown outcome.
  for (const { id, interrupted } of messages.filter(({ name, run_id }) => name === "delegate" && run_id === run))
    if (said(id) !== "complete: inside it is done" && !(interrupted && said(id) === ""))
      report("wrong outcomes", `the sub-agent in ${id} said "${said(id)}"`);
}

/**
 * A steer enters the transcript once, by its own run or by another, unless its sender takes it back. Whether the model
 * then has it once is told by the answers.
 */
function checkSteers({ log, commands }, report) {
  const accepted = commands.filter(({ reply }) => reply.ok);
  const steers = log.filter(({ type, payload }) => type === "run.promoted" || (type === "run.queued" && payload.steer));
  for (const { run_id: run } of steers) {
    const entries = log.filter(({ type, run_id, payload }) =>
      type === "run.steered" ? payload.messages[0].merged_from === run : type === "run.started" && run_id === run,
    );
    const { reason, into_run_id = run } = log.findLast(({ run_id }) => run_id === run).payload;
    const takesBack = ({ command, reply }) =>
      command.clear_queue ||
      reply.result.removed?.includes(run) ||
      (command.type !== "steer" && command.run_id === run);
    const withdrawn = reason !== "merged" && accepted.some(takesBack);
    if (entries.length > 1) report("steers doubled", run);
    else if (entries[0] ? entries[0].run_id !== into_run_id : !withdrawn) report("steers lost", run);
  }
}

function checkViews(record, report) {
  const { log, tabs, view: final, history } = record;
  const snapshots = [...tabs.flat().flatMap(({ view }) => (view && !isUndone(view, record) ? view : [])), final];
  let view = null;
  for (const event of log) {
    view = apply(view, event);
    for (const snapshot of snapshots) {
      if (snapshot.seq === event.seq && !agree(view, snapshot)) report("views that differ", `at ${event.seq}`);
    }
  }
  if (view?.status === "idle" && !agree(view, { ...view, messages: history ?? [] }))
    report("views that differ", "the history is not the log's");
}

/** Views may differ in how many earlier messages they hold, once there are more than a page of them. */
function agree(...views) {
  const cut = ({ messages, has_earlier: _, ...rest }) => ({ ...rest, messages: messages.slice(-50) });
  return isDeepStrictEqual(...views.map((view) => JSON.parse(JSON.stringify(cut(view)))));
}

function checkEffect({ command, reply: { result }, seen }, log, report) {
  const what = `${command.type} ${command.key}`;
  const expect = (type, matches) => {
    const count = log.filter((event) => event.type === type && matches(event.payload, event.run_id)).length;
    if (count !== 1) report(count === 0 ? "commands lost" : "commands doubled", what);
  };
  const expectEnding = (run, status) => expect(`run.${status}`, (_, id) => id === run);
  switch (command.type) {
    case "create":
      return expect("thread.created", () => true);
    case "update":
      return expect("thread.updated", ({ title }) => title === command.title);
    case "enqueue":
    case "fork":
      return expect("run.queued", ({ key }, id) => key === command.key || id === result.run_id);
    case "edit":
      return expect("run.edited", ({ input }) => input.messages[0].content === command.text);
    case "steer":
      return expect("run.promoted", (_, id) => id === command.run_id);
    case "dequeue":
      return expectEnding(command.run_id, "cancelled");
    case "clear":
      return result.removed.forEach((run) => expectEnding(run, "cancelled"));
    case "cancel":
      return expectEnding(command.run_id, result.status === "stopping" ? "cancelled" : result.status);
    case "resume":
      return expect(
        "approval.resolved",
        ({ approval_id, answer }) => answer && answer === command.answers[approval_id],
      );
    case "schedule": {
      const sets = log.filter(
        ({ type, payload }) => type === "schedule.set" && payload.input.messages[0].content === command.text,
      );
      const { size } = new Set(sets.map(({ payload }) => payload.schedule_id));
      return size === 1 || report(size === 0 ? "commands lost" : "commands doubled", what);
    }
    case "unschedule":
      return expect(
        "schedule.removed",
        ({ schedule_id, reason }) => schedule_id === command.schedule_id && reason === "unscheduled",
      );
    case "switch":
      if (!isShownSince(seen, command.message_id, log)) report("commands lost", what);
  }
}

/** A view has only the last page of a long branch, so a message that is known to come after this one counts too. */
function isShownSince(seq, message, log) {
  const onItsBranch = new Set([message]);
  let view = null;
  return log.some((event) => {
    view = apply(view, event);
    const first = view.messages.findIndex(({ id }) => onItsBranch.has(id));
    if (first >= 0) for (const { id } of view.messages.slice(first)) onItsBranch.add(id);
    return event.seq >= seq && first >= 0;
  });
}
