import { EventEmitter, once } from "node:events";
import { onTestFinished } from "vitest";
import { WebSocket } from "ws";
import { reduce } from "../../src/protocol/index.ts";

const ENDINGS = ["run.completed", "run.failed", "run.cancelled"];
const PATIENCE_MS = 45_000;

/** A bare client on a real socket. It keeps every frame, so a test can wait for one that has already come. */
export async function connect(url, options) {
  const socket = new WebSocket(`${url.replace("http", "ws")}/v1/socket`, options);
  const client = new Client(socket);
  onTestFinished(() => client.dispose());
  await once(socket, "open");
  return client;
}

class Client {
  frames = [];
  #arrivals = new EventEmitter().setMaxListeners(0);
  #nextId = 1;
  #disposed = false;

  constructor(socket) {
    this.socket = socket;
    this.closed = new Promise((resolve) => socket.on("close", resolve));
    socket.on("error", () => {});
    socket.on("message", (data) => {
      const frame = JSON.parse(data);
      this.frames.push(frame);
      this.#arrivals.emit("frame", frame);
    });
  }

  /** What still waits for a frame never settles. Its timeout would otherwise fail a later test of the same worker. */
  dispose() {
    this.#disposed = true;
    this.socket.terminate();
  }

  /** The first frame, past or future, that matches. */
  frame(matches) {
    const found = this.frames.find(matches);
    if (found) return Promise.resolve(found);
    const timeout = new Error("No such frame came.");
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        if (this.#disposed) return;
        timeout.message += ` The last were:\n${this.frames
          .slice(-8)
          .map((frame) => JSON.stringify(frame).slice(0, 400))
          .join("\n")}`;
        reject(timeout);
      }, PATIENCE_MS).unref();
      const look = (frame) => {
        if (!matches(frame)) return;
        clearTimeout(timer);
        this.#arrivals.off("frame", look);
        resolve(frame);
      };
      this.#arrivals.on("frame", look);
    });
  }

  reply(command) {
    const id = this.#nextId++;
    this.socket.send(JSON.stringify({ id, ...command }));
    return this.frame((frame) => frame.type === "reply" && frame.id === id);
  }

  /** The result of a command that must succeed. */
  async send(command) {
    const reply = await this.reply(command);
    if (!reply.ok) throw new Error(`${command.type} was refused: ${JSON.stringify(reply.error)}`);
    return reply.result;
  }

  /** The error of a command that must fail. */
  async refused(command) {
    const reply = await this.reply(command);
    if (reply.ok) throw new Error(`${command.type} was accepted: ${JSON.stringify(reply.result)}`);
    return reply.error;
  }

  /** Creates a thread and follows it from its first event. */
  async create(graph, fields) {
    const { thread_id } = await this.send({ type: "create", graph, ...fields });
    return this.follow(thread_id, { after_seq: 0 });
  }

  async follow(thread_id, cursor) {
    const { seq } = await this.send({ type: "subscribe", thread_id, ...cursor });
    if (seq !== cursor?.after_seq)
      await this.frame((frame) => frame.thread_id === thread_id && !frame.log && (frame.seq ?? frame.view?.seq) >= seq);
    return new Thread(this, thread_id);
  }
}

/** What one client has seen of one thread. */
class Thread {
  constructor(client, id) {
    this.client = client;
    this.id = id;
  }

  get events() {
    return this.#frames.filter((frame) => frame.seq);
  }

  get view() {
    return this.#frames.reduce((view, frame) => frame.view ?? (frame.seq ? reduce(view, frame) : view), null);
  }

  /** The view's messages, a line each. */
  get lines() {
    return this.view.messages.map(lineOf);
  }

  get #frames() {
    return this.client.frames.filter((frame) => frame.thread_id === this.id && !frame.log);
  }

  send(type, fields) {
    return this.client.send({ type, thread_id: this.id, ...fields });
  }

  refused(type, fields) {
    return this.client.refused({ type, thread_id: this.id, ...fields });
  }

  /** Enqueues a message and returns its run's id. */
  async say(text, fields) {
    return (await this.send("enqueue", { text, ...fields })).run_id;
  }

  /** Enqueues a message and returns its run's last event. */
  async turn(text, fields) {
    return this.ended(await this.say(text, fields));
  }

  event(type, runId, matches = () => true) {
    const ours = (frame) => frame.thread_id === this.id && !frame.log && (!runId || frame.run_id === runId);
    return this.client.frame((frame) => frame.type === type && ours(frame) && matches(frame.payload, frame));
  }

  ended(runId) {
    return this.client.frame((frame) => frame.run_id === runId && !frame.log && ENDINGS.includes(frame.type));
  }

  /** Resolves with the view once it satisfies the condition. */
  async until(holds) {
    let last;
    await this.client.frame((frame) => frame === this.client.frames.at(-1) && (last = this.view) && holds(last));
    return last;
  }

  /** The approvals that are pending once the run has paused for the nth time. */
  async paused(runId, nth = 1) {
    await this.until(
      () => this.events.filter((event) => event.type === "run.paused" && event.run_id === runId).length >= nth,
    );
    return this.view.messages.filter((message) => message.kind === "approval" && message.status === "pending");
  }
}

export function lineOf(message) {
  if (message.kind === "user") return `user: ${message.text}`;
  if (message.kind === "text")
    return `${message.channel}${message.status === "complete" ? "" : ` (${message.status})`}: ${message.text}`;
  return [message.kind, message.name, message.status].filter(Boolean).join(" ");
}
