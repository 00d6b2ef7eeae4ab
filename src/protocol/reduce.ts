import type { EventBody, Payload, ThreadEvent, Usage } from "./events.ts";
import type { Message, MessageOf, RunEnding, RunView, Schedule, ThreadView } from "./view.ts";

type Patch = Partial<ThreadView>;

/** Longer values are not kept with their input, or every turn would store them once more. */
const RESULT_CHARS = 32 * 1024;

/** The view after one more event. It never changes its arguments, and what the event leaves alone keeps its identity. */
export function reduce(view: ThreadView | null, event: ThreadEvent): ThreadView {
  const before = view ?? emptyView(event.thread_id);
  const after = { ...before, ...patchFor(before, event), seq: event.seq, occurred_at: event.occurred_at };
  if (after.queue !== before.queue || after.run?.run_id !== before.run?.run_id) after.queue = linked(after);
  return after;
}

function emptyView(thread_id: string): ThreadView {
  return {
    thread_id,
    graph: "",
    title: null,
    metadata: {},
    archived: false,
    created_at: "",
    seq: 0,
    occurred_at: null,
    status: "idle",
    run: null,
    queue: [],
    messages: [],
    has_earlier: false,
    values: {},
  };
}

function linked({ queue, run }: ThreadView): ThreadView["queue"] {
  return queue.map((entry, index) => ({ ...entry, after_run_id: (queue[index - 1] ?? run)?.run_id ?? null }));
}

