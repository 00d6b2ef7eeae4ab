import { randomUUID } from "node:crypto";
import { AIMessage, HumanMessage, SystemMessage } from "@langchain/core/messages";
import { RemoteGraph } from "@langchain/langgraph/remote";
import { expect } from "vitest";
import { saying } from "../dialects/langgraph/gateway.ts";
import { all, dataOf } from "../dialects/langgraph/sdk.ts";

// Each script is run against both servers, and returns what it saw. What the next functions leave out of that is in the
// list of differences in docs/langgraph-clients.md.

const only = (fields, names) => Object.fromEntries(names.split(" ").map((name) => [name, fields[name]]));

const ofThread = ({ status, metadata: { assistant_id: _, thread_id: __, ...metadata }, values, interrupts }) => ({
  status,
  metadata,
  values: values ?? {},
  interrupts: Object.entries(interrupts ?? {}).filter(([, asked]) => asked.length > 0),
});
/** Only Python's server has `interrupts` beside the tasks' own. */
const ofState = ({ tasks, metadata, interrupts: _, ...state }) => ({
  ...state,
  tasks: tasks.map(({ result: _, state, ...task }) => ({ ...task, state: state && ofState(state) })),
  metadata: only(metadata, "source step parents"),
});
const ofRun = ({ metadata, ...run }) => ({ ...only(run, "run_id thread_id created_at updated_at"), why: metadata.why });
const ofAssistant = (assistant) => only(assistant, "graph_id name description config context metadata");
const ofMessage = ({ type, content, tool_call_id, tool_calls = [] }) => ({
  type,
  content,
  tool_call_id,
  calls: tool_calls.map((call) => only(call, "id name args")),
});
const ofToken = ([{ type, content, tool_call_id, tool_call_chunks: calls = [] }, { langgraph_node }]) => ({
  type,
  content,
  tool_call_id,
  calls: calls.map((call) => only(call, "id name args")),
  langgraph_node,
});
const ofTask = ({ metadata: _, ...task }) => task;
const ofDebug = ({ payload, ...chunk }) => ({
  ...chunk,
  payload: chunk.type === "checkpoint" ? { ...payload, config: undefined, parent_config: undefined } : ofTask(payload),
});
const DATA = {
  metadata: (data) => only(data, "run_id attempt"),
  messages: ofToken,
  "messages/metadata": (data) => Object.values(data).map(({ metadata }) => metadata.langgraph_node),
  "messages/partial": (data) => data.map((message) => only(message, "type content")),
  "messages/complete": (data) => data.map(ofMessage),
  tasks: ofTask,
  debug: ofDebug,
  tools: (data) => only(data, "event name toolCallId"),
};

/** A whole stream. The gateway paces tokens, so those that follow each other are joined. */
function ofParts(parts) {
  const joined = [];
  for (const { event, data } of parts) {
    // That server adds parts called `checkpoints` to some streams that did not ask for them.
    if (event.startsWith("checkpoints") && !("values" in data)) continue;
    const part = [event, DATA[event.split("|")[0]]?.(data) ?? data];
    const [lastEvent, last] = joined.at(-1) ?? [];
    if (event === "messages/partial" && lastEvent === event) joined.pop();
    if (event === "messages" && lastEvent === event && last.type === "ai" && data[0].type === "ai") {
      last.content += part[1].content;
      for (const call of part[1].calls)
        if (call.name) last.calls.push(call);
        else last.calls.at(-1).args += call.args;
    } else joined.push(part);
  }
  return joined;
}

const refused = (attempt) =>
  attempt.then(
    () => "accepted",
    ({ status }) => status,
  );
const newThread = async (client, options) => (await client.threads.create(options)).thread_id;
const history = async (client, thread, options) => (await client.threads.getHistory(thread, options)).map(ofState);

/** LangGraph's server sets a thread's status just after its run has answered. */
async function atRest(client, thread) {
  await expect.poll(async () => (await client.threads.get(thread)).status).not.toBe("busy");
  return ofThread(await client.threads.get(thread));
}

