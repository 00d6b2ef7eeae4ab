import { interrupt } from "@langchain/langgraph";
import { Auth, HTTPException } from "@langchain/langgraph-sdk/auth";
import { expect, test } from "vitest";
import { connect } from "../../support/client.ts";
import { hanging, lasting, reloaded } from "../../support/controls.ts";
import { chain, echo } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";
import { payloads } from "../../support/turns.ts";
import { ON_OUR_CLOCK, travellingClock } from "../clock.ts";

const chat = () => ({ graph: echo().graph, schedules: true });
const HOUR = 3_600_000;

const byHeader = { authenticate: (request) => JSON.parse(request.headers.get("x-user")) };
const as = (url, identity, fields) => connect(url, { headers: { "x-user": JSON.stringify({ identity, ...fields }) } });
const nextAt = (thread, time) => thread.until(({ schedules }) => schedules?.[0]?.next_at === time);
const complaint = async (thread, code) =>
  (await thread.event("error", undefined, (each) => each.code === code)).payload;

onBothStores("schedules", ({ options }) => {
  test("one shows in the view, blocks nothing, and fires once as its creator, on however many pods", async () => {
    const given = { ...options(), ...byHeader };
    const pods = await Promise.all((given.data ? [1] : [1, 2, 3]).map(() => startGateway({ chat: chat() }, given)));
    const thread = await (await as(pods[0].url, "ann")).create("chat");
    const later = await thread.send("schedule", { text: "Much later", after_ms: HOUR });
    await thread.turn("now");
    const command = { text: "Remind me", after_ms: 300, key: "k" };
    const soon = await thread.send("schedule", command);
    expect(await thread.send("schedule", command)).toEqual(soon);

    await thread.ended(soon.schedule_id);
    await thread.turn("and now");

    expect(payloads(thread, "run.queued").map(({ by, origin }) => [by, origin])).toEqual([
      ["ann", undefined],
      ["ann", "schedule"],
      ["ann", undefined],
    ]);
    expect(Date.parse((await thread.event("run.queued", soon.schedule_id)).occurred_at)).toBeGreaterThanOrEqual(
      Date.parse(soon.next_at),
    );
    expect(thread.view.messages[2]).toMatchObject({ text: "Remind me", by: "ann", origin: "schedule" });
    const input = { messages: [{ role: "user", content: "Much later" }] };
    expect(thread.view.schedules).toEqual([{ ...later, by: "ann", input }]);
    expect((await (await as(pods.at(-1).url, "ann")).follow(thread.id)).view).toEqual(thread.view);
  });

  test("one waits behind the active run; one that is removed, or whose thread is, never fires", async () => {
    const thread = await threadOf(chat(), options());
    const doomed = await thread.client.create("graph");
    const active = await thread.say("hang");
    await hanging(thread, active);
    const [removed, cancelled] = [
      await thread.send("schedule", { text: "removed", after_ms: 1500 }),
      await thread.send("schedule", { text: "cancelled", after_ms: 1500 }),
    ];
    await Promise.all([
      thread.send("unschedule", { schedule_id: removed.schedule_id }),
      thread.send("cancel", { run_id: cancelled.schedule_id }),
      doomed.send("schedule", { text: "deleted", after_ms: 1500 }),
      doomed.send("delete"),
    ]);
    const kept = await thread.send("schedule", { text: "kept", after_ms: 1600 });
    await thread.event("run.queued", kept.schedule_id);
    await thread.send("cancel", { run_id: active });
    await thread.ended(kept.schedule_id);

    expect(thread.lines.filter((line) => line.startsWith("user"))).toEqual(["user: hang", "user: kept"]);
    expect(doomed.events.map(({ type }) => type)).not.toContain("run.queued");
    expect(await thread.send("cancel", { run_id: cancelled.schedule_id })).toEqual({ status: "cancelled" });
    expect((await thread.refused("unschedule", { schedule_id: kept.schedule_id })).code).toBe("not_found");
    expect((await reloaded(thread)).view.schedules).toEqual([]);
  });

  test("one outlasts its pod, and keeps its thread from expiring", async () => {
    const given = { ...lasting(options()), threadTtlMs: 1000 };
    const first = await startGateway({ chat: chat() }, { ...given, threadTtlMs: undefined });
    const client = await connect(first.url);
    const [{ id }, idle] = [await client.create("chat"), await client.create("chat")];
    await client.send({ type: "schedule", thread_id: id, text: "later", after_ms: HOUR });
    const { schedule_id } = await client.send({ type: "schedule", thread_id: id, text: "soon", after_ms: 2500 });
    await first.close();

    const again = await connect((await startGateway({ chat: chat() }, given)).url);
    const thread = await again.follow(id, { after_seq: 0 });
    await thread.ended(schedule_id);
    expect((await again.refused({ type: "history", thread_id: idle.id })).code).toBe("not_found");
  });

  test("a principal has a bounded number, in all of its threads together", async () => {
    const { url } = await startGateway({ chat: chat() }, { ...options(), ...byHeader, limits: { schedules: 3 } });
    const [ann, bob] = [await as(url, "ann"), await as(url, "bob")];
    const threads = await Promise.all([1, 2, 3, 4, 5].map(() => ann.create("chat")));
    const add = ({ client, id }) => client.reply({ type: "schedule", thread_id: id, text: "hi", after_ms: HOUR });
    const replies = await Promise.all(threads.map(add));

    const full = { code: "limit", details: { limit: "schedules" } };
    expect(replies.flatMap(({ error }) => error ?? [])).toMatchObject([full, full]);
    const [one, another] = threads.filter((_, index) => replies[index].ok);
    expect((await add(one)).error).toMatchObject(full);
    expect((await add(await bob.create("chat"))).ok).toBe(true);
    await another.send("delete");
    expect((await add(one)).ok).toBe(true);
  });
});