function patchFor(view: ThreadView, event: ThreadEvent): Patch | undefined {
  const run_id = event.run_id ?? "";
  switch (event.type) {
    case "text.delta": {
      const { message_id, text } = event.payload;
      return change(view, message_id, "text", (message) => ({ text: message.text + text }), unchanged);
    }
    case "thread.created": {
      const { graph, title, metadata } = event.payload;
      return { graph, title, metadata, created_at: event.occurred_at };
    }
    case "thread.updated": {
      const {
        graph = view.graph,
        title = view.title,
        metadata = view.metadata,
        archived = view.archived,
        holds,
      } = event.payload;
      return defined({ graph, title, metadata, archived, holds });
    }
    case "run.queued": {
      const { input, key, position, steer, by, origin } = event.payload;
      const created_at = event.occurred_at;
      const entry = defined({ run_id, input, key, created_at, after_run_id: null, steer, by, origin });
      return { queue: view.queue.toSpliced(position, 0, entry) };
    }
    case "run.promoted": {
      const promoted = view.queue
        .filter((run) => run.run_id === run_id)
        .map((run) => ({ ...run, steer: true as const }));
      return {
        queue: view.queue.filter((run) => run.run_id !== run_id).toSpliced(event.payload.position, 0, ...promoted),
      };
    }
    case "run.edited": {
      const { input, by, origin } = event.payload;
      return { queue: view.queue.map((run) => (run.run_id === run_id ? defined({ ...run, input, by, origin }) : run)) };
    }
    case "run.started":
      return {
        status: "running",
        run: { run_id, status: "running", nodes: [] },
        queue: view.queue.filter((run) => run.run_id !== run_id),
        messages: [...view.messages, ...event.payload.messages],
      };
    case "run.steered":
      return { messages: [...view.messages, ...event.payload.messages] };
    case "run.paused":
      return moveRun(view, "paused", event.payload.usage);
    case "run.resumed":
      return moveRun(view, "running");
    case "run.stopping":
      return moveRun(view, "stopping");
    case "run.completed":
      return endRun(view, run_id, { status: "completed", usage: event.payload.usage });
    case "run.cancelled": {
      const ended = endRun(view, run_id, { status: "cancelled", usage: event.payload.usage });
      return markEnding(ended, endingOf(run_id, event));
    }
    case "run.failed": {
      const { code, message, name, usage } = event.payload;
      const ended = endRun(view, run_id, { status: "failed", error: defined({ code, message, name }), usage });
      return markEnding(ended, endingOf(run_id, event));
    }
    case "schedule.set": {
      const schedules = [...otherSchedules(view, event.payload), event.payload];
      return { schedules: schedules.sort((a, b) => Date.parse(a.next_at) - Date.parse(b.next_at)) };
    }
    case "schedule.removed":
      return { schedules: otherSchedules(view, event.payload) };
    case "node.started":
      return moveNode(view, event.payload, "running");
    case "node.completed":
      return moveNode(view, event.payload, "completed");
    case "node.failed":
      return moveNode(view, event.payload, "failed");
    case "text.start": {
      const { message_id: id, channel, node, alternatives, parent_id, reply_id, agent, state_id } = event.payload;
      return add(view, {
        id,
        run_id,
        alternatives,
        parent_id,
        reply_id,
        agent,
        state_id,
        kind: "text",
        channel,
        node,
        text: "",
        status: "streaming",
      });
    }
    case "text.end": {
      const { message_id, status, finish_reason, citations } = event.payload;
      return change(view, message_id, "text", () => ({ status, finish_reason, citations }));
    }
    case "text.replaced": {
      const { message_id, text, citations } = event.payload;
      return change(view, message_id, "text", () => ({ text, citations }));
    }
    case "file": {
      const { message_id: id, ...file } = event.payload;
      return add(view, { id, run_id, kind: "file", ...file });
    }
    case "tool.call": {
      const { message_id: id, tool_call_id, name, args_text, alternatives, parent_id, reply_id, agent } = event.payload;
      return (
        change(view, id, "tool", (tool) => ({
          args_text: args_text ? (tool.args_text ?? "") + args_text : tool.args_text,
        })) ??
        add(view, {
          id,
          run_id,
          alternatives,
          parent_id,
          reply_id,
          agent,
          state_id: event.payload.state_id,
          kind: "tool",
          tool_call_id,
          name,
          status: "pending",
          args_text,
        })
      );
    }
    case "tool.start":
      return change(view, event.payload.message_id, "tool", () => ({
        status: "running",
        args: event.payload.args,
        args_text: undefined,
        summary: undefined,
        artifact: undefined,
        interrupted: undefined,
      }));
    case "tool.result": {
      const { message_id, status, summary, artifact, rejected, interrupted, result_id } = event.payload;
      return change(view, message_id, "tool", (tool) => ({
        status,
        summary,
        artifact,
        rejected,
        interrupted,
        result_id,
        ...(status === "ok" && tool.status === "pending" && { missing_start: true }),
      }));
    }
    case "approval.required": {
      const { approval_id: id, value, response_schema, alternatives, parent_id } = event.payload;
      return add(view, {
        id,
        run_id,
        alternatives,
        parent_id,
        kind: "approval",
        value,
        status: "pending",
        response_schema,
      });
    }
    case "approval.resolved": {
      const { approval_id, status, answer, by } = event.payload;
      return change(view, approval_id, "approval", () => ({ status, answer, by }));
    }
    case "error": {
      const { code, approval_ids, message_ids, message: refusal } = event.payload;
      if (code === "file_refused") return leaveFilesOut(view, run_id, message_ids);
      if (!approval_ids) return undefined;
      return { messages: view.messages.map((each) => (approval_ids.includes(each.id) ? { ...each, refusal } : each)) };
    }
    case "custom": {
      const { message_id: id, name, data, about_id, alternatives, parent_id } = event.payload;
      return (
        change(view, id, "custom", () => ({ name, data, about_id })) ??
        add(view, { id, run_id, alternatives, parent_id, kind: "custom", name, data, about_id })
      );
    }
    case "values.changed":
      return { values: { ...view.values, ...event.payload.values } };
    case "message.discarded": {
      const discarded = new Set(event.payload.message_ids);
      return { messages: view.messages.filter(({ id }) => !discarded.has(id)) };
    }
    case "branch.changed": {
      const { messages, has_earlier, values, run } = event.payload;
      return { messages, has_earlier, values, run };
    }
    default:
      return undefined;
  }
}

function otherSchedules({ schedules = [] }: ThreadView, { schedule_id }: { schedule_id: string }): Schedule[] {
  return schedules.filter((schedule) => schedule.schedule_id !== schedule_id);
}

