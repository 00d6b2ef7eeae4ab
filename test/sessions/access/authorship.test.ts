import { AIMessage } from "@langchain/core/messages";
import { interrupt } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { agentOn } from "../../dialects/ag-ui/agent.ts";
import { chain, never } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { bearer, connectAs, withAuth } from "../../support/tokens.ts";

const HERS = { context: { account: "alice's" } };

/** One thread, as Alice and Bob see it. The graph answers with whom it runs as. */
async function sharedThread(more?) {
  const graph = chain({
    async who({ messages }, { configurable: { langgraph_auth_user: user, account } }) {
      if (messages.at(-1).text === "hang") await never;
      if (messages.at(-1).text === "ask") interrupt("Sure?");
      return { messages: [new AIMessage([user.identity, ...user.permissions, account].filter(Boolean).join(" "))] };
    },
  });
  const rules = { graph, context: ["account"], ...more };
  const { url } = await startGateway({ graph: rules }, { ...withAuth, authorize: () => true });
  const alice = await (await connectAs(url, "alice", { scope: "read refund" })).create("graph");
  const bob = await (await connectAs(url, "bob", { scope: "read admin" })).follow(alice.id, { after_seq: 0 });
  const ranAs = async (thread, run) => {
    await Promise.all([alice.ended(run), bob.ended(run)]);
    return thread.view.messages.at(-1).text;
  };
  const fork = async (thread, at, fields) => {
    const { run_id } = await thread.send("fork", { message_id: thread.view.messages.at(at).id, ...fields });
    return ranAs(thread, run_id);
  };
  return { url, alice, bob, ranAs, fork };
}

test("a queued message runs as whoever edited it last, with that one's context", async () => {
  const { alice, bob, ranAs } = await sharedThread();
  const editedBy = async (editor, fields) => {
    const first = await alice.say("hang");
    const run_id = await alice.say("mine", HERS);
    await editor.send("edit", { run_id, text: "edited", ...fields });
    await alice.send("cancel", { run_id: first });
    return ranAs(alice, run_id);
  };

  expect(await editedBy(bob)).toBe("bob read admin");
  expect(await editedBy(bob, { context: { account: "bob's" } })).toBe("bob read admin bob's");
  expect(await editedBy(alice)).toBe("alice read refund alice's");
});

test("a fork that repeats another's text gets only the permissions that both have, however often", async () => {
  const { alice, bob, ranAs, fork } = await sharedThread();
  await ranAs(alice, await alice.say("mine", HERS));

  expect(await fork(alice, -1)).toBe("alice read refund alice's");
  expect(await fork(bob, -1)).toBe("bob read");
  expect(await fork(bob, -1)).toBe("bob read");
  expect(await fork(bob, 0)).toBe("bob read");
  expect(await fork(bob, 0)).toBe("bob read");
  expect(await fork(bob, 0, { text: "all my own" })).toBe("bob read admin");
  expect(await fork(bob, -1)).toBe("bob read admin");
});

test("editing the second of another's two messages repeats the first", async () => {
  const { alice, bob, ranAs, fork } = await sharedThread();
  const messages = ["planted", "innocent"].map((content) => ({ role: "user", content }));
  await ranAs(alice, (await alice.send("enqueue", { input: { messages }, ...HERS })).run_id);

  expect(await fork(bob, 1, { text: "mine" })).toBe("bob read");
  expect((await bob.refused("fork", { message_id: bob.view.messages[0].id, context: { other: 1 } })).code).toBe(
    "bad_request",
  );
});

test("an edit that leaves another's text as it is repeats it", async () => {
  const { alice, bob, ranAs, fork } = await sharedThread();
  await ranAs(alice, await alice.say("planted"));

  expect(await fork(bob, 0, { text: "planted" })).toBe("bob read");
});

test("regenerating another's turn through AG-UI or useChat repeats it", async () => {
  const { url, alice, ranAs } = await sharedThread();
  const headers = await bearer("bob", { scope: "read admin" });
  const nextRun = async (after) => {
    await alice.until(({ run }) => run.run_id !== after);
    return ranAs(alice, alice.view.run.run_id);
  };
  const first = await alice.say("planted");
  await ranAs(alice, first);

  const agent = agentOn(url, { url: `${url}/ag-ui/graph`, threadId: alice.id, headers });
  await agent.go();
  agent.setMessages(agent.messages.slice(0, 1));
  await agent.go();
  expect(await nextRun(first)).toBe("bob read");

  const second = await alice.say("planted again");
  await ranAs(alice, second);
  const { id, text } = alice.view.messages.at(-2);
  const messages = [{ id, role: "user", parts: [{ type: "text", text }] }];
  const response = await fetch(`${url}/ai-sdk/graph`, {
    method: "POST",
    headers: { ...headers, "content-type": "application/json" },
    body: JSON.stringify({ id: alice.id, messages, trigger: "regenerate-message" }),
  });
  expect(await response.text()).toContain("[DONE]");
  expect(await nextRun(second)).toBe("bob read");
});

test("goto with no message of its own repeats the turn, or the set_state, before it", async () => {
  const { alice, bob, ranAs } = await sharedThread({ open: true });
  const goto = async (thread, fields?) =>
    ranAs(thread, (await thread.send("enqueue", { goto: ["who"], ...fields })).run_id);
  await ranAs(alice, await alice.say("planted"));

  expect(await goto(alice)).toBe("alice read refund");
  expect(await goto(bob)).toBe("bob read");
  expect(await goto(bob)).toBe("bob read");
  expect(await goto(bob, { text: "mine" })).toBe("bob read admin");

  const values = { messages: [{ role: "user", content: "planted" }] };
  const { checkpoint_id } = await alice.send("set_state", { values });
  await ranAs(bob, await bob.say("later"));
  expect(await goto(bob, { checkpoint_id })).toBe("bob read");
});

test("a message that set_state added to a paused run is no steer to fork from", async () => {
  const { alice, bob, ranAs } = await sharedThread();
  const run_id = await alice.say("ask");
  const [{ id }] = await alice.paused(run_id);
  await alice.send("set_state", { values: { messages: [{ role: "user", content: "planted" }] } });
  await alice.send("resume", { run_id, answers: { [id]: true } });
  await ranAs(alice, run_id);

  const message_id = bob.view.messages.find(({ text }) => text === "planted").id;
  expect((await bob.refused("fork", { message_id })).code).toBe("conflict");
});

test.for(["interrupt", "rollback"])("a message that takes over by %s runs as its sender", async (on_busy) => {
  const { alice, bob, ranAs } = await sharedThread();
  await alice.event("node.started", await alice.say("hang", HERS));

  expect(await ranAs(bob, await bob.say("mine", { on_busy }))).toBe("bob read admin");
});

test("a run keeps its asker when someone else approves", async () => {
  const { alice, bob, ranAs } = await sharedThread();
  const run_id = await alice.say("ask", HERS);
  const [{ id }] = await bob.paused(run_id);

  await bob.send("resume", { run_id, answers: { [id]: true } });

  expect(await ranAs(bob, run_id)).toBe("alice read refund alice's");
});
