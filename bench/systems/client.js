import { once } from "node:events";
import { SignJWT } from "jose";
import { WebSocket } from "ws";

export const JWT_SECRET = "the benchmark's own secret, for pods on loopback";

const PATIENCE_MS = 120_000;
const ENDINGS = new Set(["run.completed", "run.failed", "run.cancelled", "run.paused"]);

export async function authHeaders(sub) {
  const jwt = new SignJWT({ sub }).setProtectedHeader({ alg: "HS256" }).setExpirationTime("1h");
  return { authorization: `Bearer ${await jwt.sign(Buffer.from(JWT_SECRET))}` };
}

export async function openSocket(url, sub) {
  const headers = await authHeaders(sub);
  const socket = new WebSocket(`${url.replace("http", "ws")}/v1/socket`, { headers });
  await once(socket, "open");
  return socket.on("error", () => {});
}

/** A Threadwire client that, unlike the tests', keeps no frames. */
export class Client {
  onText = () => {};
  /** Of the last event that came. */
  seq = 0;
  #socket;
  #waiting = new Set();
  #nextId = 1;

  static async connect(url, principal = "bench") {
    return new Client(await openSocket(url, principal));
  }

  constructor(socket) {
    this.#socket = socket;
    socket.on("message", (data) => {
      const frame = JSON.parse(data);
      this.seq = frame.seq ?? this.seq;
      if (frame.type === "text.delta") return this.onText(frame.payload.text, frame.thread_id);
      for (const waiter of this.#waiting) if (waiter.matches(frame)) waiter.settle(frame);
    });
    socket.on("close", (code) => {
      for (const waiter of this.#waiting) waiter.settle(new Error(`The socket closed with ${code}.`));
    });
  }

  /** The next frame that matches. Deltas are not offered. */
  async next(matches) {
    const waiter = { matches };
    const timer = setTimeout(() => waiter.settle(new Error(`No frame came for ${matches}`)), PATIENCE_MS);
    const frame = await new Promise((settle) => this.#waiting.add(Object.assign(waiter, { settle })));
    clearTimeout(timer);
    this.#waiting.delete(waiter);
    if (frame instanceof Error) throw frame;
    return frame;
  }

  async send(type, fields) {
    const id = this.#nextId++;
    this.#socket.send(JSON.stringify({ id, type, ...fields }));
    const reply = await this.next((frame) => frame.type === "reply" && frame.id === id);
    if (!reply.ok) throw new Error(`${type} was refused: ${reply.error.message}`);
    return reply.result;
  }

  /** Creates a thread and follows it. */
  async thread(graph = "chat") {
    const { thread_id } = await this.send("create", { graph });
    await this.send("subscribe", { thread_id, after_seq: 1 });
    return thread_id;
  }

  /** Does `work`, and waits until the thread's run has ended or paused, which it must do by the event `expected`. */
  async until(expected, thread_id, work) {
    const ended = this.next((frame) => frame.thread_id === thread_id && ENDINGS.has(frame.type));
    const [{ type, payload }] = await Promise.all([ended, work()]);
    if (type !== expected) throw new Error(`${type} came in place of ${expected}: ${JSON.stringify(payload)}`);
  }

  turn(thread_id, script, expected = "run.completed") {
    return this.until(expected, thread_id, () => this.send("enqueue", { thread_id, text: JSON.stringify(script) }));
  }

  async snapshot(thread_id) {
    const snapshot = this.next((frame) => frame.type === "snapshot" && frame.thread_id === thread_id);
    const [{ view }] = await Promise.all([snapshot, this.send("subscribe", { thread_id })]);
    return view;
  }

  close() {
    this.#socket.terminate();
  }
}
