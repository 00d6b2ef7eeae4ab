import { once } from "node:events";
import { Annotation, MessagesAnnotation } from "@langchain/langgraph";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { chain } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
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
