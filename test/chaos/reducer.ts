// The view as the protocol describes it, written apart from the server's reducer so that each checks the other.

export const ENDINGS = ["run.completed", "run.failed", "run.cancelled"];

/** Changes the view in place, and returns it. */
export function apply(given, event) {
  const view = given ?? {
    thread_id: event.thread_id,
    created_at: event.occurred_at,
    archived: false,
    status: "idle",
    run: null,
    queue: [],
    messages: [],
    has_earlier: false,
    values: {},
  };
  const payload = structuredClone(event.payload);
  const id = payload.message_id ?? payload.approval_id;
  const { alternatives, reply_id, parent_id, agent } = payload;
  const message = view.messages.find((each) => each.id === id);
  const open = (kind, fields) =>
    view.messages.push({ id, run_id: event.run_id, alternatives, reply_id, parent_id, agent, kind, ...fields });
  RULES[event.type]?.({ view, event, payload, message, open });
  view.seq = event.seq;
  view.occurred_at = event.occurred_at;
  let before = view.run;
  for (const entry of view.queue) [entry.after_run_id, before] = [before?.run_id ?? null, entry];
  return view;
}

function adopt({ view, payload }) {
  Object.assign(view, payload);
}

function leaveQueue(view, { run_id }) {
  view.queue = view.queue.filter((entry) => entry.run_id !== run_id);
}

function dropSchedule(view, { schedule_id }) {
  view.schedules = (view.schedules ?? []).filter((each) => each.schedule_id !== schedule_id);
}

function runIs(status) {
  return ({ view, payload }) => {
    view.status = view.run.status = status;
    view.run.usage = payload.usage ?? view.run.usage;
  };
}

function end({ view, event, payload }) {
  leaveQueue(view, event);
  if (view.run?.run_id !== event.run_id) return;
  view.status = "idle";
  view.run.status = event.type.replace("run.", "");
  view.run.usage = payload.usage ?? view.run.usage;
  if (event.type === "run.failed") view.run.error = { code: payload.code, message: payload.message };
  const last = view.messages.findLast((message) => message.run_id === event.run_id);
  const { run_id, status, error } = view.run;
  if (last && status !== "completed")
    last.endings = [{ run_id, status, error, reason: payload.reason, by: payload.by }];
  for (const node of view.run.nodes) if (node.status === "running") node.status = "stopped";
}

function nodeIs(status) {
  return ({ view, payload: { task_id, node, label, parent_id } }) => {
    const known = view.run.nodes.find((each) => each.task_id === task_id);
    if (known) known.status = status;
    else view.run.nodes.push({ task_id, node, label, status, parent_id });
  };
}

function amend(fields) {
  return ({ message, payload }) => message && Object.assign(message, fields(payload, message));
}

/** Only the events that the chaos graph can cause. */
const RULES = {
  "thread.created": adopt,
  "thread.updated": adopt,
  "branch.changed": adopt,
  "run.queued"({ view, event, payload: { input, key, position, steer, by, origin } }) {
    view.queue.splice(position, 0, {
      run_id: event.run_id,
      input,
      key,
      steer,
      by,
      origin,
      created_at: event.occurred_at,
    });
  },
  "run.promoted"({ view, event, payload }) {
    const entry = view.queue.find(({ run_id }) => run_id === event.run_id);
    leaveQueue(view, event);
    view.queue.splice(payload.position, 0, { ...entry, steer: true });
  },
  "run.steered": ({ view, payload }) => view.messages.push(...payload.messages),
  "run.edited"({ view, event, payload }) {
    for (const entry of view.queue)
      if (entry.run_id === event.run_id)
        Object.assign(entry, { input: payload.input, by: payload.by, origin: payload.origin });
  },
  "run.started"({ view, event, payload }) {
    leaveQueue(view, event);
    view.status = "running";
    view.run = { run_id: event.run_id, status: "running", nodes: [] };
    view.messages.push(...payload.messages);
  },
  "run.paused": runIs("paused"),
  "run.resumed": runIs("running"),
  "run.stopping": runIs("stopping"),
  ...Object.fromEntries(ENDINGS.map((type) => [type, end])),
  "schedule.set"({ view, payload }) {
    dropSchedule(view, payload);
    view.schedules.push(payload);
    view.schedules.sort((a, b) => Date.parse(a.next_at) - Date.parse(b.next_at));
  },
  "schedule.removed": ({ view, payload }) => dropSchedule(view, payload),
  "node.started": nodeIs("running"),
  "node.completed": nodeIs("completed"),
  "node.failed": nodeIs("failed"),
  "text.start": ({ open, payload: { channel, node } }) =>
    open("text", { channel, node, text: "", status: "streaming" }),
  "text.delta": amend(({ text }, message) => ({ text: message.text + text })),
  "text.end": amend(({ status }) => ({ status })),
  "tool.call": ({ open, message, payload: { tool_call_id, name } }) =>
    message ?? open("tool", { tool_call_id, name, status: "pending" }),
  "tool.start": amend(() => ({ status: "running", interrupted: undefined })),
  "tool.result": amend(({ status, interrupted }) => ({ status, interrupted })),
  "approval.required": ({ open, payload: { value } }) => open("approval", { value, status: "pending" }),
  "approval.resolved": amend(({ status, answer, by }) => ({ status, answer, by })),
  "message.discarded"({ view, payload }) {
    view.messages = view.messages.filter((message) => !payload.message_ids.includes(message.id));
  },
};
