import { HttpAgent } from "@ag-ui/client";
import { lastValueFrom, throwError } from "rxjs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { ThreadwireRunner } from "../../src/copilotkit/index.ts";
import { rejoining } from "../../src/copilotkit/rejoin.ts";
import { linesOf } from "../dialects/ag-ui/agent.ts";
import { podOn, sqliteFile, steered } from "../pods/project.ts";
import { connect } from "../support/client.ts";
import { echo, gate } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { freePort } from "../support/programs.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { redisOptions } from "../support/stores.ts";
import { team } from "../support/subagents.ts";
import { bearer, withAuth } from "../support/tokens.ts";

/** A verifying client that reaches the runner as a page does through CopilotKit's runtime. */
function pageOn(runner, { graph = "agent", threadId = "chat", ...request } = {}) {
  const page = new HttpAgent({ url: "", threadId });
  const events = [];
  page.subscribe({ onEvent: ({ event }) => void events.push(event) });
  onTestFinished(() => page.detachActiveRun());
  const lines = () => linesOf(page.messages);
  return Object.assign(page, {
    events,
    lines,
    shows: (line) => expect.poll(lines).toContain(line),
    connect: () => runner.connect({ threadId, ...request }),
    run(input) {
      const agent = Object.assign(runner.agent(graph).clone(), { threadId, messages: input.messages });
      return runner.run({ threadId, agent, input, ...request });
    },
    say(content) {
      page.addMessage({ id: crypto.randomUUID(), role: "user", content });
      return page.runAgent().then(() => events.at(-1));
    },
  });
}

test("a run is followed through a pod's crash, as one run", { timeout: 120_000 }, async () => {
  const [store, flags] = [sqliteFile(), ["--port", String(await freePort())]];
  const pod = await podOn(store, flags);
  const thread = await steered(pod, "nested", "answer");
  const page = pageOn(new ThreadwireRunner({ url: pod.url }), { graph: "nested", threadId: thread.id });
  const run = page.say("one");
  await page.shows("assistant: re: ");
  await pod.kill();
  await podOn(store, flags);
  await thread.reaches("answer", 2);
  thread.release("answer");
  expect([(await run).outcome, page.lines()]).toEqual([{ type: "success" }, ["user: one", "assistant: re: one"]]);
  expect(page.events.filter(({ type }) => type === "RUN_STARTED")).toHaveLength(1);
});

test("sub-agents are followed through a restart", async () => {
  const next = gate();
  const agent = { graph: team({ hang: next.opened }).graph, subagents: true };
  const options = { ...sqliteFile(), port: await freePort() };
  const first = await startGateway({ agent }, options);
  const runner = new ThreadwireRunner({ url: first.url });
  const page = pageOn(runner);
  const run = page.say("ann(quick,hang)+bob(ann(hang))");
  await expect.poll(() => page.lines().filter((line) => line.endsWith("so far "))).toHaveLength(2);
  await first.close();
  await startGateway({ agent }, options);
  next.open();
  expect((await run).outcome).toEqual({ type: "success" });
  const reloaded = pageOn(runner);
  await reloaded.connectAgent();
  expect([page.lines(), page.lines().at(-1)]).toEqual([reloaded.lines(), "assistant: boss is done"]);
});

test.skipIf(!hasRedis)("a page that leaves is rejoined and stopped through another pod", async () => {
  const [graphs, store] = [{ agent: echo().graph }, redisOptions()];
  const pods = await Promise.all([1, 2].map(() => startGateway(graphs, store)));
  const [one, two] = pods.map(({ url }) => new ThreadwireRunner({ url }));
  const thread = { threadId: "chat" };
  expect([await two.isRunning(thread), await two.stop(thread)]).toEqual([false, false]);
  const left = pageOn(one);
  void left.say("hang");
  await left.shows("assistant: so far ");
  await left.detachActiveRun();
  const page = pageOn(two);
  const rejoined = page.connectAgent();
  await page.shows("assistant: so far ");
  expect([await two.isRunning(thread), await two.stop(thread)]).toEqual([true, true]);
  await rejoined;
  expect([page.events.at(-1).outcome, await one.isRunning(thread)]).toEqual([{ type: "cancelled" }, false]);
});

test("a history that is too large to post is not in the way", async () => {
  const { url } = await startGateway({ agent: echo().graph }, { limits: { frame_bytes: 400_000 } });
  const page = pageOn(new ThreadwireRunner({ url }));
  const photo = { type: "image", source: { type: "data", mimeType: "image/png", value: "AAAA".repeat(60_000) } };
  for (const text of ["one", "two", "three"]) await page.say([{ type: "text", text }, photo]);
  expect(page.lines().at(-1)).toBe("assistant: re: three");
  expect((await (await connect(url)).follow("chat")).lines).toHaveLength(6);
});

test.each([
  [{ status: 429, payload: { error: { code: "rate_limited", message: "Too many." } } }, "rate_limited"],
  [new TypeError("fetch failed"), "unavailable"],
])("a failure that does not pass is given up on, with its cause: %j", async (failure, code) => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  const open = vi.fn(() => throwError(() => failure));
  const last = lastValueFrom(rejoining(open));
  vi.runAllTimers().useRealTimers();
  expect([await last, open.mock.calls.length]).toMatchObject([{ type: "RUN_ERROR", code }, 12]);
});

describe("with auth", () => {
  test("a refusal reaches the page in the gateway's words, and a stop says what it lacks", async () => {
    const runner = new ThreadwireRunner({ url: (await startGateway({ agent: echo().graph }, withAuth)).url });
    expect(await pageOn(runner).say("Hi")).toMatchObject({ type: "RUN_ERROR", code: "unauthenticated" });
    await expect(runner.stop({ threadId: "chat" })).rejects.toThrow("forwarding()");
  });

  test("the option headers renews a token in the middle of a run, and only the owner can stop it", async () => {
    const asked = [];
    const headers = (user) => bearer(user, asked.push(user) === 1 && { exp: Math.ceil(Date.now() / 1000) + 2 });
    const runner = new ThreadwireRunner({ url: (await startGateway({ agent: echo().graph }, withAuth)).url, headers });
    const page = pageOn(runner, { ownerId: "ada" });
    const run = page.say("hang");
    await expect.poll(() => asked).toEqual(["ada", "ada"]);
    const stop = (ownerId) => runner.stop({ threadId: "chat", ownerId });
    expect([await stop("bob"), await stop("ada"), (await run).outcome]).toEqual([false, true, { type: "cancelled" }]);
  });
});
