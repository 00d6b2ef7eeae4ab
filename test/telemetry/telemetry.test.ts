import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../support/client.ts";
import { chain, echo } from "../support/graphs.ts";
import { post } from "../support/http.ts";
import { redisFlags, startGateway, startPod, threadOf } from "../support/pods.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { redisOptions } from "../support/stores.ts";
import { connectAs, SECRET, tokenFor } from "../support/tokens.ts";

const PROJECT = ["--config", "test/fixtures/traced/langgraph.json"];

async function metricsOf(url) {
  const lines = (await (await fetch(`${url}/metrics`)).text())
    .split("\n")
    .filter((line) => line.startsWith("threadwire_"));
  return Object.fromEntries(
    lines.map((line) => line.slice("threadwire_".length).split(" ")).map(([name, value]) => [name, Number(value)]),
  );
}

test("metrics follow connections, runs and refusals", async () => {
  const thread = await threadOf(echo().graph, { maxRuns: 1 });
  await thread.turn("hi");
  await thread.event("text.delta", await thread.say("hang"));
  await thread.refused("enqueue", { text: "x", on_busy: "reject" });
  await post(thread.url, { type: "create", graph: "graph", thread_id: "waits" });
  await post(thread.url, { type: "enqueue", thread_id: "waits", text: "hi" });

  await expect
    .poll(() => metricsOf(thread.url))
    .toMatchObject({
      'connections{transport="websocket"}': 1,
      subscriptions: 1,
      'runs_running{graph="graph"}': 1,
      runs_waiting: 1,
      'runs_total{graph="graph",state="completed"}': 1,
      'commands_total{command="enqueue"}': 3,
      'refusals_total{code="busy"}': 1,
      queue_wait_seconds_count: 2,
      first_token_seconds_count: 2,
    });
  expect((await metricsOf(thread.url)).delivery_lag_seconds_count).toBeGreaterThan(0);
  thread.client.socket.close();
  await expect
    .poll(() => metricsOf(thread.url))
    .toMatchObject({ 'connections{transport="websocket"}': 0, subscriptions: 0 });
});

test.skipIf(!hasRedis)("a run that changes pods is counted as a recovery", async () => {
  const [graphs, options] = [{ graph: echo().graph }, redisOptions()];
  const first = await startGateway(graphs, options);
  const thread = await (await connect(first.url)).create("graph");
  await thread.event("text.delta", await thread.say("hang"));
  const second = await startGateway(graphs, options);
  await first.close();

  await expect.poll(() => metricsOf(second.url)).toMatchObject({ 'recoveries_total{reason="handover"}': 1 });
});

test.skipIf(!hasRedis)("a command, its run on another pod and the graph's own spans are one trace", async () => {
  const spans = [];
  const collector = createServer((request, response) => {
    void json(request).then(({ resourceSpans }) => {
      spans.push(...resourceSpans.flatMap(({ scopeSpans }) => scopeSpans).flatMap((scope) => scope.spans));
      response.end("{}");
    });
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void collector.close());
  await once(collector, "listening");
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.address().port}`,
    OTEL_BSP_SCHEDULE_DELAY: "20",
  };
  const flags = [...PROJECT, ...redisFlags(redisOptions())];
  const [gateway] = await Promise.all(
    ["gateway", "worker"].map((role) => startPod([...flags, "--role", role], { env })),
  );
  const thread = await (await connect(gateway.url)).create("traced");

  const { run_id } = await thread.turn("hi");
  thread.client.socket.close();

  const names = ["threadwire.connection", "threadwire.enqueue", "threadwire.run", "look up"];
  await expect.poll(() => spans.map(({ name }) => name)).toEqual(expect.arrayContaining(names));
  const [connection, command, run, own] = names.map((name) => spans.find((span) => span.name === name));
  const attributes = (span) => Object.fromEntries(span.attributes.map(({ key, value }) => [key, value.stringValue]));
  const { trace_id } = (await thread.event("run.started")).payload;
  expect([command.traceId, run.traceId, own.traceId]).toEqual([trace_id, trace_id, trace_id]);
  expect([command.links[0].spanId, run.parentSpanId, own.parentSpanId]).toEqual([
    connection.spanId,
    command.spanId,
    run.spanId,
  ]);
  const ids = { "threadwire.thread_id": thread.id, "threadwire.run_id": run_id };
  expect(attributes(command)).toEqual({
    ...ids,
    "threadwire.connection_id": attributes(connection)["threadwire.connection_id"],
  });
  expect(attributes(run)).toMatchObject(ids);
});

test("logs are JSON lines with their ids, and hold no token and no text", async () => {
  const pod = await startPod([...PROJECT, "--data", ":memory:", "--log-level", "debug"], {
    env: { THREADWIRE_JWT_SECRET: SECRET },
  });
  const client = await connectAs(pod.url, "ann");
  const token = await tokenFor("ann");
  const { connection_id } = await client.send({ type: "hello", token });
  const thread = await client.create("traced", { title: "PRIVATE" });
  const { run_id } = await thread.turn("PRIVATE");
  await thread.refused("enqueue", { input: { PRIVATE: "PRIVATE" } });
  await client.refused({ type: "hello", token: `${token}x` });
  await pod.prints(/run completed/);
  await pod.prints(/connection closed/);

  const lines = pod.printed.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(lines).toContainEqual(
    expect.objectContaining({ command: "enqueue", connection_id, thread_id: thread.id, run_id }),
  );
  expect(lines).toContainEqual(expect.objectContaining({ msg: "run completed", thread_id: thread.id, run_id }));
  for (const secret of ["PRIVATE", token.split(".")[2], SECRET])
    expect(pod.printed.stdout + pod.printed.stderr).not.toContain(secret);
});

test("an application's own logger is not given what hangs on an error", async () => {
  let logged = "";
  const logger = pino({}, { write: (line) => void (logged += line) });
  const failure = Object.assign(new Error("the provider refused"), { headers: { authorization: "sk-private" } });
  await (await threadOf(chain({ fail: () => Promise.reject(failure) }), { logger })).turn("hi");

  expect(logged).toContain("the provider refused");
  expect(logged).not.toContain("sk-private");
});

test("a logger that is not pino's is refused by name", async () => {
  await expect(threadOf(echo().graph, { logger: console })).rejects.toThrow(/"logger" is wrong/);
});

test("each line about a command or a run names its principal and graph", async () => {
  const lines = [];
  const logger = pino({ level: "debug" }, { write: (line) => lines.push(JSON.parse(line)) });
  const { url } = await startGateway({ chat: echo().graph }, { auth: { jwtSecret: SECRET }, logger });
  const thread = await (await connectAs(url, "ada")).create("chat");
  await thread.turn("hi");
  await thread.refused("dequeue", { run_id: "gone" });

  await expect.poll(() => lines.map(({ msg }) => msg)).toContain("run completed");
  for (const about of ["create", "subscribe", "enqueue", "run completed", "dequeue"])
    expect(lines.find(({ command, msg }) => (command ?? msg) === about)).toMatchObject({
      principal: "ada",
      graph: "chat",
    });
});
