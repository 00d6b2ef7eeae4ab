import { setImmediate as tick } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { reduce } from "../../src/protocol/index.ts";
import { isOpen } from "../../src/protocol/view.ts";
import { createAgent } from "langchain";
import { agents, cast, strictModel, toolNamed } from "../support/agents.ts";
import { connect } from "../support/client.ts";
import { never, toolCalls, withoutNotes } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { onBothStores } from "../support/stores.ts";

// To search further: MODEL_SEED=7 MODEL_RUNS=500 npx vitest run test/sessions/model.test.ts
const seed = Number(process.env.MODEL_SEED ?? 1);
const numRuns = Number(process.env.MODEL_RUNS ?? 24);

const ENDINGS = ["run.completed", "run.failed", "run.cancelled"];
const PLANS = ["hi", "hang", "fail", "quick", "quick hang", "quick+stuck", "ask", "quick ask+ask", "ask fail"];
const DELEGATING = ["sub+sub", "subhang", "sub subask"];

/** Follows the plan in the user's message, and marks all that it says with the number of the call. */
function markingScript(prompts) {
  return async function* (messages) {
    const mark = `#${prompts.push(messages) - 1}#`;
    const asked = messages.findLastIndex(({ type }) => type === "human");
    const word = messages[asked].text.split(" ")[messages.slice(asked).filter(({ type }) => type === "ai").length];
    await tick();
    if (/quick|ask|sub/.test(word)) {
      return yield toolCalls(...word.split("+").map((name, index) => ({ name, id: `${mark}${index}` })));
    }
    for (const piece of [mark, " so", " far"]) yield await tick(piece);
    if (word === "fail") throw new Error("The provider is down.");
    if (word === "hang") yield await tick("…");
    if (word === "hang") await never;
  };
}

/** Tools that each run an agent, which gives its one call the id of the call that it runs inside. */
function subagents({ tools }) {
  const { model } = strictModel(async function* ([task, reply]) {
    const [name, id] = task.text.split(" ");
    yield await tick("inside");
    if (!reply) return yield toolCalls({ name: name === "subask" ? "ask" : "quick", id });
    if (name === "subhang") yield await tick("…");
    if (name === "subhang") await never;
  });
  const agent = createAgent({ model, tools });
  return ["sub", "subask", "subhang"].map((name) =>
    toolNamed(name, async (_, config) => {
      await agent.invoke({ messages: [{ role: "user", content: `${name} ${config.toolCall.id}` }] }, config);
      return "done";
    }),
  );
}

function promptLines(messages) {
  const outcome = (id) => {
    const result = messages.find((message) => message.tool_call_id === id);
    return result.text.includes("was cancelled") ? "cancelled" : "ok";
  };
  return messages.flatMap(({ type, text, tool_calls }) => {
    if (tool_calls?.length > 0) return tool_calls.map(({ id }) => `tool ${id} ${outcome(id)}`);
    return type === "tool" ? [] : `${type === "human" ? "user" : "text"} ${text}`;
  });
}

function screenLines(messages) {
  return messages
    .filter(({ kind, parent_id }) => kind !== "approval" && !parent_id)
    .map(({ kind, text, tool_call_id, status }) => `${kind} ${text ?? `${tool_call_id} ${status}`}`);
}

/** A client that reconnects, to any pod, and sends again what has had no reply. */
class Tab {
  frames = [];

  constructor(thread_id) {
    this.thread_id = thread_id;
  }

  open(url, fresh) {
    this.connection = Promise.resolve(this.connection).then(async (old) => {
      old?.socket.removeAllListeners("message").terminate();
      const client = await connect(url);
      client.socket.on("message", () => this.#hear(client.frames.at(-1)));
      const cursor = fresh || !this.view ? {} : { after_seq: this.view.seq, after_at: this.view.occurred_at };
      await client.follow(this.thread_id, cursor);
      return client;
    });
    return this.connection;
  }

  async reply(command) {
    for (;;) {
      const client = await this.connection;
      const closed = client.closed.then(() => undefined);
      const reply = await Promise.race([client.reply({ ...command, thread_id: this.thread_id }), closed]);
      if (reply) return reply;
    }
  }

  #hear(frame) {
    if (frame.type === "reply") return;
    const before = this.view?.seq;
    this.view = frame.view ?? reduce(this.view, frame);
    this.frames.push({ frame, before, view: this.view });
  }
}