test("a cron keeps its time of day across changes of the clocks, and missed times give one run", async () => {
  const goTo = travellingClock("2027-03-26T12:00:00Z");
  const thread = await threadOf(chat(), ON_OUR_CLOCK);
  const cron = { cron: "30 2 * * *", timezone: "Europe/Berlin", until: "2027-11-01T12:00:00+01:00" };
  expect((await thread.send("schedule", { text: "Report", ...cron })).next_at).toBe("2027-03-27T01:30:00.000Z");

  for (const [index, [now, next]] of [
    // 02:30 does not exist on 28 March, and comes twice on 31 October.
    ["2027-03-27T01:30:00Z", "2027-03-28T01:00:00.000Z"],
    ["2027-03-28T01:00:00Z", "2027-03-29T00:30:00.000Z"],
    ["2027-10-30T12:00:00Z", "2027-10-31T00:30:00.000Z"],
    ["2027-10-31T00:30:00Z", "2027-11-01T01:30:00.000Z"],
    ["2027-11-01T01:30:00Z", undefined],
  ].entries()) {
    goTo(now);
    await thread.until(() => payloads(thread, "run.completed").length > index);
    expect(thread.view.schedules[0]?.next_at).toBe(next);
  }
  expect(payloads(thread, "run.queued")).toHaveLength(5);
  expect(payloads(thread, "schedule.removed")).toMatchObject([{ reason: "finished" }]);
});

test("a firing is skipped while the last one waits for an answer, and the schedule goes on", async () => {
  const goTo = travellingClock("2027-05-01T08:30:00Z");
  const thread = await threadOf({ graph: chain({ ask: () => void interrupt("Send it?") }), open: true }, ON_OUR_CLOCK);
  await thread.send("schedule", { text: "Report", cron: "0 * * * *" });
  goTo("2027-05-01T09:00:00Z");
  await thread.event("run.paused");
  goTo("2027-05-01T10:00:00Z");
  await nextAt(thread, "2027-05-01T11:00:00.000Z");

  expect((await complaint(thread, "schedule_skipped")).message).toBe(
    "A scheduled run was skipped. Its last run is still waiting.",
  );
  expect(thread.view.queue).toEqual([]);
});

test("a reminder that a budget or a failing hook holds up is put off, and not lost", async () => {
  const goTo = travellingClock("2027-05-01T08:00:00Z");
  const now = { tokens: 0, down: true };
  const hooks = {
    budget: () => ({ tokens: now.tokens, period: "day" }),
    refreshUser(user) {
      if (now.down) throw new Error("db://user:secret@host is down");
      return user;
    },
  };
  const { url } = await startGateway({ chat: chat() }, { ...ON_OUR_CLOCK, ...byHeader, ...hooks });
  const thread = await (await as(url, "ann")).create("chat");
  const { schedule_id } = await thread.send("schedule", { text: "Remind me", after_ms: 0 });
  await thread.until(() => payloads(thread, "error").length === 1);
  now.down = false;
  goTo("2027-05-01T09:00:00Z");
  await thread.until(() => payloads(thread, "error").length === 2);
  now.tokens = 100;
  goTo("2027-05-01T11:00:00Z");
  await thread.ended(schedule_id);

  expect(payloads(thread, "error").map(({ message }) => message)).toEqual([
    "A scheduled run was put off. The server ran into an error.",
    "A scheduled run was put off. Your budget of 0 tokens a day is used up. It renews on 2027-05-02 at 00:00 UTC.",
  ]);
  expect(thread.lines).toEqual(["user: Remind me", "answer: re: Remind me"]);
});

test("a schedule is no way round a budget that goes by a field which is not stored", async () => {
  const budget = ({ plan }) => (plan === "spent" ? { tokens: 0, period: "day" } : undefined);
  const { url } = await startGateway({ chat: chat() }, { ...byHeader, budget });
  const thread = await (await as(url, "ann", { plan: "spent" })).create("chat");
  await thread.send("schedule", { text: "hi", after_ms: 0 });

  expect((await complaint(thread, "schedule_skipped")).message).toContain("Your budget");
});

