import { RemoveMessage } from "@langchain/core/messages";
import { Annotation, MessagesAnnotation } from "@langchain/langgraph";
import { createAgent, summarizationMiddleware } from "langchain";
import { expect, test } from "vitest";
import { agents, cast, obey } from "../../support/agents.ts";
import { lineOf } from "../../support/client.ts";
import { caughtUp, completes, fork, hanging, reloaded, stop } from "../../support/controls.ts";
import { asking, chain, never, ScriptedModel } from "../../support/graphs.ts";
import { threadOf } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";

async function talk(thread, ...texts) {
  await completes(thread, (await Promise.all(texts.map((text) => thread.say(text)))).at(-1));
  return thread.view.messages;
}

async function switchTo(thread, message_id) {
  await thread.send("switch", { message_id });
  return caughtUp(thread);
}

onBothStores("branches", ({ options }) => {
  test("an edit makes a sibling, and each branch goes on from its own history", async () => {
    const parts = cast();
    const thread = await threadOf(agents.createAgent(parts), options());
    const old = await talk(thread, "a", "b", "c");
    await completes(thread, fork(thread, old[2], { text: "B" }));
    expect(thread.lines).toEqual(["user: a", "answer: re: a", "user: B", "answer: re: B"]);
    expect(parts.prompts.at(-1)).toEqual(["human: a", "ai: re: a", "human: B"]);
    const ids = [old[2].id, thread.view.messages[2].id];
    expect(thread.view.messages.map((each) => each.alternatives)).toEqual([
      undefined,
      undefined,
      { index: 1, ids },
      undefined,
    ]);

    const expected = old.with(2, { ...old[2], alternatives: { index: 0, ids } });
    expect(await thread.send("history", { through: ids[0] })).toEqual({ messages: expected, has_earlier: false });
    expect(await switchTo(thread, ids[0])).toMatchObject({ messages: expected, run: { run_id: old[5].run_id } });
    await talk(thread, "d");
    expect(
      parts.prompts
        .at(-1)
        .filter((line) => line.startsWith("human"))
        .join(),
    ).toBe("human: a,human: b,human: c,human: d");
    expect((await reloaded(thread)).view).toEqual(thread.view);
  });

  test("forks at one place are siblings, whichever of them is forked", async () => {
    const thread = await threadOf(agents.createAgent(cast()), options());
    const ids = [(await talk(thread, "a"))[0].id];
    for (const from of [0, 1, 0]) {
      await completes(thread, fork(thread, { id: ids[from] }));
      ids.push(thread.view.messages[0].id);
    }
    for (const [index, id] of ids.entries()) {
      expect((await switchTo(thread, id)).messages[0]).toMatchObject({ id, text: "a", alternatives: { index, ids } });
    }
  });

  test("switch follows a branch down to its latest run", async () => {
    const thread = await threadOf(agents.createAgent(cast()), options());
    const [a, , b] = await talk(thread, "a", "b");
    await completes(thread, fork(thread, b, { text: "B" }));
    await completes(thread, fork(thread, a, { text: "A" }));
    expect((await switchTo(thread, a.id)).messages.at(-1).text).toBe("re: B");
    await switchTo(thread, b.id);
    await talk(thread, "c");
    await switchTo(thread, thread.view.messages[0].alternatives.ids[1]);
    expect((await switchTo(thread, a.id)).messages.at(-1).text).toBe("re: c");
  });

  test("shown values follow the branch", async () => {
    const state = Annotation.Root({
      ...MessagesAnnotation.spec,
      topics: Annotation({ reducer: (a, b) => a + b, default: () => "" }),
    });
    const graph = chain(
      { note: ({ messages }) => ({ topics: messages.at(-1).text }), chat: asking(cast().model) },
      state,
    );
    const thread = await threadOf({ graph, values: ["topics"] }, options());
    const old = await talk(thread, "a", "b", "c");
    await completes(thread, fork(thread, old[2], { text: "B" }));
    expect((await thread.event("branch.changed")).payload.values).toEqual({ topics: "a" });
    expect(thread.view.values).toEqual({ topics: "aB" });
    expect((await switchTo(thread, old[2].id)).values).toEqual({ topics: "abc" });
    await completes(thread, fork(thread, old[3]));
    expect(thread.view.values).toEqual({ topics: "ab" });
  });

  test("a fork that leaves a side effect behind needs confirming, and one that keeps it does not", async () => {
    const parts = cast();
    const thread = await threadOf(
      { graph: agents.createAgent(parts), tools: { pay: { sideEffect: true } } },
      options(),
    );
    const [hi, hello, user, call, answer] = await talk(thread, "hi", "call:pay");
    const needed = { code: "confirmation_required", details: { calls: [{ name: "pay", message_id: call.id }] } };
    await completes(thread, fork(thread, answer));
    for (const { id } of [hi, hello, user, call])
      expect(await thread.refused("fork", { message_id: id })).toMatchObject(needed);

    // The branch on screen counts, although a later one has no such call.
    await completes(thread, fork(thread, user, { text: "no", confirm: true }));
    await switchTo(thread, user.id);
    expect(await thread.refused("fork", { message_id: hi.id })).toMatchObject(needed);
    expect(parts.ran).toEqual(["pay"]);
  });

  test("a regenerate that ends with no message is dropped", async () => {
    let silent = false;
    const parts = cast(async function* (messages) {
      if (silent) await never;
      yield* obey(messages);
    });
    const thread = await threadOf(agents.createAgent(parts), options());
    const old = await talk(thread, "a", "b");
    const { run } = thread.view;
    silent = true;
    const dropped = await fork(thread, old[1]);
    await thread.event("node.started", dropped);
    expect((await thread.send("history")).messages).toEqual(old.slice(0, 1));
    await stop(thread, dropped);
    expect(await caughtUp(thread)).toMatchObject({ messages: old, run });
    silent = false;
    await completes(thread, thread.say("c", { after_run_id: run.run_id }));
    expect(parts.prompts.at(-1)).toHaveLength(5);
  });

  test("history includes the active run, with its alternatives", async () => {
    const thread = await threadOf(agents.createAgent(cast()), options());
    const old = await talk(thread, "a", "b");
    await hanging(thread, await fork(thread, old[2], { text: "hang" }));
    const { messages } = thread.view;
    expect(await thread.send("history")).toEqual({ messages, has_earlier: false });
    expect((await thread.send("history", { before: messages[3].id, limit: 1 })).messages).toEqual([messages[2]]);
    expect((await thread.send("history", { through: old[2].id })).messages[2].alternatives.ids).toEqual(
      messages[2].alternatives.ids,
    );
  });

  test("history pages through a long branch, and an early message can be forked", async () => {
    const chat = ({ messages }) => ({
      messages: Array.from({ length: 45 }, (_, index) => ({
        role: "assistant",
        content: `${messages.at(-1).text} ${index}`,
      })),
    });
    const thread = await threadOf(chain({ chat }), options());
    const all = await talk(thread, "a", "b", "c", "d", "e");
    expect(all).toHaveLength(230);
    expect((await reloaded(thread)).view).toMatchObject({ messages: all.slice(-100), has_earlier: true });
    for (const limit of [undefined, 46, 7, 230]) {
      let page = await thread.send("history", { limit });
      const found = page.messages;
      while (page.has_earlier) {
        expect(page.messages.length).toBeGreaterThan(0);
        page = await thread.send("history", { before: found[0].id, limit });
        found.unshift(...page.messages);
      }
      expect(found).toEqual(all);
    }
    expect(await thread.send("history", { before: all[0].id })).toEqual({ messages: [], has_earlier: false });

    await completes(thread, fork(thread, all[46], { text: "B" }));
    expect(thread.view).toMatchObject({ messages: { length: 92 }, has_earlier: false });
    expect(await switchTo(thread, all[46].id)).toMatchObject({ messages: all.slice(-100), has_earlier: true });
  });
});