async function wait(client, thread, graph, payload) {
  const values = await client.runs.wait(thread, graph, payload);
  await atRest(client, thread);
  return values;
}

async function stream(client, thread, graph, payload) {
  const parts = await all(client.runs.stream(thread, graph, payload));
  await atRest(client, thread);
  return parts;
}

export const scripts = {
  async "threads are created, changed, found, counted and deleted"(client) {
    const team = randomUUID();
    const [first, two] = [randomUUID(), randomUUID()].sort();
    const one = await client.threads.create({ threadId: first, metadata: { team, n: 1 } });
    await client.threads.create({ threadId: two, metadata: { team, n: 2 } });
    await wait(client, two, "chat", { input: { ...saying("hi"), topic: "sky" } });
    const search = async (query) =>
      (await client.threads.search({ metadata: { team }, sortBy: "thread_id", sortOrder: "asc", ...query })).map(
        ofThread,
      );
    return {
      created: ofThread(one),
      again: await refused(client.threads.create({ threadId: two })),
      kept: ofThread(await client.threads.create({ threadId: two, ifExists: "do_nothing" })),
      updated: ofThread(await client.threads.update(one.thread_id, { metadata: { m: 3 } })),
      found: [await search(), await search({ offset: 1 }), await search({ ids: [two], values: { topic: "sky" } })],
      none: await search({ ids: [two], values: { topic: "sea" } }),
      counts: [
        await client.threads.count({ metadata: { team } }),
        await client.threads.count({ metadata: { team }, status: "busy" }),
      ],
      deleted: await client.threads.delete(two).then(() => refused(client.threads.get(two))),
    };
  },

  async "a turn with a tool, in each stream mode"(client) {
    const streams = {};
    for (const mode of [
      "values",
      "updates",
      "messages-tuple",
      "messages",
      "custom",
      "tasks",
      "checkpoints",
      "debug",
      "tools",
    ])
      streams[mode] = ofParts(
        await stream(client, await newThread(client), "chat", { input: saying("weather", "m"), streamMode: mode }),
      );
    return streams;
  },

  async "a turn with a tool, in several stream modes at once"(client) {
    const thread = await newThread(client);
    const streamMode = ["values", "updates", "messages-tuple", "custom"];
    const parts = await stream(client, thread, "chat", { input: { ...saying("weather"), unknown: [] }, streamMode });
    const { values } = await client.threads.getState(thread);
    const streamed = new Set(dataOf(parts, "messages").map(([{ id }]) => id));
    return {
      parts: ofParts(parts),
      idsAreTheState: values.messages.map(({ id }) => streamed.has(id)),
      history: await history(client, thread),
      thread: await atRest(client, thread),
    };
  },

  async "the messages that a node writes are streamed"(client) {
    const streamed = (streamMode) => all(client.runs.stream(null, "writer", { input: saying("hi"), streamMode }));
    return [ofParts(await streamed("messages-tuple")), ofParts(await streamed("messages"))];
  },

  async "a run is joined from its start, in the modes that it asked for"(client) {
    const thread = await newThread(client);
    await wait(client, thread, "chat", { input: saying("hi") });
    const payload = { input: saying("weather"), streamMode: ["values", "custom"], streamResumable: true };
    const live = await stream(client, thread, "chat", payload);
    const joined = await all(client.runs.joinStream(thread, live[0].data.run_id, { lastEventId: "-1" }));
    return [ofParts(live), ofParts(joined), joined.filter(({ id }) => id === "-1")];
  },

  async "a thread remembers its config, and its history is found by a run's metadata"(client) {
    const thread = await newThread(client);
    const run = (payload) => wait(client, thread, "steps", { input: { log: [] }, ...payload });
    await run({ config: { configurable: { word: "kept" } }, metadata: { why: "first" } });
    return [
      await run({ metadata: { why: "second" } }),
      (await client.threads.get(thread)).config.configurable.word,
      await history(client, thread, { metadata: { why: "first" } }),
      await history(client, thread, { metadata: { why: "second", source: "loop" }, limit: 2 }),
    ];
  },

  async "events and tools"(client) {
    const payload = { input: saying("weather"), streamMode: ["events", "tools"] };
    const parts = await stream(client, await newThread(client), "chat", payload);
    return {
      events: dataOf(parts, "events").map(({ event, name, data, metadata }) => [
        event,
        name,
        Object.keys(data),
        data.chunk?.content,
        metadata.langgraph_node,
      ]),
      tools: dataOf(parts, "tools").map((each) => only(each, "event name toolCallId")),
    };
  },

  async "a subgraph streams in its namespace"(client) {
    const payload = { input: { log: [] }, streamMode: ["values", "updates"], streamSubgraphs: true };
    const parts = await stream(client, await newThread(client), "steps", payload);
    return ofParts(parts);
  },

  async "messages of any role are added, replaced and removed"(client) {
    const thread = await newThread(client);
    const messages = [{ role: "system", content: "Be brief.", id: "s" }, ["ai", "Hello."], new HumanMessage("hi")];
    const first = await wait(client, thread, "chat", { input: { messages } });
    const second = await wait(client, thread, "chat", { input: { messages: [...first.messages, "more"] } });
    const edit = [
      { type: "remove", id: "s", content: "" },
      { ...first.messages[1], content: "Hi." },
    ];
    const { checkpoint } = await client.threads.updateState(thread, { values: { messages: edit }, asNode: "chat" });
    const lines = ({ messages }) => messages.map(({ type, content }) => `${type}: ${content}`);
    const edited = (await client.threads.getState(thread, checkpoint.checkpoint_id)).values;
    return [first, second, edited].map(lines);
  },

  async "an interrupt is answered, with an update"(client) {
    const thread = await newThread(client);
    const parts = await stream(client, thread, "steps", { input: { ask: true }, streamMode: ["values", "updates"] });
    return {
      parts: ofParts(parts),
      thread: await atRest(client, thread),
      state: ofState(await client.threads.getState(thread)),
      end: await wait(client, thread, "steps", { command: { resume: "mine", update: { log: ["also"] } } }),
    };
  },

  async "a subgraph's state is read while it waits, and after"(client) {
    const thread = await newThread(client);
    const { __interrupt__ } = await wait(client, thread, "nested", { input: { log: [] } });
    const [{ checkpoint }] = (await client.threads.getState(thread)).tasks;
    const inside = async () => only(await client.threads.getState(thread, checkpoint), "values next");
    return [
      ofState(await client.threads.getState(thread, undefined, { subgraphs: true })),
      await inside(),
      await wait(client, thread, "nested", { command: { resume: { [__interrupt__[0].id]: "yes" } } }),
      await inside(),
      (await client.threads.getHistory(thread, { checkpoint })).map((state) => only(state, "values next")),
    ];
  },

  async "a subgraph's state is set while it waits"(client) {
    const thread = await newThread(client);
    await wait(client, thread, "nested", { input: { log: [] } });
    const [{ checkpoint }] = (await client.threads.getState(thread)).tasks;
    await client.threads.updateState(thread, { values: { log: ["set"] }, checkpoint });
    return [
      only(await client.threads.getState(thread, checkpoint), "values next"),
      await wait(client, thread, "nested", { command: { resume: "yes" } }),
    ];
  },

  async "breakpoints of a request, and a state that is set at one"(client) {
    const thread = await newThread(client);
    const next = async () => only(await client.threads.getState(thread), "values next");
    const parts = await stream(client, thread, "steps", { input: { log: [] }, interruptBefore: ["b"] });
    const seen = [ofParts(parts), await atRest(client, thread), await next()];
    await wait(client, thread, "steps", { input: null, interruptAfter: ["b"] });
    seen.push(await next());
    await client.threads.updateState(thread, { values: { log: ["set"] }, asNode: "a" });
    return [
      ...seen,
      await next(),
      (await atRest(client, thread)).status,
      await wait(client, thread, "steps", { input: null }),
    ];
  },

  async "goto, and a run from an earlier checkpoint"(client) {
    const thread = await newThread(client);
    await wait(client, thread, "steps", { input: { log: [] } });
    const states = await client.threads.getHistory(thread);
    const { checkpoint } = states.find(({ next }) => next[0] === "b");
    const seen = [
      ofState(await client.threads.getState(thread, checkpoint)),
      await history(client, thread, { before: checkpoint.checkpoint_id, limit: 1 }),
      await history(client, thread, { metadata: { source: "input" } }),
      await wait(client, thread, "steps", { command: { goto: "c", update: { log: ["jump"] } } }),
      await wait(client, thread, "steps", { input: null, checkpoint }),
    ];
    const fork = await client.threads.updateState(thread, { values: { log: ["fork"] }, checkpoint, asNode: "b" });
    return [...seen, await wait(client, thread, "steps", { input: null, checkpoint: fork.checkpoint })];
  },

  async "a message is edited and an answer regenerated, as the older hook does it"(client) {
    const thread = await newThread(client);
    await wait(client, thread, "chat", { input: saying("one") });
    const { checkpoint } = await client.threads.getState(thread);
    await wait(client, thread, "chat", { input: saying("two"), checkpoint });
    const { parent_checkpoint } = await client.threads.getState(thread);
    return [
      await wait(client, thread, "chat", { input: saying("deux"), checkpoint }),
      await wait(client, thread, "chat", { input: null, checkpoint: parent_checkpoint }),
      (await client.threads.getHistory(thread, { limit: 100 }))
        .filter(({ metadata }) => metadata.source !== "fork")
        .map(({ values }) => values.messages.at(-1)?.content),
    ];
  },

  async "a thread is created with a history, and copied"(client) {
    const supersteps = [
      { updates: [{ values: saying("hi"), asNode: "__start__" }] },
      { updates: [{ values: { messages: [{ type: "ai", content: "Hello." }], topic: "sky" }, asNode: "chat" }] },
    ];
    const thread = await newThread(client, { graphId: "chat", metadata: { n: 1 }, supersteps });
    const copy = await client.threads.copy(thread);
    return {
      history: await history(client, thread),
      metadata: ofThread(copy).metadata,
      copied: await history(client, copy.thread_id),
      goesOn: await wait(client, copy.thread_id, "chat", { input: saying("more") }),
      original: (await client.threads.getState(thread)).values,
    };
  },

  async "a run in the background is read, listed, joined and cancelled"(client) {
    const thread = await newThread(client);
    const payload = { input: saying("hi"), metadata: { why: "test" }, streamResumable: true };
    const run = await client.runs.create(thread, "chat", payload);
    const joined = await client.runs.join(thread, run.run_id);
    const parts = await all(client.runs.joinStream(thread, run.run_id, { lastEventId: "-1", streamMode: "values" }));
    await atRest(client, thread);
    const { run_id } = await client.runs.create(thread, "chat", { input: saying("hang") });
    const status = async () => (await client.runs.get(thread, run_id)).status;
    await expect.poll(status).toBe("running");
    const busy = [
      (await client.threads.get(thread)).status,
      await refused(client.threads.updateState(thread, { values: {} })),
    ];
    await client.runs.cancel(thread, run_id, true);
    await expect.poll(status).toBe("interrupted");
    const listed = (await client.runs.list(thread)).toSorted((a, b) => a.run_id.localeCompare(b.run_id));
    return [ofRun(run), joined, dataOf(parts, "values").at(-1), busy, listed.map((each) => [ofRun(each), each.status])];
  },

  async "a run starts after some seconds, or is cancelled before"(client) {
    const thread = await newThread(client);
    const delayed = (afterSeconds) => client.runs.create(thread, "chat", { input: saying("hi"), afterSeconds });
    const status = async ({ run_id }) => (await client.runs.get(thread, run_id)).status;
    const soon = await delayed(1);
    const seen = [
      soon.status,
      await client.runs.join(thread, soon.run_id),
      await atRest(client, thread),
      await status(soon),
    ];
    const late = await delayed(3600);
    seen.push(await status(late), (await client.runs.list(thread, { status: "pending" })).length);
    await client.runs.cancel(thread, late.run_id);
    return [...seen, await status(late)];
  },

  async "runs with no thread"(client) {
    const parts = await all(client.runs.stream(null, "steps", { input: { log: [] } }));
    const run = await client.runs.create(null, "steps", { input: { log: [] }, onCompletion: "keep" });
    return [
      ofParts(parts),
      await client.runs.wait(null, "steps", { input: { log: [] }, context: { word: "mine" } }),
      await client.runs.join(run.thread_id, run.run_id),
    ];
  },

  async "a run fails, or takes too many steps"(client) {
    const team = randomUUID();
    const thread = await newThread(client, { metadata: { team } });
    const parts = await stream(client, thread, "chat", { input: saying("fail") });
    const limited = { input: { log: [] }, config: { recursion_limit: 2 } };
    return [
      ofParts(parts),
      (await atRest(client, thread)).status,
      await client.threads.count({ metadata: { team }, status: "error" }),
      (await all(client.runs.stream(null, "steps", limited))).at(-2).data.message,
    ];
  },

  async "threads.stream gives a run's messages and output"(client) {
    const thread = client.threads.stream(await newThread(client), { assistantId: "chat" });
    try {
      const messages = thread.messages[Symbol.asyncIterator]();
      await thread.run.start({ input: saying("hi") });
      const text = await (await messages.next()).value.text;
      return [text, (await thread.output).messages.map(({ type }) => type)];
    } finally {
      await thread.close();
    }
  },

  async "RemoteGraph hands over a history"(client) {
    const remote = new RemoteGraph({ graphId: "chat", client });
    const messages = [
      new SystemMessage("Be brief."),
      new HumanMessage("hi"),
      new AIMessage("Hello."),
      new HumanMessage("go"),
    ];
    const config = { configurable: { thread_id: randomUUID() } };
    const values = [await remote.invoke({ messages }), await remote.invoke({ messages }, config)];
    await atRest(client, config.configurable.thread_id);
    await remote.updateState(config, { topic: "sky" });
    return [...values, (await remote.getState(config)).values];
  },

  async assistants(client) {
    const metadata = { team: randomUUID() };
    const made = await client.assistants.create({
      graphId: "steps",
      name: "Mine",
      context: { word: "saved" },
      metadata,
    });
    const id = made.assistant_id;
    const { nodes, edges } = await client.assistants.getGraph(id);
    return {
      made: ofAssistant(made),
      run: await client.runs.wait(null, id, { input: { log: [] } }),
      updated: (await client.assistants.update(id, { name: "Ours" })).name,
      read: ofAssistant(await client.assistants.get(id)),
      versions: (await client.assistants.getVersions(id)).map((each) => only(each, "version name metadata")),
      first: only(await client.assistants.setLatest(id, 1), "version name context"),
      third: (await client.assistants.update(id, { name: "Third" })).version,
      missing: await refused(client.assistants.setLatest(id, 9)),
      found: (await client.assistants.search({ metadata })).map(ofAssistant),
      count: await client.assistants.count({ metadata }),
      drawing: [nodes.map(({ id }) => id), edges],
      // That server reads schemas from the TypeScript source, which says more of an `Annotation` than the graph knows.
      fields: Object.keys((await client.assistants.getSchemas(id)).state_schema.properties).sort(),
      subgraphs: Object.keys(await client.assistants.getSubgraphs(id)),
      deleted: await client.assistants.delete(id).then(() => refused(client.assistants.get(id))),
    };
  },

  async "the store"({ store }) {
    await store.putItem(["users", "ann"], "tone", { tone: "dry" });
    await store.putItem(["users", "bob"], "tone", { tone: "warm" });
    const ofItem = (item) => only(item, "namespace key value createdAt updatedAt");
    return [
      ofItem(await store.getItem(["users", "ann"], "tone")),
      (await store.searchItems(["users"], { filter: { tone: "warm" } })).items.map(ofItem),
      await store.listNamespaces({ prefix: ["users"] }),
      await store
        .deleteItem(["users", "ann"], "tone")
        .then(async () => (await store.searchItems(["users"])).items.map(ofItem)),
    ];
  },
};