const pick = (list, index) => list[index % list.length];
const runsOf = (view) => [view.run, ...view.queue].flatMap((run) => run?.run_id ?? []);
const isBusy = (view) => view.status !== "idle" || view.queue.length > 0;
const branchPoints = (view) => view.messages.flatMap(({ alternatives }) => alternatives?.ids ?? []);

/**
 * What a user can press, given what the tab shows: the command, and the error that it must get if the tab is up to
 * date. One that has a field undefined is not on offer.
 */
const controls = {
  enqueue: (view, { text }) => [{ type: "enqueue", text, after_run_id: runsOf(view).at(-1) ?? null }],
  reject: (view, { text }) => [{ type: "enqueue", text, on_busy: "reject" }, isBusy(view) && "busy"],
  interrupt: (_, { text }) => [{ type: "enqueue", text, on_busy: "interrupt" }],
  rollback: (_, { text }) => [{ type: "enqueue", text, on_busy: "rollback" }],
  steer: (_, { text }) => [{ type: "enqueue", text, on_busy: "steer" }],
  promote: (view, { index }) => [{ type: "steer", run_id: pick(view.queue, index)?.run_id }],
  edit: (view, { text, index }) => [{ type: "edit", text, run_id: pick(view.queue, index)?.run_id }],
  dequeue: (view, { index }) => [{ type: "dequeue", run_id: pick(view.queue, index)?.run_id }],
  clear: () => [{ type: "clear" }],
  stop: (view, { index }) => [{ type: "cancel", run_id: view.run?.run_id, clear_queue: index % 2 === 0 }],
  answer(view, { text, index }) {
    const approval = pick(
      view.messages.filter((each) => each.kind === "approval" && isOpen(each)),
      index,
    );
    return [{ type: "resume", run_id: approval?.run_id, answers: { [approval?.id]: text } }];
  },
  rewrite(view, { text, index }) {
    const message_id = pick(
      view.messages.filter(({ kind }) => kind === "user"),
      index,
    )?.id;
    return [{ type: "fork", message_id, text }, isBusy(view) && "busy"];
  },
  regenerate(view, { index }) {
    const message_id = pick(view.messages.filter(({ kind }) => kind !== "approval").reverse(), index)?.id;
    return [{ type: "fork", message_id }, isBusy(view) && "busy"];
  },
  switch: (view, { index }) => [
    { type: "switch", message_id: pick(branchPoints(view), index) },
    isBusy(view) && "busy",
  ],
};

/** What suits the thread's state comes up more often. */
const MENUS = {
  idle: ["enqueue", "enqueue", "rewrite", "regenerate", "regenerate", "regenerate", "switch", "switch"],
  running: ["stop", "stop", "stop", "rollback", "interrupt", "enqueue", "edit", "dequeue", "steer"],
  paused: [
    "answer",
    "answer",
    "answer",
    "stop",
    "rollback",
    "enqueue",
    "steer",
    "steer",
    "steer",
    "promote",
    "answer",
    "answer",
  ],
  stopping: ["stop", "enqueue", "rollback"],
};

const step = fc.record({
  tab: fc.nat(2),
  control: fc.option(fc.constantFrom(...Object.keys(controls)), { freq: 2 }),
  suited: fc.nat(23),
  index: fc.nat(11),
  plan: fc.constantFrom(...PLANS, ...DELEGATING),
  disconnect: fc.constantFrom(null, null, null, null, "resume", "reload"),
  wait: fc.constantFrom("not", "reply", "event", "rest", "rest"),
});

/** Nothing more will happen until someone acts. */
function isAtRest(view) {
  if (view.status !== "running") return view.status === "paused" || !isBusy(view);
  const open = view.messages.filter(isOpen).filter(({ id }, _, all) => !all.some(({ parent_id }) => parent_id === id));
  if (open.length !== 1) return false;
  const busyTools = view.run.nodes.filter(({ node, status }) => node === "tools" && status === "running");
  return (
    open[0].text?.endsWith("…") || (open[0].name === "stuck" && open[0].status === "running" && busyTools.length === 1)
  );
}

