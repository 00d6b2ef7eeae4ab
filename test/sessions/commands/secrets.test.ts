import { interrupt } from "@langchain/langgraph";
import { pino } from "pino";
import { expect, test } from "vitest";
import { connect } from "../../support/client.ts";
import { answer, lasting } from "../../support/controls.ts";
import { asking, chain } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";
import { saying, wire } from "../../support/turns.ts";
import { contentsOf } from "../contents.ts";

const byHeader = { authenticate: (request) => request.headers.get("x-user"), authorize: () => true };
const as = (url, user, headers) => connect(url, { headers: { "x-user": user, ...headers } });

/** Notes what `pick` finds in its config on each attempt, asks once, and answers. */
function noting(pick) {
  const seen = [];
  const ask = (_, config) => void (seen.push(pick(config)), interrupt("Go on?"));
  return { seen, graph: chain({ ask, chat: asking(saying("done")) }) };
}

onBothStores("secrets", ({ options }) => {
  test("each attempt gets fresh credentials for the run's asker, which are in no store, event or log", async () => {
    const { seen, graph } = noting(({ configurable }) => configurable.credentials);
    const [store, logged] = [lasting(options()), []];
    let issued = 0;
    const credentials = ({ user, thread, graph }) => ({
      token: `SECRET-${++issued}`,
      of: [user.identity, thread.owner, graph],
    });
    const logger = pino({ level: "debug" }, { write: (line) => logged.push(line) });
    const gateway = await startGateway({ chat: { graph, open: true } }, { ...store, ...byHeader, credentials, logger });
    const owner = await (await as(gateway.url, "ann")).create("chat");
    const guest = await (await as(gateway.url, "bob")).follow(owner.id);
    await owner.send("subscribe", { view: "debug" });
    const config = { stream_mode: ["values", "updates", "tasks", "checkpoints", "events"] };
    const [approval] = await owner.paused(await guest.say("VISIBLE", { config }));
    await answer(owner, approval, true);
    await owner.ended(approval.run_id);
    await owner.paused(await guest.say("and leave this one paused"));
    await gateway.close();

    const of = ["bob", "ann", "chat"];
    expect(seen).toEqual([1, 2, 3].map((count) => ({ token: `SECRET-${count}`, of })));
    const everything = [await contentsOf(store), wire(owner), ...logged].join();
    expect([everything.includes("VISIBLE"), everything.includes("SECRET")]).toEqual([true, false]);
  });

  test("forwarded headers are erased when their run ends, however it does", async () => {
    const { graph } = noting(() => {});
    const store = lasting(options());
    const gateway = await startGateway(
      { graph },
      { ...store, ...byHeader, configurableHeaders: { include: ["x-tenant"] } },
    );
    const thread = await (await as(gateway.url, "ann", { "x-tenant": "SECRET" })).create("graph");
    const [approval] = await thread.paused(await thread.say("VISIBLE"));
    await thread.send("dequeue", { run_id: await thread.say("dequeued") });
    await answer(thread, approval, true);
    await thread.ended(approval.run_id);
    const run_id = await thread.say("stopped");
    await thread.paused(run_id);
    await thread.send("cancel", { run_id });
    await thread.ended(run_id);
    await gateway.close();

    const stored = await contentsOf(store);
    expect([stored.includes("VISIBLE"), stored.includes("SECRET")]).toEqual([true, false]);
  });
});

test("a resume by the run's asker brings its headers and context; anybody else's brings neither", async () => {
  const { seen, graph } = noting(({ configurable, context }) => [configurable["x-tenant"], context.mood]);
  const { url } = await startGateway(
    { chat: { graph, open: true } },
    { ...byHeader, configurableHeaders: { include: ["x-tenant"] } },
  );
  const thread = await (await as(url, "ann", { "x-tenant": "old" })).create("chat");
  for (const user of ["ann", "bob"]) {
    const [{ id, run_id }] = await thread.paused(await thread.say("hi", { context: { mood: "old" } }));
    const later = await (await as(url, user, { "x-tenant": "new" })).follow(thread.id);
    const resume = { run_id, answers: { [id]: true } };
    const reply = await later.client.reply({
      type: "resume",
      thread_id: thread.id,
      ...resume,
      context: { mood: "new" },
    });
    expect(reply.error?.code).toBe(user === "bob" ? "forbidden" : undefined);
    if (!reply.ok) await later.send("resume", resume);
    await thread.ended(run_id);
  }

  expect(seen.map(String)).toEqual(["old,old", "new,new", "old,old", "old,old"]);
});

test("a run whose credentials cannot be had fails before its graph starts, and the thread goes on", async () => {
  const { seen, graph } = noting(({ configurable }) => configurable.credentials);
  const answers = [() => Promise.reject(new Error("vault://user:secret@host")), () => "traced", () => ({ token: 1 })];
  const thread = await threadOf(graph, { credentials: () => answers.shift()() });

  expect((await thread.turn("one")).payload).toEqual({
    code: "credentials",
    message: "The agent could not get the credentials that it needs.",
  });
  expect((await thread.turn("two")).payload.code).toBe("credentials");
  await thread.paused(await thread.say("three"));
  expect(seen).toEqual([{ token: 1 }]);
});
