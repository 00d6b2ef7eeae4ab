import { isDeepStrictEqual } from "node:util";
import { apply, ENDINGS } from "./reducer.ts";

export const COUNTS = [
  "lost events",
  "repeated events",
  "commands lost",
  "commands doubled",
  "runs with no ending",
  "runs with two endings",
  "views that differ",
  "stray events",
  "wrong outcomes",
];

/** Refusals that a client can earn by acting on a view that is out of date. */
const FAIR_REFUSALS = ["busy", "conflict", "not_found"];

/**
 * Judges what clients saw, and returns the findings for each count. A record has the commands that were sent with their
 * replies, the frames of each tab, and, unless the thread is gone, its final `log`, `view` and `history`.
 */
export function check(records) {
  const findings = Object.fromEntries(COUNTS.map((name) => [name, []]));
  for (const record of records) {
    const report = (count, what) => findings[count].push(`${record.thread_id}: ${what}`);
    for (const frames of [...record.tabs, record.log ?? []]) checkOrder(frames, record, report);
    checkExistence(record, report);
    if (!record.log) continue;
    checkRuns(record.log, report);
    checkViews(record, report);
    for (const sent of record.commands) if (sent.reply.ok) checkEffect(sent, record.log, report);
  }
  return findings;
}

function checkOrder(frames, { log, view }, report) {
  let cursor = 0;
  for (const frame of frames) {
    if (frame.type === "snapshot") {
      // The log is kept whole here, so only a reload earns a snapshot.
      if (frame.reason !== "initial") report("lost events", `a snapshot after ${cursor}, as ${frame.reason}`);
      if (frame.view.seq < cursor) report("repeated events", `a snapshot at ${frame.view.seq}, after ${cursor}`);
      cursor = frame.view.seq;
    } else if (frame.seq) {
      if (frame.seq <= cursor) report("repeated events", `${frame.seq} came after ${cursor}`);
      else if (frame.seq > cursor + 1) report("lost events", `${frame.seq} came after ${cursor}`);
      else if (log && !isDeepStrictEqual(frame, log[frame.seq - 1]))
        report("lost events", `${frame.seq} was seen, and is not in the log`);
      cursor = Math.max(cursor, frame.seq);
    }
  }
  if (view && cursor < view.seq) report("lost events", `a client stopped at ${cursor} of ${view.seq}`);
}

function checkExistence({ commands, view, listed }, report) {
  const deleted = commands.some(({ command, reply }) => command.type === "delete" && reply.ok);
  if (deleted && (view || listed > 0)) report("commands lost", "the deleted thread is still there");
  if (!deleted && (!view || listed === 0)) report("commands lost", "the thread is missing");
  if (listed > 1) report("commands doubled", "the thread is listed twice");
  for (const { command, reply } of commands) {
    const fair = FAIR_REFUSALS.includes(reply.error?.code) && !["create", "delete"].includes(command.type);
    if (!reply.ok && !fair) report("wrong outcomes", `${command.type} was refused: ${reply.error.message}`);
  }
}

function checkRuns(log, report) {
  const endings = new Map();
  let view = null;
  for (const event of log) {
    const { type, run_id, seq, payload } = event;
    if (type === "run.queued") endings.set(run_id, 0);
    if (ENDINGS.includes(type)) endings.set(run_id, endings.get(run_id) + 1);
    else if (endings.get(run_id) > 0 || isStray(event, view)) report("stray events", `${type} at ${seq}`);
    view = apply(view, event);
    if (type === "run.completed") checkAnswer(view, run_id, report);
    // A run may have the bad luck to be on three pods as they die.
    const crashes = () => log.filter((each) => each.run_id === run_id && each.payload.reason === "crash").length;
    if (type === "error" || (type === "run.failed" && !(payload.code === "crashed" && crashes() > 0)))
      report("wrong outcomes", `${type} at ${seq}: ${payload.code}`);
  }
  for (const [run, count] of endings) {
    if (count !== 1) report(count === 0 ? "runs with no ending" : "runs with two endings", run);
  }
}

/** What a second writer would leave: a run beside another, or more of a message that is closed or discarded. */
function isStray({ type, payload }, view) {
  if (type === "run.started") return view.status !== "idle";
  const message = view?.messages.find(({ id }) => id === (payload.message_id ?? payload.approval_id));
  if (type === "text.delta" || type === "text.end") return message?.status !== "streaming";
  if (type === "approval.resolved") return message?.status !== "pending";
  return (type === "tool.start" || type === "tool.result") && !message;
}

/** A completed run leaves one whole answer, from a model that remembered the questions on the page. */
function checkAnswer({ messages, has_earlier }, run, report) {
  const questions = messages.filter(({ kind }) => kind === "user");
  const answers = messages.filter(({ kind, run_id }) => kind === "text" && run_id === run);
  const place = has_earlier ? "\\d+" : questions.length;
  const expected = new RegExp(`^complete: question ${place} was ${questions.at(-1).text} and that is all there is$`);
  const found = answers.map(({ status, text }) => `${status}: ${text}`).join(" | ");
  if (!expected.test(found)) report("wrong outcomes", `${run} answered "${found}" to question ${place}`);
}

function checkViews({ log, tabs, view: final, history }, report) {
  const snapshots = [...tabs.flat().flatMap((frame) => frame.view ?? []), final];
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
    case "switch":
      if (!isShownSince(seen, command.message_id, log)) report("commands lost", what);
  }
}

function isShownSince(seq, message, log) {
  let view = null;
  return log.some((event) => {
    view = apply(view, event);
    return event.seq >= seq && view.messages.some(({ id }) => id === message);
  });
}