function moveRun({ run }: ThreadView, status: "running" | "paused" | "stopping", usage?: Usage): Patch {
  return { status, run: run && { ...run, ...defined({ status, usage }) } };
}

function endRun(view: ThreadView, runId: string, ending: Pick<RunView, "status" | "error" | "usage">): ThreadView {
  const { run, queue } = view;
  if (run?.run_id !== runId) return { ...view, queue: queue.filter((entry) => entry.run_id !== runId) };
  const nodes = run.nodes.map((node) => (node.status === "running" ? { ...node, status: "stopped" as const } : node));
  return { ...view, status: "idle", run: { ...run, ...defined(ending), nodes }, messages: withResult(view, runId) };
}

/** An input with no messages keeps the values that its run left, as the next run's values replace them in the view. */
function withResult({ messages, values }: ThreadView, runId: string): Message[] {
  const index = messages.findIndex((message) => message.run_id === runId);
  const asked = messages[index];
  if (asked?.kind !== "user" || !asked.input || asked.input.messages) return messages;
  const text = JSON.stringify(values);
  return text === "{}" || text.length > RESULT_CHARS ? messages : messages.with(index, { ...asked, values });
}

/** Where the error does not name the messages, they are those of its own run that hold more than text. */
function leaveFilesOut({ messages }: ThreadView, runId: string, ids: string[] | undefined): Patch {
  const refused = (message: MessageOf<"user">) =>
    ids
      ? ids.includes(message.id)
      : message.run_id === runId && /"type":"(?!text")/.test(JSON.stringify(message.input));
  return {
    messages: messages.map((each) =>
      each.kind === "user" && refused(each) ? { ...each, files_left_out: true } : each,
    ),
  };
}

export function endingOf(
  run_id: string,
  event: Extract<EventBody, { type: "run.failed" | "run.cancelled" }>,
): RunEnding {
  if (event.type === "run.cancelled")
    return defined({ run_id, status: "cancelled", reason: event.payload.reason, by: event.payload.by });
  const { code, message } = event.payload;
  return { run_id, status: "failed", error: { code, message } };
}

/** The ending goes on the run's last message, where it outlasts `view.run`. A run that never started has none. */
function markEnding(view: ThreadView, ending: RunEnding): ThreadView {
  const last = view.messages.at(-1);
  if (last?.run_id !== ending.run_id) return view;
  return { ...view, messages: view.messages.with(-1, { ...last, endings: [ending] }) };
}

function moveNode(
  { run }: ThreadView,
  { task_id, node, label, parent_id }: Payload<"node.started">,
  status: RunView["nodes"][number]["status"],
): Patch | undefined {
  if (!run) return undefined;
  const index = run.nodes.findLastIndex((known) => known.task_id === task_id);
  const entry = defined({ task_id, node, label, status, parent_id });
  return { run: { ...run, nodes: index < 0 ? [...run.nodes, entry] : run.nodes.with(index, entry) } };
}

function add(view: ThreadView, message: Message): Patch {
  return { messages: [...view.messages, defined(message)] };
}

function change<Kind extends Message["kind"]>(
  { messages }: ThreadView,
  id: string,
  kind: Kind,
  patch: (message: MessageOf<Kind>) => Partial<MessageOf<Kind>>,
  tidy: (message: Message) => Message = defined,
): Patch | undefined {
  const index = messages.findLastIndex((message) => message.id === id);
  const message = messages[index];
  if (message?.kind !== kind) return undefined;
  const changed: Message = { ...message, ...patch(message as MessageOf<Kind>) };
  return { messages: messages.with(index, tidy(changed)) };
}

/** A token adds nothing that is undefined, and tokens are too frequent to check. */
const unchanged = (message: Message) => message;

/** A view must equal its own JSON, which has no `undefined`. */
function defined<Shape extends object>(shape: Shape): Shape {
  return Object.fromEntries(Object.entries(shape).filter(([, value]) => value !== undefined)) as Shape;
}
