import { createHash } from "node:crypto";
import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { interrupt, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { expect } from "vitest";
import { z } from "zod";
import { clientOf } from "../dialects/langgraph/gateway.ts";
import { spender } from "../sessions/spender.ts";
import { connect } from "../support/client.ts";
import { answer, completes, fork, hanging } from "../support/controls.ts";
import { digestOf, download, inline, looking, photo, reference, show, upload } from "../support/files.ts";
import { chain, gate } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { outline, team } from "../support/subagents.ts";
import { startReceiver } from "../support/servers/webhooks.ts";
import { connectAs, withAuth } from "../support/tokens.ts";

// What the samples of each format hold, and how each part must go on once it is opened.

/** So that the tests do not change as their samples age. */
const CENTURY_MS = 36_500 * 86_400_000;
/** Enough turns for the list of messages to be stored in chunks. */
const WORDS = ["a", "b", "c", "d", "e", "f", "g", "h", "i"];
/** The first is long enough to be cut into chunks. */
const FILES = { inline: photo(19_000, 1), used: photo(300, 2), unused: photo(200, 3) };

/** Its answers show what it remembers. The samples hold its checkpoints, so it must stay as it is. */
const recalling = new StateGraph(MessagesAnnotation)
  .addNode("recall", ({ messages }) => {
    const said = messages.filter(({ type }) => type === "human").map(({ text }) => text);
    if (said.at(-1) === "ask") said.push(interrupt("May I?"));
    return { messages: [new AIMessage(said.join(" "))] };
  })
  .addEdge("__start__", "recall");

/** It pays, and in the same step asks whether to send a receipt. The samples hold its checkpoints too. */
function paying(payments) {
  const schema = z.object({});
  const pay = tool(() => `payment ${payments.push("made")}`, { name: "pay", schema });
  const ask = tool(() => interrupt("A receipt?"), { name: "ask", schema });
  const tool_calls = ["pay", "ask"].map((name) => ({ id: name, name, args: {} }));
  return chain({
    plan: () => ({ messages: [new AIMessage({ content: "", tool_calls })] }),
    tools: new ToolNode([pay, ask]),
    tell: ({ messages }) => ({ messages: [new AIMessage(`${messages.at(-2).text}, ${messages.at(-1).text}`)] }),
  });
}

/** It answers with what it has noted before, and notes what it is told. */
const noting = chain({
  async note({ messages }, { store }) {
    const noted = await store.get(["notes"], "last");
    await store.put(["notes"], "last", { text: messages.at(-1).text });
    return { messages: [new AIMessage(noted?.value.text ?? "nothing")] };
  },
});

async function tell(client, text) {
  const thread = await client.create("noting");
  await thread.turn(text);
  return thread.lines.at(-1);
}

async function startWithAuth(options) {
  const graphs = { spending: { graph: spender().graph, open: true }, noting };
  const teams = { listBy: ["org"], authorizeMetadata: () => true };
  const gateway = await startGateway(graphs, { ...options, ...withAuth, ...teams, retainMs: CENTURY_MS });
  return { gateway, ann: await connectAs(gateway.url, "ann"), bob: await connectAs(gateway.url, "bob") };
}

async function start(options) {
  const payments = [];
  const release = gate();
  const { graph, rootPrompts } = team({ hang: release.opened });
  // An open graph makes the gateway serve its memory.
  const graphs = {
    graph: recalling,
    team: { graph, subagents: true },
    files: { graph: looking(), open: true },
    paying: paying(payments),
  };
  const limits = { stored_bytes: 2 ** 30 };
  const gateway = await startGateway(graphs, { ...options, retainMs: CENTURY_MS, limits });
  const { url } = gateway;
  return { gateway, url, client: await connect(url), sdk: clientOf(url), release, rootPrompts, payments };
}

/** Each part has the format that brought it. `open` gets what `make` returned. */
const PARTS = {
  /** A thread with two branches, a paused run and a queued one. */
  view: {
    since: 1,
    async make({ client }) {
      const thread = await client.create("graph", { thread_id: "t", title: "Kept" });
      for (const word of [...WORDS, "old"]) await thread.turn(word);
      await completes(thread, fork(thread, thread.view.messages.at(-2), { text: "new" }));
      await thread.paused(await thread.say("ask"));
      await thread.event("run.queued", await thread.say("queued", { key: "k" }));
      return thread.view;
    },
    async open({ client }, view) {
      const thread = await client.follow("t");
      expect(thread.view).toMatchObject(view);
      const { threads } = await client.send({ type: "list", query: "Kept" });
      expect(threads).toMatchObject([{ title: "Kept", status: "paused" }]);

      await answer(thread, view.messages.at(-1), "yes");
      await completes(thread, view.queue[0].run_id);
      const before = WORDS.join(" ");
      expect(thread.lines.slice(-3)).toEqual([
        `answer: ${before} new ask yes`,
        "user: queued",
        `answer: ${before} new ask queued`,
      ]);

      const edited = view.messages.find(({ text }) => text === "new");
      await thread.send("switch", { message_id: edited.alternatives.ids[0] });
      await thread.turn("again");
      expect(thread.lines.at(-1)).toBe(`answer: ${before} old again`);
    },
  },

  files: {
    since: 2,
    async make({ client, url }) {
      const thread = Object.assign(await client.create("files", { thread_id: "files" }), { url });
      const [used, unused] = [await upload(thread, FILES.used, { name: "a.png" }), await upload(thread, FILES.unused)];
      await show(thread, inline(FILES.inline), reference(used));
      return { used, unused };
    },
    async open({ client, url }, { used, unused }) {
      const thread = Object.assign(await client.follow("files"), { url });
      expect(thread.view.messages[0].input.messages[0].content).toMatchObject([
        { text: "look" },
        inline(FILES.inline),
        { ...reference(used), name: "a.png" },
      ]);
      expect(await download(thread, used)).toMatchObject({ digest: digestOf(FILES.used) });

      await show(thread, reference(unused));
      expect(thread.lines.at(-1)).toBe(`answer: saw ${Object.values(FILES).map(digestOf).join(" ")}`);
    },
  },

  /** A run with a sub-agent, which took in a steer. */
  team: {
    since: 2,
    async make({ client, release }) {
      const thread = await client.create("team", { thread_id: "team" });
      const run = await thread.say("ann(hang)");
      await hanging(thread, run);
      await thread.say("briefly", { on_busy: "steer" });
      release.open();
      await completes(thread, run);
      return outline(thread.view);
    },
    async open({ client, rootPrompts }, lines) {
      const thread = await client.follow("team");
      expect(outline(thread.view)).toEqual(lines);
      expect(lines).toContain("  ann: answer: so far so good");

      const steer = thread.view.messages.find(({ merged_from }) => merged_from);
      await completes(thread, fork(thread, steer, { text: "at length" }));
      expect(rootPrompts.at(-1)).toEqual(expect.arrayContaining(["tool: so far so good", "human: at length"]));
    },
  },

  memory: {
    since: 2,
    make: ({ sdk }) => sdk.store.putItem(["users", "zoë"], "drink", { text: "tea" }, { ttl: CENTURY_MS / 60_000 }),
    async open({ sdk }) {
      expect((await sdk.store.searchItems(["users"])).items).toMatchObject([
        { namespace: ["users", "zoë"], key: "drink", value: { text: "tea" } },
      ]);
    },
  },

  assistant: {
    since: 2,
    make: ({ sdk }) => sdk.assistants.create({ graphId: "files", name: "Saved", context: { tone: "dry" } }),
    async open({ sdk }, assistant) {
      expect(await sdk.assistants.search({ name: "Saved" })).toEqual([assistant]);
      expect(await sdk.assistants.get(assistant.assistant_id)).toEqual(assistant);
    },
  },

  /** A paused run, whose step has already made a call that must not be repeated. */
  paid: {
    since: 3,
    async make({ client }) {
      const thread = await client.create("paying", { thread_id: "paid" });
      await thread.paused(await thread.say("pay"));
    },
    async open({ client, payments }) {
      const thread = await client.follow("paid");
      await answer(
        thread,
        thread.view.messages.find(({ kind }) => kind === "approval"),
        "yes",
      );
      await completes(thread, thread.view.run.run_id);
      expect([thread.lines.at(-1), payments]).toEqual(["answer: payment 1, yes", []]);
    },
  },

  /** A call that its receiver has not taken. */
  webhook: {
    since: 2,
    async make({ client, receiver }) {
      const thread = await client.create("graph", { thread_id: "called" });
      await thread.paused(await thread.say("ask"));
      await thread.send("cancel", { run_id: thread.view.run.run_id });
      await receiver.tried(1);
      return { url: receiver.url, call: receiver.tries[0] };
    },
    async open({ receiver }, { call }) {
      expect(await receiver.took("run.cancelled", call.data.run_id)).toEqual(call);
    },
  },
};

/** What format 3 stores only on a gateway with auth: a user's memory and usage, and a group's thread with a schedule. */
const ACCOUNT = {
  async make({ ann }) {
    const thread = await ann.create("spending", { thread_id: "anns", metadata: { org: "acme" } });
    await thread.turn("hi");
    // The next 29 February may pass as the sample ages, and then the schedule moves on to the one after.
    const { schedule_id } = await thread.send("schedule", { text: "leap", cron: "0 0 29 2 *" });
    await tell(ann, "private");
    return { schedule_id, days: (await ann.send({ type: "usage" })).days };
  },
  async open({ ann, bob }, { schedule_id, days }) {
    const [{ day }] = days;
    expect((await ann.send({ type: "usage", from: day, to: day })).days).toEqual(days);
    expect((await ann.send({ type: "list", group: { org: "acme" } })).threads).toMatchObject([{ thread_id: "anns" }]);
    expect((await ann.follow("anns")).view.schedules).toMatchObject([{ schedule_id, by: "ann" }]);
    expect([await tell(bob, "hi"), await tell(ann, "hi")]).toEqual(["answer: nothing", "answer: private"]);
  },
};

/** The steer's `run.cancelled` makes no call, so this is the sample's only one. */
const webhooksFor = ({ webhook }) => [{ ...webhook, events: ["run.cancelled"] }];

export async function makeSample(options, store) {
  const receiver = await startReceiver(() => 503);
  const served = { ...(await start({ ...options, webhooks: webhooksFor(receiver) })), receiver };
  const sample = {};
  for (const [name, { make }] of Object.entries(PARTS)) sample[name] = await make(served);
  await served.gateway.close();
  const secured = await startWithAuth({ ...options, webhooks: webhooksFor(receiver) });
  sample.account = await ACCOUNT.make(secured);
  await secured.gateway.close();
  // No limit lets an upload wait for a century, so its time is moved.
  const stored = JSON.stringify(await store.dump(options));
  const [, expiry] = /uploads.{0,200}?expiresAt\D+(\d+)/.exec(stored);
  return { ...sample, stored: JSON.parse(stored.replaceAll(expiry, String(Number(expiry) + CENTURY_MS))) };
}

export async function openSample(options, store, version, sample) {
  const receiver = await startReceiver();
  // A receiver is stored as a hash of its URL, whose port is another each time.
  const keyOf = ({ url }) => createHash("sha256").update(url).digest("hex").slice(0, 10);
  const stored = JSON.stringify(sample.stored).replaceAll(keyOf(sample.webhook ?? receiver), keyOf(receiver));
  await store.load(options, JSON.parse(stored));
  const served = { ...(await start({ ...options, webhooks: webhooksFor(receiver) })), receiver };
  for (const [name, { since, open }] of Object.entries(PARTS)) if (since <= version) await open(served, sample[name]);
  await served.gateway.close();
  if (version >= 3) await ACCOUNT.open(await startWithAuth(options), sample.account);
}
