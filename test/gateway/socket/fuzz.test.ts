import { interrupt } from "@langchain/langgraph";
import fc from "fast-check";
import { expect, test } from "vitest";
import { commandSchemas, resultSchemas } from "../../../src/protocol/commands.ts";
import { replySchema } from "../../../src/protocol/frames.ts";
import { connect } from "../../support/client.ts";
import { chain, echo } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";

const SEED = 20_261_225;
const graphs = { chat: echo().graph, ask: chain({ ask: () => void interrupt("sure?") }) };
const limits = { commands_per_second: 100_000 };

const odd = fc.constantFrom(
  "__proto__",
  "constructor",
  "lc",
  "",
  "\0",
  "\ud800",
  "a b",
  "a.b",
  "-",
  "{t}",
  "x".repeat(300),
);
const anything = fc.oneof(fc.jsonValue({ maxDepth: 3 }), odd, fc.dictionary(odd, fc.jsonValue({ maxDepth: 1 })));

function expectWellFormed(reply, type) {
  expect(replySchema.safeParse(reply).error).toBeUndefined();
  expect(reply.error?.code).not.toBe("internal");
  if (reply.ok) expect(resultSchemas[type].safeParse(reply.result).error).toBeUndefined();
}

test("any frame gets one well-formed reply or a documented close", async () => {
  const { url } = await startGateway(graphs, { limits });
  const bytes = fc.oneof(
    fc.uint8Array(),
    fc.oneof(fc.string({ unit: "binary" }), fc.json()).map((text) => Buffer.from(text)),
  );
  const frames = fc.array(
    fc.record({ bytes, binary: fc.oneof({ weight: 5, arbitrary: fc.constant(false) }, fc.constant(true)) }),
    { maxLength: 6 },
  );

  await fc.assert(
    fc.asyncProperty(frames, async (sent) => {
      const client = await connect(url);
      for (const frame of sent) client.socket.send(frame.bytes, { binary: frame.binary });
      const last = await Promise.race([client.reply({ type: "ping" }), client.closed]);

      // 1007 is the WebSocket protocol's own answer to text that is not UTF-8.
      if (typeof last === "number") expect(last).toBe(1007);
      else expect(client.frames).toHaveLength(sent.length + 1);
      for (const reply of client.frames) expectWellFormed(reply, "ping");
      client.socket.terminate();
    }),
    { seed: SEED, numRuns: 150 },
  );
});

onBothStores("any sequence of commands", ({ options }) => {
  test("gets one well-formed reply each", async () => {
    const { url } = await startGateway(graphs, { ...options(), limits });
    // An id is picked, when the command is sent, from those that the client has seen by then.
    const seen = (kind) => fc.nat().map((pick) => (ids) => ids[kind].at(-1 - (pick % 3)) ?? "none");
    const fitting = {
      thread_id: seen("threads"),
      run_id: seen("runs"),
      after_run_id: seen("runs"),
      message_id: seen("messages"),
      before: seen("messages"),
      through: seen("messages"),
      answers: fc.tuple(seen("messages"), anything).map(([id, answer]) => (ids) => ({ [id(ids)]: answer })),
      graph: fc.constantFrom("chat", "ask"),
      text: fc.constantFrom("hi", "hang"),
      input: fc.record({
        messages: fc.array(fc.record({ role: fc.constant("user"), content: anything }), { maxLength: 2 }),
      }),
      on_busy: fc.constantFrom("enqueue", "reject", "interrupt", "rollback"),
      view: fc.constantFrom("user", "debug"),
      key: fc.constantFrom("a", "b", "c"),
      after_seq: fc.nat(40),
      expires_in_ms: fc.nat(5),
      limit: fc.nat(5),
    };
    const usual = ["thread_id", "run_id", "message_id", "answers", "graph", "text"];
    const commands = Object.entries(commandSchemas).map(([type, { shape }]) => {
      const fields = Object.keys(shape).map((name) => {
        const absent = { weight: usual.includes(name) ? 2 : 100, arbitrary: fc.constant(undefined) };
        return [
          name,
          fc.oneof(absent, { weight: usual.includes(name) ? 30 : 15, arbitrary: fitting[name] ?? anything }, anything),
        ];
      });
      return {
        weight: { enqueue: 8, delete: 1 }[type] ?? 3,
        arbitrary: fc.record({ type: fc.constant(type), ...Object.fromEntries(fields) }),
      };
    });
    const accepted = new Set();

    await fc.assert(
      fc.asyncProperty(fc.array(fc.oneof(...commands), { minLength: 40, maxLength: 40 }), async (sequence) => {
        const client = await connect(url);
        const threads = [(await client.create("chat")).id, (await client.create("ask")).id];
        for (const planned of sequence) {
          const found = (pick) => [...new Set(client.frames.flatMap((frame) => pick(frame) ?? []))];
          const messages = found(
            ({ payload }) => payload?.message_id ?? payload?.approval_id ?? payload?.messages?.[0]?.id,
          );
          const ids = { threads: [threads[1], ...threads], runs: found((frame) => frame.run_id), messages };
          const command = Object.fromEntries(
            Object.entries(planned).map(([name, value]) => [name, typeof value === "function" ? value(ids) : value]),
          );
          const reply = await client.reply(command);
          expectWellFormed(reply, command.type);
          if (reply.ok) accepted.add(command.type);
        }
        expect(client.frames.filter(({ type }) => type === "reply")).toHaveLength(sequence.length + 4);
        client.socket.terminate();
      }),
      { seed: SEED, numRuns: 60 },
    );

    expect([...accepted]).toEqual(
      expect.arrayContaining(["enqueue", "cancel", "clear", "delete", "history", "subscribe", "update"]),
    );
  });
});
