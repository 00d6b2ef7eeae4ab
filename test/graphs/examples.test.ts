import { expect, test } from "vitest";
import { connect } from "../support/client.ts";
import { startPod } from "../support/pods.ts";
import { callDelta, completion, startProvider } from "../support/servers/providers.ts";
import { payloads, shown } from "../support/turns.ts";

async function serve(project, env?) {
  const pod = await startPod(["--config", `examples/${project}/langgraph.json`, "--data", ":memory:"], { env });
  return { pod, thread: await (await connect(pod.url)).create(project) };
}

test("with a key and a base URL, the support example asks that server", async () => {
  const order = '{"order_id":"2026-001"}';
  const provider = await startProvider((_, number) =>
    number === 1
      ? completion(callDelta(0, order, "check_warehouse"), callDelta(1, order, "track_shipment"))
      : completion("On its ", "way."),
  );
  const env = { OPENAI_API_KEY: "a-key", OPENAI_BASE_URL: `${provider.url}/v1`, OPENAI_MODEL: "a-model" };
  const { pod, thread } = await serve("support", env);
  expect((await thread.turn("Where is order 2026-001?")).payload.usage.total_tokens).toBe(30);
  expect(thread.view.messages.slice(1)).toMatchObject([
    { name: "check_warehouse", args: { order_id: "2026-001" }, summary: "2 items, packed" },
    { name: "track_shipment", summary: "Last seen at Leeds depot" },
    { text: "On its way." },
  ]);
  const steps = thread.events.map((event) => event.type).filter((type) => /^tool\.(start|result)/.test(type));
  expect(steps).toEqual(["tool.start", "tool.start", "tool.result", "tool.result"]);
  expect(provider.requests[0]).toMatchObject({
    path: "/v1/chat/completions",
    headers: { authorization: "Bearer a-key" },
    body: { model: "a-model", stream: true },
  });
  expect(pod.printed.stderr).not.toContain("scripted");
});

test("without a key, the research example says that it is scripted, and runs up to its review and on", async () => {
  const { pod, thread } = await serve("research");
  expect(pod.printed.stderr).toContain("scripted model");
  const run_id = await thread.say("How does a stream survive a lost connection?");
  const [review] = await thread.paused(run_id);
  await thread.send("resume", { run_id, answers: { [review.id]: true } });
  expect((await thread.ended(run_id)).type).toBe("run.completed");
  expect(shown(thread)).toEqual([
    "custom progress",
    expect.stringMatching(/^thinking: The sources/),
    expect.stringMatching(/^answer: .*\[1\].*\[2\].*\[3\]/s),
    "approval answered",
    "answer: Published.",
  ]);
  expect(payloads(thread, "custom").map(({ data }) => data.done)).toEqual([1, 2, 3]);
  expect(thread.view.run.nodes[0]).toMatchObject({ node: "search", label: "Finding sources" });
  expect(Object.keys(thread.view.values)).toEqual(["sources"]);
  expect(thread.view.values.sources).toHaveLength(3);
});

test("without a key, the planner remembers across threads, and plans with two sub-agents at once", async () => {
  const { pod, thread: first } = await serve("planner");
  await first.turn("I am vegetarian.");
  const thread = await (await connect(pod.url)).create("planner");
  expect((await thread.turn("Plan a weekend in Porto")).type).toBe("run.completed");

  const { messages, values } = thread.view;
  const tasks = messages.filter(({ name }) => name === "task");
  const inside = ({ id }) => messages.filter(({ parent_id }) => parent_id === id).map(({ name, kind }) => name ?? kind);
  expect(tasks.map(inside)).toEqual(Array(2).fill(["find_places", "write_file", "text"]));
  const scouts = thread.events.filter(({ type }) => /^text\.(start|end)/.test(type)).map(({ type }) => type);
  expect(scouts.slice(0, 2)).toEqual(["text.start", "text.start"]);
  expect(messages.at(-1).text).toMatch(/Porto.*I am vegetarian/);
  expect(values.todos.map(({ status }) => status)).toEqual(Array(3).fill("completed"));
  expect(Object.keys(values.files).sort()).toEqual(["/food.md", "/plan.md", "/sights.md"]);
  expect(values.files["/plan.md"].content).toMatch(/^(?!.*fish).*Green Table/s);

  // It needs no rule to take a steer.
  const run_id = await first.say("Plan a weekend in Oban");
  await first.say("Hello", { on_busy: "steer" });
  await first.ended(run_id);
  expect(first.view.messages.find(({ text }) => text === "Hello")).toMatchObject({ run_id });
});

test("without a key, the planner sets a reminder, which wakes it in the same thread", async () => {
  const { thread } = await serve("planner");
  await thread.turn("Remind me in 1 second to pack.");
  const { messages } = await thread.until((view) => view.messages.length === 5 && view.status === "idle");
  expect(messages.slice(1)).toMatchObject([
    { name: "set_reminder", status: "ok", args: { about: "pack", seconds: 1 } },
    { text: expect.stringContaining("I will remind you in 1 second") },
    { kind: "user", origin: "schedule" },
    { text: "You asked me to remind you: **pack**." },
  ]);
});
