import { once } from "node:events";
import { Annotation, MessagesAnnotation } from "@langchain/langgraph";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { chain } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { bearer, withAuth } from "../../support/tokens.ts";
import { supportAgent } from "./agent.ts";
import { agentGateway, clientOf, saying } from "./gateway.ts";
import { linesOf, refusal } from "./sdk.ts";

test("refused input for another branch leaves the thread on its own", async () => {
  const { client } = await agentGateway();
  await client.runs.wait("t", "agent", { input: saying("one") });
  const { checkpoint } = await client.threads.getState("t");
  await client.runs.wait("t", "agent", { input: saying("uno"), checkpointId: "start" });
  const refused = client.runs.wait("t", "agent", { input: { turns: 9 }, checkpoint });
  await expect(refused).rejects.toMatchObject(refusal(400, "input.turns"));
  expect(await linesOf(client, "t")).toEqual(["human: uno", "ai: re: uno"]);
});

test("a refused edit stops nothing", async () => {
  const { client } = await agentGateway();
  const { run_id } = await client.runs.create("t", "agent", { input: saying("slow") });
  await expect.poll(() => linesOf(client, "t")).toContain("ai: so far ");
  const edit = { input: { turns: 9 }, checkpointId: "start", multitaskStrategy: "interrupt" };
  await expect(client.runs.wait("t", "agent", edit)).rejects.toMatchObject(refusal(400, "input.turns"));
  expect(await client.runs.get("t", run_id)).toMatchObject({ status: "running" });
});

test("one who may only read a thread can list and join its older runs", async () => {
  const { url } = await agentGateway({ ...withAuth, authorize: ({ action }) => action === "read" || undefined });
  const [ann, bob] = await Promise.all(
    ["ann", "bob"].map(async (sub) => clientOf(url, { defaultHeaders: await bearer(sub) })),
  );
  const { run_id } = await ann.runs.create("t", "agent", { input: saying("fail") });
  await ann.runs.wait("t", "agent", { input: saying("hi") });
  expect((await bob.runs.list("t")).map(({ status }) => status)).toEqual(["success", "error"]);
  expect(await bob.runs.join("t", run_id)).toMatchObject({ __error__: { error: "graph_error" } });
  await expect(bob.runs.get("t", "other")).rejects.toMatchObject(refusal(404, "no run other"));
  await expect(bob.runs.cancel("t", run_id)).rejects.toMatchObject({ status: 403 });
});

test("a join counts as a connection, and is told when its pod closes", async () => {
  const { graph } = supportAgent(() => new Promise(() => {}));
  const gateway = await startGateway({ agent: graph }, { ...withAuth, limits: { connections: 1 } });
  const headers = await bearer("ann");
  const client = clientOf(gateway.url, { defaultHeaders: headers });
  const { run_id } = await client.runs.create("t", "agent", { input: saying("slow") });
  const joined = await fetch(`${gateway.url}/langgraph/threads/t/runs/${run_id}/join`, { headers });
  await expect(client.runs.join("t", run_id)).rejects.toThrow("Too many open connections");
  await gateway.close();
  expect(await joined.json()).toMatchObject({ __error__: { error: "unavailable" } });
});

test("a run is also found by the name that the hook has for it after an answer", async () => {
  const { client } = await agentGateway();
  const { run_id } = await client.runs.create("t", "agent", { input: saying("hi") });
  expect(await client.runs.get("t", `${run_id}~1`)).toMatchObject({ run_id });
});

test("a socket that falls behind a large state gets every value, and is not cut", async () => {
  const State = Annotation.Root({ ...MessagesAnnotation.spec, step: Annotation() });
  const steps = Array.from({ length: 40 }, (_, step) => [`step${step}`, () => ({ step })]);
  const graph = chain(Object.fromEntries(steps), State).withConfig({ recursionLimit: 50 });
  const { url } = await startGateway({ agent: { graph, show: "all" } }, { limits: { frame_bytes: 1024 * 1024 } });
  const socket = new WebSocket(`${url.replace("http", "ws")}/langgraph/threads/t/stream/events`);
  onTestFinished(() => socket.terminate());
  await once(socket, "open");
  socket.send(JSON.stringify({ id: 1, method: "subscription.subscribe", params: { channels: ["values"] } }));
  await once(socket, "message");
  socket.pause();
  await clientOf(url).runs.wait("t", "agent", { input: saying("x".repeat(800_000)) });

  const seen = new Set();
  await new Promise((done) => {
    socket.on("message", (data) => seen.add(JSON.parse(data).params?.data.step).has(39) && done());
    socket.on("close", done).resume();
  });
  seen.delete(undefined);
  expect(seen.size).toBe(40);
});