test.each([
  [
    "trims",
    ({ model }) => {
      const trim = ({ messages }) => ({ messages: messages.slice(0, -1).map(({ id }) => new RemoveMessage({ id })) });
      return chain({ trim, chat: asking(model) });
    },
  ],
  [
    "summarises",
    ({ model }) => {
      const summary = {
        model: new ScriptedModel(() => ["They talked."]),
        trigger: { messages: 3 },
        keep: { messages: 1 },
      };
      return createAgent({ model, middleware: [summarizationMiddleware(summary)] });
    },
  ],
])("the transcript stays whole when the graph %s its messages", async (_, build) => {
  const parts = cast();
  const thread = await threadOf(build(parts));
  const old = await talk(thread, "a", "b", "c");
  const run = await thread.say("hang");
  await hanging(thread, run);
  await stop(thread, run);
  expect(parts.prompts.at(-1)).not.toContain("human: a");
  expect((await thread.send("history")).messages.map(lineOf)).toEqual([
    ...["a", "b", "c"].flatMap((text) => [`user: ${text}`, `answer: re: ${text}`]),
    "user: hang",
    "answer (partial): so far ",
  ]);

  await completes(thread, fork(thread, old[3]));
  expect(parts.prompts.at(-1)).toEqual(parts.prompts[1]);
  expect(thread.lines).toEqual(old.slice(0, 4).map(lineOf));
});