async function play(urls, graph, steps) {
  const observer = await (await connect(urls[0])).create(graph);
  const tabs = [0, 1, 2].map(() => new Tab(observer.id));
  await Promise.all(tabs.map((tab, index) => tab.open(pick(urls, index))));
  const sent = [];

  /** Waits for the thread to come to rest and every tab to catch up, and compares each way of reading it. */
  async function rest() {
    await Promise.all(sent.map(({ reply }) => reply));
    const snapshot = () => fetch(`${urls.at(-1)}/v1/threads/${observer.id}`).then((response) => response.json());
    const { seq } = await snapshot();
    const view = await observer.until((each) => each.seq >= seq && isAtRest(each));
    await expect.poll(() => tabs.map((tab) => tab.view.seq), { interval: 2 }).toEqual(tabs.map(() => view.seq));
    expect(await snapshot()).toEqual(view);
    expect(await observer.send("history")).toEqual({ messages: view.messages, has_earlier: view.has_earlier });
    return view;
  }

  let rested = true;
  for (const [number, { control, suited, index, plan, disconnect, wait, ...which }] of steps.entries()) {
    const tab = tabs[which.tab];
    const name = number % 3 === 2 && control ? control : pick(MENUS[tab.view.status], suited);
    const [command, error] = controls[name](tab.view, { text: `${plan} n${number}`, index });
    if (Object.values(command).includes(undefined)) continue;
    const { seq } = observer.view;
    const reply = tab.reply({ ...command, key: `k${number}` });
    sent.push({ command, key: `k${number}`, reply });
    if (disconnect) void tab.open(pick(urls, index), disconnect === "reload");
    if (rested) expect((await reply).error?.code, JSON.stringify(command)).toBe(error || undefined);
    if (wait !== "not") await reply;
    if (wait === "event") await observer.until((view) => view.seq > seq + index || isAtRest(view));
    if ((rested = wait === "rest")) await rest();
  }

  const { run } = await rest();
  if (run) await observer.send("cancel", { run_id: run.run_id, clear_queue: true });
  await rest();
  // One more turn, so that the model is given the last branch too.
  await observer.turn("last");
  const view = await rest();
  for (const through of branchPoints(view)) {
    const { messages } = await observer.send("history", { through });
    await observer.send("switch", { message_id: through });
    expect((await rest()).messages).toEqual(messages);
  }

  const replay = await (await connect(urls.at(-1))).follow(observer.id, { after_seq: 0 });
  expect(replay.events).toEqual(observer.events);
  for (const { socket } of [
    observer.client,
    replay.client,
    ...(await Promise.all(tabs.map((tab) => tab.connection))),
  ]) {
    socket.terminate();
  }
  const replies = await Promise.all(sent.map(async (each) => ({ ...each, reply: await each.reply })));
  return { log: replay.events, tabs, replies };
}

function checkTabs(tabs, log, views) {
  expect(log.map(({ seq }) => seq)).toEqual(log.map((_, index) => index + 1));
  for (const { frame, before, view } of tabs.flatMap((tab) => tab.frames)) {
    if (!frame.view) expect(frame).toEqual(log[before]);
    expect(view).toEqual(views[view.seq - 1]);
  }
}

/** One run is active at a time, taken from the head of the queue, and ends once with nothing left open. */
function checkRuns(log, views) {
  for (const { run_id } of log.filter(({ type }) => type === "run.queued")) {
    const events = log.filter((event) => event.run_id === run_id);
    const ending = events.at(-1);
    expect(events.filter(({ type }) => ENDINGS.includes(type))).toEqual([ending]);
    expect(views[ending.seq - 1].messages.filter((each) => each.run_id === run_id && isOpen(each))).toEqual([]);
    if (events.some(({ type }) => type === "run.stopping")) expect(ending.type).toBe("run.cancelled");
    const started = events.find(({ type }) => type === "run.started");
    if (!started) continue;
    const { status, queue } = views[started.seq - 2];
    expect([status, queue[0].run_id]).toEqual(["idle", run_id]);
    expect(started.payload.messages[0]?.text).toBe(queue[0].input?.messages[0].content);
    // Only the script may fail a run. Anything else is a history that the model refused.
    if (ending.type === "run.failed")
      expect(views[ending.seq - 1].messages.findLast(({ kind }) => kind === "user").text).toContain("fail");
  }
  expect(log.filter(({ type }) => type === "error")).toEqual([]);
}

/** A sub-agent's words are all inside a call that is on show and has not ended, and the root's are inside none. */
function checkNesting(log, views) {
  for (const { type, seq, run_id, payload } of log) {
    const find = (id) => views[seq - 1].messages.find((message) => message.id === id);
    if (type === "text.delta") {
      const { text, parent_id } = find(payload.message_id);
      expect(text.startsWith("inside")).toBe(parent_id !== undefined);
    }
    if (payload.parent_id) expect(find(payload.parent_id)).toMatchObject({ kind: "tool", run_id, status: "running" });
  }
}

