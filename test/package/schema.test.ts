import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { agent } from "../../examples/support/agent.ts";
import { documents } from "../../scripts/schema/documents.ts";
import { commandSchemas } from "../../src/protocol/commands.ts";
import { connect } from "../support/client.ts";
import { startGateway } from "../support/pods.ts";
import { ROOT } from "../support/programs.ts";

const read = (name) => readFileSync(join(ROOT, "docs/schema", name), "utf8");
const asyncApi = JSON.parse(read("asyncapi.json"));
const ajv = new Ajv({ allowUnionTypes: true, validateFormats: false })
  .addVocabulary(Object.keys(asyncApi))
  .addSchema(JSON.parse(read("protocol.schema.json")), "protocol")
  .addSchema(asyncApi, "asyncapi");

const fits = (name, value) => ajv.validate(`protocol#/definitions/${name}`, value);

/** The names of the messages of an AsyncAPI operation, or of its reply, that a frame fits. */
function messagesFor({ messages }, frame) {
  return messages
    .map(({ $ref }) =>
      $ref
        .split("/")
        .slice(1)
        .reduce((part, key) => part[key], asyncApi),
    )
    .filter(({ payload }) => ajv.validate(`asyncapi${payload.$ref}`, frame))
    .map(({ name }) => name);
}

test("the committed schemas are current", async () => {
  for (const [name, text] of Object.entries(await documents())) {
    expect(read(name) === text, `${name} is out of date. Run: npm run schema`).toBe(true);
  }
});

test("every frame of a real conversation fits both documents", async () => {
  const { url } = await startGateway({ support: { graph: agent, show: "all", debug: true, schedules: true } });
  const client = await connect(url);
  const sent = [];
  const send = client.socket.send.bind(client.socket);
  client.socket.send = (text) => send(text, void sent.push(JSON.parse(text)));

  await client.send({ type: "hello" });
  await client.send({ type: "ping" });
  await client.send({ type: "subscribe_list" });
  const thread = await client.create("support", { title: "Orders", metadata: { shop: 1 } });
  await thread.send("subscribe", { view: "debug", after_seq: 0 });
  const refund = await thread.say("Refund it", { key: "k" });
  const [approval] = await thread.paused(refund);
  const queued = await thread.say("Later");
  await thread.send("edit", { run_id: queued, text: "Much later" });
  await thread.send("steer", { run_id: queued });
  await thread.send("dequeue", { run_id: queued });
  await thread.send("clear");
  await thread.refused("enqueue", { text: "Now", on_busy: "reject" });
  await thread.send("resume", { run_id: refund, answers: { [approval.id]: { decisions: [{ type: "approve" }] } } });
  await thread.ended(refund);
  const [first] = thread.view.messages;
  const { run_id } = await thread.send("fork", { message_id: first.id, text: "What is your policy?" });
  await thread.event("text.delta", run_id);
  await thread.send("cancel", { run_id });
  await thread.ended(run_id);
  await thread.send("switch", { message_id: first.id });
  await thread.send("set_state", { values: { messages: [{ role: "user", content: "Noted" }] } });
  const { schedule_id } = await thread.send("schedule", { text: "Any news?", cron: "0 9 * * MON" });
  await thread.send("unschedule", { schedule_id });
  await thread.send("update", { archived: true });
  await thread.send("history");
  await client.send({ type: "usage" });
  await client.send({ type: "list", archived: true });
  await client.follow(thread.id);
  await thread.send("unsubscribe", { view: "debug" });
  await thread.send("delete");
  await client.frame(({ type }) => type === "unsubscribed");
  await client.frame(({ type }) => type === "unlisted");
  await client.send({ type: "unsubscribe_list" });

  const { sendCommand, followThread } = asyncApi.operations;
  expect(new Set(sent.map(({ type }) => type))).toEqual(new Set(Object.keys(commandSchemas)));
  for (const command of sent) {
    const names = messagesFor(sendCommand, command);
    expect([fits("ClientFrame", command), names.length], JSON.stringify(command)).toEqual([true, 1]);
    const reply = client.frames.find(({ type, id }) => type === "reply" && id === command.id);
    if (reply.ok) expect(fits(names[0].replace("Command", "Result"), reply.result), names[0]).toBe(true);
  }
  const seen = client.frames.map((frame) => {
    const names = messagesFor(frame.type === "reply" ? sendCommand.reply : followThread, frame);
    expect([fits("ServerFrame", frame), names.length], JSON.stringify(frame)).toEqual([true, 1]);
    return names[0];
  });
  expect(seen).toEqual(expect.arrayContaining(["Snapshot", "DebugEvent", "ToolResultEvent", "BranchChangedEvent"]));
});

test("a command may have no unknown field, and an event may", () => {
  const envelope = { id: "r:1", version: 1, run_id: "r", thread_id: "t", seq: 1, occurred_at: "2026-01-01T00:00:00Z" };
  const delta = (payload) => fits("ServerFrame", { ...envelope, type: "text.delta", payload });
  expect(delta({ message_id: "m", text: "a", later: true })).toBe(true);
  expect(delta({ message_id: "m" })).toBe(false);
  expect(fits("ClientFrame", { type: "clear", thread_id: "t", later: true })).toBe(false);
  expect(fits("ClientFrame", { type: "clear", thread_id: "a b" })).toBe(false);
});
