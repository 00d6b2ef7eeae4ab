import { describe, expect, onTestFinished, test, vi } from "vitest";
import { ON_OUR_CLOCK } from "../../../sessions/clock.ts";
import { connect } from "../../../support/client.ts";
import { echo } from "../../../support/graphs.ts";
import { startGateway } from "../../../support/pods.ts";
import { clientOf, saying } from "../gateway.ts";
import { all, linesOf, refusal, textOf, TOKENS } from "../sdk.ts";
import { clientsOf } from "./support.ts";

const HOURLY = { schedule: "0 * * * *", input: saying("news", "same") };

/** Gives the function that moves the clock on by an hour. */
function clock() {
  vi.useFakeTimers({ toFake: ["Date"], shouldAdvanceTime: true, now: Date.parse("2027-05-01T08:10:00Z") });
  onTestFinished(() => void vi.useRealTimers());
  return () => vi.setSystemTime(Date.now() + 3_600_000);
}

async function served(rules, store) {
  const { graph, prompts } = echo();
  const { url } = await startGateway({ agent: { graph, ...rules } }, store);
  return { url, client: clientOf(url), prompts };
}

describe.each([{ open: true }, { schedules: true }])("with the rules %j", (rules) => {
  test("a thread's cron adds a turn each time, until it is disabled or deleted", async () => {
    const anHourOn = clock();
    const { client } = await served(rules, ON_OUR_CLOCK);
    const cron = await client.crons.createForThread("t", "agent", { ...HOURLY, timezone: "Asia/Kolkata" });
    expect(cron).toMatchObject({
      thread_id: "t",
      assistant_id: "agent",
      enabled: true,
      payload: { input: HOURLY.input },
    });
    expect(cron.next_run_date).toMatch(/:30:00/);
    for (const turns of [1, 2]) {
      anHourOn();
      await expect.poll(async () => (await client.runs.list("t", { status: "success" })).length).toBe(turns);
    }
    expect(await linesOf(client, "t")).toEqual(["human: news", "ai: re: news", "human: news", "ai: re: news"]);

    const off = await client.crons.update(cron.cron_id, { enabled: false, metadata: { why: "holiday" } });
    expect(off).toMatchObject({
      cron_id: cron.cron_id,
      timezone: "Asia/Kolkata",
      next_run_date: null,
      payload: cron.payload,
    });
    expect(await client.crons.search({ enabled: false, select: ["metadata"] })).toEqual([
      { metadata: { why: "holiday" } },
    ]);
    await client.crons.delete(cron.cron_id);
    expect(await client.crons.count()).toBe(0);
    await expect(client.crons.delete(cron.cron_id)).rejects.toMatchObject({ status: 404 });
  });

  test("a cron with no thread runs in a new one, which it deletes unless it is to keep it", async () => {
    const anHourOn = clock();
    const { client, prompts } = await served(rules, ON_OUR_CLOCK);
    const kept = await client.crons.create("agent", { ...HOURLY, onRunCompleted: "keep" });
    await client.crons.update(kept.cron_id, { input: saying("keep this") });
    await client.crons.create("agent", HOURLY);
    expect([kept.thread_id, await client.threads.count()]).toEqual([null, 0]);
    anHourOn();
    await expect.poll(() => prompts.flat().sort()).toEqual(["human: keep this", "human: news"]);
    const answers = async () => (await client.threads.search()).map(({ values }) => values.messages?.at(-1).content);
    await expect.poll(answers).toEqual(["re: keep this"]);
  });

  test("a stream waits for a run that is delayed, and ends if that is cancelled", async () => {
    const { client, prompts } = await served(rules);
    const delayed = (afterSeconds) =>
      client.runs.stream("t", "agent", { input: saying("hi"), afterSeconds, ...TOKENS });
    expect(textOf(await all(delayed(0.05)))).toBe("re: hi");
    const stream = delayed(3600);
    await client.runs.cancel("t", (await stream.next()).value.data.run_id);
    expect([textOf(await all(stream)), prompts.length]).toEqual(["", 1]);
  });
});

test("what cannot be scheduled is refused by name", async () => {
  const { client } = await served({ open: true });
  const create = (change) => client.crons.create("agent", { ...HOURLY, ...change });
  await expect(create({ schedule: "soon" })).rejects.toMatchObject(refusal(400, "soon"));
  await expect(create({ timezone: "Mars/Olympus" })).rejects.toMatchObject(refusal(400, "Mars/Olympus"));
  const resume = client.runs.create("t", "agent", { command: { resume: true }, afterSeconds: 5 });
  await expect(resume).rejects.toMatchObject(refusal(501, "command"));
  await expect((await served({})).client.crons.create("agent", HOURLY)).rejects.toMatchObject(
    refusal(403, "schedules"),
  );
  expect(await client.crons.count()).toBe(0);
});

test("a schedule that the gateway's own command set is a cron too, if it repeats", async () => {
  const { url, client } = await served({ open: true });
  const thread = await (await connect(url)).create("agent");
  await thread.send("schedule", { text: "once", after_ms: 3_600_000 });
  const { schedule_id } = await thread.send("schedule", { text: "daily", cron: "0 9 * * *" });
  await client.crons.update(schedule_id, { schedule: "0 10 * * *" });
  expect(await client.crons.search({ threadId: thread.id })).toMatchObject([
    { cron_id: schedule_id, schedule: "0 10 * * *", payload: { input: { messages: [{ content: "daily" }] } } },
  ]);
});

test("a cron is its creator's, and the Auth object's handlers stamp, narrow and refuse", async () => {
  const [ada, bob, cy] = await clientsOf(
    { agent: { graph: echo().graph, open: true } },
    {
      "crons:create": ({ user, value }) => user.team === "red" && void (value.metadata.team = user.team),
      "crons:delete": () => false,
      crons: () => ({ team: "red", kind: "digest" }),
    },
  );
  const create = (client, kind) => client.crons.create("agent", { ...HOURLY, metadata: { kind } });
  const [digest, other] = [await create(ada, "digest"), await create(ada, "other")];
  await expect(create(cy, "digest")).rejects.toMatchObject({ status: 403 });
  expect([await ada.crons.search(), await bob.crons.count()]).toMatchObject([
    [{ cron_id: digest.cron_id, user_id: "ada" }],
    0,
  ]);
  const changed = await ada.crons.update(digest.cron_id, { metadata: { team: "blue", n: 1 } });
  expect(changed.metadata).toEqual({ team: "red", kind: "digest", n: 1 });
  await expect(ada.crons.update(other.cron_id, { enabled: false })).rejects.toMatchObject({ status: 404 });
  await expect(bob.crons.update(digest.cron_id, { enabled: false })).rejects.toMatchObject({ status: 404 });
  await expect(ada.crons.delete(digest.cron_id)).rejects.toMatchObject({ status: 403 });
});