/** A queued message enters the transcript once, as it was last edited: by its own run or by the one that it steers. */
function checkSteers(log, views) {
  const entered = log.flatMap(({ type, payload }) => (/^run.(started|steered)/.test(type) ? payload.messages : []));
  for (const { run_id, seq, payload } of log.filter(({ payload }) => payload.reason === "merged")) {
    const { queue, run } = views[seq - 2];
    const { steer, input } = queue.find((entry) => entry.run_id === run_id);
    expect([steer, run.run_id, run.status]).toEqual([true, payload.into_run_id, "running"]);
    expect(entered.filter((message) => (message.merged_from ?? message.run_id) === run_id)).toMatchObject([
      { run_id: run.run_id, text: input.messages[0].content },
    ]);
  }
  const merged = log.filter(({ payload }) => payload.reason === "merged");
  expect(entered.filter(({ merged_from }) => merged_from)).toHaveLength(merged.length);
}

/** A command that was accepted happened once, and one that was refused did not happen. */
function checkReplies(replies, log) {
  for (const { command, key, reply } of replies) {
    expect([undefined, "busy", "conflict", "not_found"]).toContain(reply.error?.code);
    const traces = {
      enqueue: ({ payload }) => payload.key === key,
      fork: ({ payload }) => payload.key === key,
      edit: ({ type, payload }) => type === "run.edited" && payload.input.messages[0].content === command.text,
      resume: ({ payload }) => payload.answer && payload.answer === command.answers[payload.approval_id],
    };
    if (traces[command.type]) expect(log.filter(traces[command.type])).toHaveLength(reply.ok ? 1 : 0);
    if (!reply.ok) continue;
    const endingOf = (run) => log.findLast(({ run_id }) => run_id === run);
    for (const run of command.type === "dequeue" ? [command.run_id] : (reply.result.removed ?? [])) {
      expect(endingOf(run).payload).toEqual({ reason: "dequeued" });
    }
    if (command.type === "cancel") {
      expect(endingOf(command.run_id).type).toBe(`run.${reply.result.status.replace("stopping", "cancelled")}`);
    }
  }
}

/** When a model call first shows, the screen above it is the history that the call was given. */
function checkPrompts(log, views, prompts) {
  const checked = new Set();
  for (const { type, seq, payload } of log) {
    const number = /^#(\d+)#/.exec(type === "tool.call" ? payload.tool_call_id : payload.text)?.[1];
    if (!number || checked.has(number)) continue;
    checked.add(number);
    expect(promptLines(withoutNotes(prompts[number]))).toEqual(screenLines(views[seq - 1].messages.slice(0, -1)));
  }
  expect(checked.size).toBeGreaterThan(0);
}

onBothStores("random commands from three tabs", ({ options }) => {
  test("keep every view, the log and the model's history in agreement", { timeout: numRuns * 10_000 }, async () => {
    const prompts = [];
    const parts = cast(markingScript(prompts));
    parts.tools = [...parts.tools, ...subagents(parts)];
    const graphs = Object.fromEntries(
      Object.values(agents).map((build, index) => [`g${index}`, { graph: build(parts), subagents: true }]),
    );
    const store = options();
    const pods = await Promise.all((store.redis ? [1, 2] : [1]).map(() => startGateway(graphs, store)));
    const happened = new Set();

    const scenario = [fc.constantFrom(...Object.keys(graphs)), fc.array(step, { maxLength: 24, size: "max" })];
    const property = fc.asyncProperty(...scenario, async (graph, steps) => {
      const { log, tabs, replies } = await play(
        pods.map(({ url }) => url),
        graph,
        steps,
      );
      const views = [];
      for (const event of log) views.push(reduce(views.at(-1) ?? null, event));
      checkTabs(tabs, log, views);
      checkRuns(log, views);
      checkNesting(log, views);
      checkSteers(log, views);
      checkReplies(replies, log);
      checkPrompts(log, views, prompts);
      for (const { type, payload } of log)
        happened.add(payload.reason ?? (payload.parent_id ? `nested ${type}` : type));
    });
    // Timing is part of each run, so a failure would not shrink reliably.
    await fc.assert(property, { seed, numRuns, endOnFailure: true, unbiased: true });

    const controlled = ["stop", "rolled_back", "interrupted", "run.resumed", "run.failed", "branch.changed"];
    expect([...happened]).toEqual(expect.arrayContaining([...controlled, "merged", "nested text.start"]));
  });
});
