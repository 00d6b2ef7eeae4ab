// One user of the benchmark's own pod with much content, in a process apart from the client that is timed.
import { randomBytes } from "node:crypto";
import { constants, setPriority } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { SignJWT } from "jose";
import { times } from "../rounds.js";
import { Client, JWT_SECRET } from "../systems/client.js";
import { answer } from "./agent.js";

const LIFETIME_MS = 900_000;
const PHOTO_BYTES = 3 * 2 ** 20;
const PRINCIPAL = "heavy";

const url = `http://127.0.0.1:${process.env.POD_PORT}`;
const jwt = new SignJWT({ sub: PRINCIPAL }).setProtectedHeader({ alg: "HS256" }).setExpirationTime("1h");
const authorization = `Bearer ${await jwt.sign(Buffer.from(JWT_SECRET))}`;
const client = await Client.connect(url, PRINCIPAL);
let thread_id;
let photos = 0;
let deadline;

const photo = () => randomBytes(PHOTO_BYTES).toString("base64");
const send = (type, fields) => client.send(type, { thread_id, ...fields });
const late = () => performance.now() > deadline;

async function post(path, body) {
  const headers = { authorization, "content-type": "application/json" };
  const response = await fetch(url + path, { method: "POST", headers, body: JSON.stringify(body) });
  const text = await response.text();
  if (response.status === 429) return sleep(500).then(() => post(path, body));
  if (!response.ok) throw new Error(text);
  return text;
}

async function newThread() {
  if (thread_id) await send("delete");
  ({ thread_id } = await client.send("create", { graph: "heavy" }));
}

/** Asks for a run and waits for its end. It polls, as a subscription falls behind at `sent_bytes_per_second`. */
async function run(type, fields) {
  const { run_id } = await send(type, fields);
  const busy = async () => (await client.send("list", {})).threads[0].status !== "idle";
  while (await busy()) await (late() ? send("cancel", { run_id }).then(() => sleep(50)) : sleep(50));
  const { status } = await send("cancel", { run_id });
  if (status === "failed") throw new Error((await lastEvent()).payload.message);
  if (status === "cancelled") throw new Error("stopped");
}

async function lastEvent() {
  const tab = await Client.connect(url, PRINCIPAL);
  const { seq } = await tab.send("subscribe", { thread_id, after_seq: Number.MAX_SAFE_INTEGER });
  await tab.send("unsubscribe", { thread_id });
  const [event] = await Promise.all([
    tab.next((frame) => frame.seq === seq),
    tab.send("subscribe", { thread_id, after_seq: seq - 1 }),
  ]);
  tab.close();
  return event;
}

/** A run in a new thread, with a tab that follows it. */
async function scripted(script) {
  await newThread();
  await send("subscribe", { after_seq: 1 });
  await run("enqueue", { text: JSON.stringify(script) });
}

const DEEDS = {
  async photos(count) {
    if (!thread_id) await newThread();
    for (; photos < count; photos++) {
      const content = [{ type: "image", mimeType: "image/png", data: photo() }];
      await run("enqueue", { input: { messages: [{ role: "user", content }] } });
    }
  },

  async clicks(count) {
    const last = async () => (await send("history", { limit: 1 })).messages[0];
    await run("fork", { message_id: (await last()).id });
    const { ids } = (await last()).alternatives;
    await times(count, (click) => send("switch", { message_id: ids[click % 2] }), 1);
  },

  async tabs(count) {
    const tabs = [];
    const open = async () => {
      const tab = await Client.connect(url, PRINCIPAL);
      tabs.push(tab);
      await tab.snapshot(thread_id);
    };
    const served = Promise.allSettled(Array.from({ length: count }, open));
    const outcomes = await Promise.race([served, sleep(Math.min(deadline - performance.now(), LIFETIME_MS))]);
    for (const tab of tabs) tab.close();
    // Until the pod has seen them close, they count against `connections`.
    await sleep(500);
    if (!outcomes) throw new Error("stopped");
    for (const { reason } of outcomes) if (reason) throw reason;
  },

  words: () => run("enqueue", { text: "three short words" }),

  /** As `useChat` does unless it is told otherwise, it posts its whole history each time. */
  async useChat(count) {
    await newThread();
    const messages = [];
    while (messages.length < count) {
      const parts = [{ type: "file", mediaType: "image/png", url: `data:image/png;base64,${photo()}` }];
      messages.push({ id: `m${messages.length}`, role: "user", parts });
      await post("/ai-sdk/heavy", { id: thread_id, trigger: "submit-message", messages });
    }
  },

  async history(count) {
    await newThread();
    const messages = Array.from({ length: 100 }, (_, index) => ({ role: "user", content: `message ${index}` }));
    for (let sent = 0; sent < count && !late(); sent += messages.length)
      await run("enqueue", { input: { messages } }).catch(unlessStopped);
    await post(`/langgraph/threads/${thread_id}/history`, { limit: 1000 });
    if (late()) throw new Error("stopped");
  },

  steps: (steps) => scripted({ steps }),
  writes: (writes) => scripted({ writes }),
  answer: (megabytes) => scripted({ answerBytes: megabytes * 1e6 }),
};

function unlessStopped(error) {
  if (error.message !== "stopped") throw error;
}

// A real one has a core of their own. This one gets what the pod, Redis and the timed client leave.
setPriority(constants.priority.PRIORITY_LOW);
setTimeout(() => process.exit(1), LIFETIME_MS);
// Any failure but a limit's refusal, or the end of its time, ends this process and so the row.
answer("do", async (deed, size, ms) => {
  deadline = performance.now() + (ms ?? Infinity);
  const ended = await DEEDS[deed](size).then(
    () => "done",
    (error) => {
      const [, limit] = /(\w+_bytes) is \d/.exec(error.message) ?? [];
      if (limit) return `refused: \`${limit}\``;
      unlessStopped(error);
      return `stopped after ${ms / 1000} s`;
    },
  );
  return { ended, thread_id };
});
