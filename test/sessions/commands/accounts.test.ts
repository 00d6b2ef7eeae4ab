import { Client } from "@langchain/langgraph-sdk";
import { expect, test } from "vitest";
import { connect } from "../../support/client.ts";
import { answer, fork, lasting } from "../../support/controls.ts";
import { photo, reference, saying, upload } from "../../support/files.ts";
import { startGateway } from "../../support/pods.ts";
import { startReceiver } from "../../support/servers/webhooks.ts";
import { onBothStores } from "../../support/stores.ts";
import { contentsOf } from "../contents.ts";
import { spender } from "../spender.ts";

const settings = {
  authenticate(request) {
    const identity = request.headers.get("x-user");
    return {
      identity,
      email: `${identity}@PRIVATE.example`,
      permissions: identity === "root" ? ["threadwire:admin"] : [],
    };
  },
  authorize: () => true,
  authorizeMetadata: () => true,
  listBy: ["org"],
  limits: { stored_bytes: 10_000_000 },
};
const LATER = { after_ms: 3_600_000 };

onBothStores("a user's account", ({ options }) => {
  async function deployment(more) {
    const store = lasting(options());
    const gateway = await startGateway(
      { chat: { graph: spender().graph, open: true } },
      { ...store, ...settings, ...more },
    );
    const as = (user) => connect(gateway.url, { headers: { "x-user": user } });
    const admin = (path, method) => fetch(`${gateway.url}/v1/users/${path}`, { method, headers: { "x-user": "root" } });
    return {
      as,
      url: gateway.url,
      erase: async (user) => (await admin(user, "DELETE")).json(),
      exported: async (user) =>
        (await (await admin(`${user}/export`)).text())
          .trim()
          .split("\n")
          .map((line) => JSON.parse(line)),
      // Postgres keeps long notifications between pods in a table, and drops them after 30 seconds.
      stored: () => gateway.close().then(() => contentsOf(store, "notices")),
    };
  }

  test("its export has its threads on every branch, its files, schedules and usage, and its part in others' threads", async () => {
    const { as, url, exported } = await deployment();
    const [ann, bob] = [await as("ann"), await as("bob")];
    const own = await ann.create("chat", { title: "Mine" });
    const file = photo(5000);
    const attachment = await upload({ url, id: own.id }, file, { headers: { "x-user": "ann" } });
    await own.ended((await own.send("enqueue", saying({ type: "text", text: "first" }, reference(attachment)))).run_id);
    await own.ended(await fork(own, own.view.messages[0], { text: "second" }));
    await own.send("schedule", { text: "later", ...LATER });
    await own.send("update", { archived: true });
    const theirs = await bob.create("chat");
    await upload({ url, id: theirs.id }, photo(100, 1), { headers: { "x-user": "bob" } });
    const guest = await ann.follow(theirs.id);
    await theirs.ended(await guest.say("visiting"));
    const [approval] = await theirs.paused(await theirs.say("ask"));
    await answer(guest, approval, "my answer");
    await theirs.ended(approval.run_id);

    const items = await exported("ann");
    const of = (type, { id }) => items.filter((item) => item.type === type && item.thread_id === id);
    expect(of("thread", own)).toMatchObject([{ title: "Mine", archived: true }]);
    const asked = of("message", own).filter(({ message }) => message.kind === "user");
    expect(asked.map(({ branch, message }) => `${branch} ${message.text}`)).toEqual(["0 first", "1 second"]);
    expect(of("message", own)).toHaveLength(6);
    expect(of("file", own)).toMatchObject([{ bytes: 5000, base64: file.toString("base64") }]);
    expect(of("schedule", own)).toMatchObject([{ input: { messages: [{ content: "later" }] } }]);
    expect(items.filter(({ thread_id }) => thread_id === theirs.id)).toMatchObject([
      { message: { text: "visiting" } },
      { message: { answer: "my answer" } },
    ]);
    expect(items.filter(({ type }) => type === "usage")).toMatchObject([{ model: "small-1", total_tokens: 600 }]);
  });

  test("its erasure leaves neither its words nor its name in the store, can be repeated, and renews no budget", async () => {
    const receiver = await startReceiver(() => 500);
    const budget = () => ({ tokens: 500, period: "month" });
    const { as, erase, exported, stored } = await deployment({ budget, webhooks: [receiver.webhook] });
    const [ann, bob] = [await as("ann-ERASED"), await as("bob")];
    const create = () => ann.create("chat", { title: "ERASED", metadata: { org: "acme" } });
    const [done, running, ...empty] = await Promise.all(Array.from({ length: 40 }, create));
    await done.turn("ERASED");
    await done.send("schedule", { text: "ERASED", ...LATER });
    await empty[0].send("update", { archived: true });
    await running.say("hang");
    await running.until(({ messages }) => messages.filter(({ text }) => text).length === 3);
    await (await bob.create("chat", { metadata: { org: "acme" } })).turn("KEPT");

    expect(await erase("ann-ERASED")).toMatchObject({ threads: 40, schedules: 1 });
    expect(await erase("ann-ERASED")).toMatchObject({ threads: 0, schedules: 0 });
    expect(await exported("ann-ERASED")).toEqual([{ type: "end" }]);
    expect((await ann.send({ type: "usage" })).budget.used).toBeGreaterThanOrEqual(300);
    expect((await bob.send({ type: "list", group: { org: "acme" } })).threads).toHaveLength(1);
    const left = await stored();
    expect([left.includes("KEPT"), left.match(/.{0,60}ERASED.{0,30}/s)?.[0]]).toEqual([true, undefined]);
  });

  test("its details are forgotten in a copy that somebody else has made of its thread", async () => {
    const { as, url, erase, stored } = await deployment({ userFields: ["email"] });
    const thread = await (await as("ann")).create("chat");
    await thread.turn("COPIED");
    await new Client({ apiUrl: `${url}/langgraph`, defaultHeaders: { "x-user": "bob" } }).threads.copy(thread.id);
    await erase("ann");

    const left = await stored();
    expect([left.includes("COPIED"), left.match(/.{0,200}ann@PRIVATE/s)?.[0]]).toEqual([true, undefined]);
  });

  test("in another's thread its messages stay, but nothing runs as it any more, and its details are forgotten", async () => {
    const { as, erase, stored } = await deployment({ userFields: ["email"] });
    const thread = await (await as("bob")).create("chat");
    const guest = await (await as("ann")).follow(thread.id);
    await thread.ended(await guest.say("hello", { context: { note: "ann@PRIVATE.example" } }));
    await guest.send("schedule", { text: "later", ...LATER });
    const paused = await guest.say("ask");
    await thread.paused(paused);
    const [queued, bobs] = [await guest.say("queued"), await thread.say("Bob's")];

    expect(await erase("ann")).toMatchObject({ threads: 0, schedules: 1 });
    const endings = await Promise.all([paused, queued, bobs].map((run) => thread.ended(run)));
    expect(endings.map(({ type }) => type)).toEqual(["run.cancelled", "run.cancelled", "run.completed"]);
    expect(thread.view.schedules).toEqual([]);
    expect(thread.view.messages[0]).toMatchObject({ text: "hello", by: "ann" });
    await thread.ended(await fork(thread, thread.view.messages[1]));
    const left = await stored();
    expect([left.includes("bob@PRIVATE"), left.match(/.{0,200}ann@PRIVATE/s)?.[0]]).toEqual([true, undefined]);
  });
});
