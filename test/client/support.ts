import { readFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { createClient } from "../../src/client/index.ts";
import { lineOf } from "../support/client.ts";
import { asking, chain, gate, recordingModel } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { ROOT } from "../support/programs.ts";
import { startProxy } from "../support/servers/proxy.ts";

/** A chat that answers "re: <text>". To "wait" it says "so far ", and the rest only after `finish`. */
export function held() {
  let [asked, hold] = [gate(), gate()];
  const { model, prompts } = recordingModel(async function* (messages) {
    const { text } = messages.at(-1);
    if (text === "fail") throw new Error("a secret");
    if (text !== "wait") return yield* ["re: ", text];
    const { opened } = hold;
    asked.open();
    yield "so far ";
    await opened;
    yield "and the rest";
  });
  // A run shows as running before its model is called, so a test can get here first.
  const finish = () =>
    void asked.opened.then(() => {
      hold.open();
      [asked, hold] = [gate(), gate()];
    });
  return { graph: chain({ chat: asking(model) }), prompts, finish };
}

export function clientOf(url, options) {
  const client = createClient({ url, ...options });
  onTestFinished(() => client.close());
  return client;
}

/** A followed thread, whose client reaches its gateway through a proxy that can break. */
export async function proxiedThread(clientOptions, gatewayOptions) {
  const chat = held();
  const { url } = await startGateway({ chat: chat.graph }, gatewayOptions);
  const proxy = await startProxy(Number(new URL(url).port));
  const client = clientOf(`http://127.0.0.1:${proxy.port}`, clientOptions);
  const thread = client.thread((await client.create({ graph: "chat" })).thread_id);
  const states = [];
  const leave = thread.subscribe((state) => states.push(state));
  await thread.until();
  return { ...chat, url, proxy, client, thread, states, leave };
}

export const linesOf = (view) => view.messages.map(lineOf);

/** Resolves with the thread's lines once it is idle and this is the last of them. */
export async function endsWith(thread, line) {
  return linesOf(await thread.until((view) => view.status === "idle" && linesOf(view).at(-1) === line));
}

export function streaming(thread) {
  return thread.until((view) => linesOf(view).at(-1) === "answer (streaming): so far ");
}

export function changesIn(values) {
  return values.filter((value, at) => at === 0 || value !== values[at - 1]);
}

/** The React chat in a page of the docs. */
export function chatExample(page) {
  const blocks = readFileSync(join(ROOT, page), "utf8").matchAll(/```tsx\n(.*?)```/gs);
  return [...blocks].map(([, code]) => code).find((code) => code.includes("threadwire/react"));
}