test("a thread's schedules together are held to queue_bytes", async () => {
  const thread = await threadOf(chat(), { limits: { queue_bytes: 10_000 } });
  const large = { text: "word ".repeat(1200), after_ms: HOUR };
  await thread.send("schedule", large);

  expect((await thread.refused("schedule", large)).details).toEqual({ limit: "queue_bytes" });
  expect((await thread.turn(large.text)).type).toBe("run.completed");
});

test("a firing runs as the user that refreshUser gives, of whom only the userFields are kept", async () => {
  const seen = [];
  const graph = chain({ look: (_, { configurable }) => void seen.push(configurable.langgraph_auth_user) });
  const refreshUser = (user) => seen.push(user) && { ...user, plan: "gold", permissions: ["new"], token: "secret" };
  const { url } = await startGateway(
    { chat: { graph, open: true } },
    { ...byHeader, userFields: ["plan"], refreshUser },
  );
  const thread = await (await as(url, "ann", { plan: "free", email: "ann@example.com" })).create("chat");
  await thread.ended((await thread.send("schedule", { text: "hi", after_ms: 0 })).schedule_id);

  const ann = { identity: "ann", display_name: "ann", is_authenticated: true };
  expect(seen).toEqual([
    { ...ann, plan: "free", permissions: [] },
    { ...ann, plan: "gold", permissions: ["new"] },
  ]);
});

test.each([
  ["refreshUser gives nobody", { ...byHeader, authorize: () => true, refreshUser: () => undefined }],
  ["authorize refuses", { ...byHeader, authorize: ({ command }) => command !== "enqueue" }],
  [
    "an Auth handler refuses",
    {
      langgraphAuth: new Auth().authenticate(byHeader.authenticate).on("threads:create_run", ({ user }) => {
        if (!user.token) throw new HTTPException(403);
      }),
    },
  ],
])("a schedule ends, and its thread says so, when %s", async (_, hooks) => {
  const { url } = await startGateway({ chat: chat() }, hooks);
  const thread = await (await as(url, "ann", { token: "live" })).create("chat");
  const { schedule_id } = await thread.send("schedule", { text: "hi", after_ms: 0 });

  expect((await thread.event("schedule.removed")).payload).toEqual({ schedule_id, reason: "refused" });
  expect(await complaint(thread, "schedule_refused")).toMatchObject({ schedule_id });
  expect(payloads(thread, "run.queued")).toEqual([]);
});

test("a graph that is not open takes schedules only by a rule, and only the input that it takes from a message", async () => {
  const closed = await threadOf(echo().graph);
  expect(await closed.refused("schedule", { text: "hi", after_ms: 0 })).toMatchObject({
    code: "forbidden",
    message: expect.stringContaining('the rule "schedules"'),
  });
  const ruled = await threadOf(chat());
  for (const fields of [{ input: { role: "admin" } }, { text: "hi", context: { role: "admin" } }])
    expect((await ruled.refused("schedule", { ...fields, after_ms: 0 })).code).toBe("bad_request");
});

test("a wrong expression, zone or time is a bad_request that names its field", async () => {
  const thread = await threadOf(chat());
  for (const [when, field, words] of [
    [{}, "at", "exactly one"],
    [{ after_ms: 1, cron: "* * * * *" }, "cron", "exactly one"],
    [{ at: "tomorrow" }, "at", "such as"],
    [{ at: "2999-01-01T09:00:00" }, "at", "with its zone"],
    [{ at: "2999-02-30T09:00:00Z" }, "at", "such as"],
    [{ at: "2020-01-01T09:00:00Z" }, "at", "in the past"],
    [{ after_ms: -1 }, "after_ms", "after_ms"],
    [{ after_ms: 1, timezone: "UTC" }, "timezone", 'only with "cron"'],
    [{ cron: "* * * * * *" }, "cron", "five fields"],
    [{ cron: "2999-01-01T09:00:00" }, "cron", "five fields"],
    [{ cron: "61 * * * *" }, "cron", "minute: 61"],
    [{ cron: "0 0 30 2 *" }, "cron", "no time that will come"],
    [{ cron: "0 9 * * MON", timezone: "Mars/Olympus" }, "timezone", "Mars/Olympus"],
    [{ cron: "0 9 * * MON", until: "2020-01-01T00:00:00Z" }, "until", "before the first firing"],
  ]) {
    const refusal = { code: "bad_request", message: expect.stringContaining(words), details: { field } };
    expect(await thread.refused("schedule", { text: "hi", ...when })).toEqual(refusal);
  }
  for (const cron of ["@daily", "0/15 9-17 * * MON-FRI", " 0  9 * * 1 "])
    await thread.send("schedule", { text: "hi", cron });
});
