import { StreamController } from "@langchain/langgraph-sdk/stream";
import { describe, expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { agentGateway, saying } from "./gateway.ts";
import { line } from "./line.ts";

const webSocketFactory = (url) => new WebSocket(url);

describe.each(["websocket", "sse"])("SDK 1.17 over %s", (transport) => {
  function threadOn(client) {
    const thread = client.threads.stream("t", { assistantId: "agent", transport, webSocketFactory });
    onTestFinished(() => thread.close());
    return thread;
  }

  /** What a hook on this SDK is built on. */
  async function controllerOn(client, threadId = null) {
    const options = { client, threadId, assistantId: "agent", queue: "server", transport, webSocketFactory };
    const controller = new StreamController(options);
    onTestFinished(() => controller.dispose());
    await controller.hydrationPromise;
    const shown = () => {
      const { messages, isLoading, interrupts, threadId } = controller.rootStore.getSnapshot();
      const queued = controller.queueStore.getSnapshot().map(({ values }) => values.messages[0].content);
      return { lines: messages.map(line), loading: isLoading, interrupts: interrupts.length, queued, threadId };
    };
    return { controller, shown, shows: (expected) => expect.poll(shown).toMatchObject(expected) };
  }

  test("threads.stream yields each message once, and the output", async () => {
    const thread = threadOn((await agentGateway()).client);
    const { messages } = thread;
    await thread.run.start({ input: saying("weather") });
    const texts = [];
    for await (const message of messages) texts.push(await message.text);
    expect(texts).toEqual(["Looking.", "re: weather"]);
    expect(await thread.output).toMatchObject({ turns: 1, messages: { length: 5 } });
  });

  test("a subscription gets updates and custom data, and a refusal names its cause", async () => {
    const thread = threadOn((await agentGateway()).client);
    const subscription = await thread.subscribe({ channels: ["updates", "custom", "lifecycle"] });
    await expect(thread.state.fork({ checkpoint_id: "start" })).rejects.toMatchObject({ code: "not_supported" });
    await expect(thread.input.respond({ interrupt_id: "x", response: 1 })).rejects.toThrow("waits for no answer");
    await thread.run.start({ input: saying("weather") });
    const heard = [];
    for await (const { params } of subscription)
      heard.push(params.data.node ?? params.data.payload?.checking ?? params.data.event);
    expect(heard).toEqual(["running", "chat", "Oslo", "Rome", "tools", "chat", "completed"]);
  });

  test("the server's queue outlives the page, and runs in order", async () => {
    const { client, release } = await agentGateway();
    const first = await controllerOn(client);
    void first.controller.submit(saying("slow"));
    await first.shows({ lines: ["human: slow", "ai: so far "] });
    for (const text of ["a", "b"]) await first.controller.submit(saying(text), { multitaskStrategy: "enqueue" });
    const { threadId } = first.shown();
    await first.controller.dispose();

    const second = await controllerOn(client, threadId);
    await second.shows({ queued: ["a", "b"], loading: true });
    await second.controller.cancelQueued(second.controller.queueStore.getSnapshot()[0].id);
    release();
    const lines = ["human: slow", "ai: so far and the rest", "human: b", "ai: re: b"];
    await second.shows({ lines, queued: [], loading: false });
  });

  test("stop cancels the run after an approval", async () => {
    const { client } = await agentGateway();
    const { controller, shown, shows } = await controllerOn(client);
    await controller.submit(saying("slow refund"));
    await shows({ interrupts: 1, loading: false });
    await controller.respond(true);
    await shows({ lines: expect.arrayContaining(["ai: so far "]), loading: true, interrupts: 0 });
    await controller.stop();
    await expect.poll(() => client.threads.get(shown().threadId)).toMatchObject({ status: "idle" });
  });
});
