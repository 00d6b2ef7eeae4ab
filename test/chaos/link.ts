import { setTimeout as sleep } from "node:timers/promises";
import { WebSocket } from "ws";
import { apply } from "./reducer.ts";

const RETRY_MS = 200;
/** Shorter than the longest freezes, so that a frozen pod wakes to commands which another has since carried out. */
const PATIENCE_MS = 4000;

/** A socket that comes back, and does what the protocol asks of a client and no more. */
export class Link {
  #url;
  #socket;
  #closed = false;
  #nextId = 1;
  #heardAt = 0;
  #pending = new Map();
  #tabs = new Map();
  #watchdog = setInterval(() => {
    if (this.#pending.size > 0 && performance.now() - this.#heardAt > PATIENCE_MS) this.#socket.terminate();
  }, RETRY_MS);

  constructor(url) {
    this.#url = `${url.replace("http", "ws")}/v1/socket`;
    this.#connect();
  }

  /** Sends the command until its outcome is known. */
  async send(command) {
    for (;;) {
      const reply = await this.#sendOnce(command);
      if (isFinal(reply)) return reply;
      await sleep(RETRY_MS);
      if (this.#closed) throw new Error("The link is closed.");
    }
  }

  /** Follows a thread, and keeps every frame of it. */
  open(thread_id) {
    const tab = { thread_id, frames: [], view: null, generation: 0 };
    this.#tabs.set(thread_id, tab);
    void this.#subscribe(tab);
    return tab;
  }

  reload(tab) {
    void this.#sendOnce({ type: "unsubscribe", thread_id: tab.thread_id });
    void this.#subscribe(tab, {});
  }

  /** It comes back by itself. */
  cut() {
    this.#socket.terminate();
  }

  close() {
    this.#closed = true;
    clearInterval(this.#watchdog);
    this.#socket.terminate();
  }

  async #subscribe(tab, from) {
    const generation = ++tab.generation;
    while (generation === tab.generation && this.#socket.readyState === WebSocket.OPEN) {
      const cursor = from ?? { after_seq: tab.view?.seq ?? 0, after_at: tab.view?.occurred_at };
      if (isFinal(await this.#sendOnce({ type: "subscribe", thread_id: tab.thread_id, ...cursor }))) return;
      await sleep(RETRY_MS);
    }
  }

  /** Resolves with nothing if the socket closes first. */
  #sendOnce(command) {
    if (this.#socket.readyState !== WebSocket.OPEN) return Promise.resolve();
    if (this.#pending.size === 0) this.#heardAt = performance.now();
    const id = this.#nextId++;
    this.#socket.send(JSON.stringify({ id, ...command }));
    return new Promise((resolve) => this.#pending.set(id, resolve));
  }

  #connect() {
    if (this.#closed) return;
    this.#socket = new WebSocket(this.#url, { handshakeTimeout: PATIENCE_MS })
      .on("error", () => {})
      .on("open", () => {
        void this.#sendOnce({ type: "hello" });
        for (const tab of this.#tabs.values()) void this.#subscribe(tab);
      })
      .on("message", (data) => this.#receive(JSON.parse(data)))
      .on("close", () => {
        for (const resolve of this.#pending.values()) resolve();
        this.#pending.clear();
        setTimeout(() => this.#connect(), RETRY_MS);
      });
  }

  #receive(frame) {
    this.#heardAt = performance.now();
    if (frame.type === "reply") {
      this.#pending.get(frame.id)(frame);
      this.#pending.delete(frame.id);
    } else {
      const tab = this.#tabs.get(frame.thread_id);
      tab.frames.push(frame);
      tab.view = frame.view ? structuredClone(frame.view) : frame.seq ? apply(tab.view, frame) : tab.view;
    }
  }
}

function isFinal(reply) {
  return reply !== undefined && !["unavailable", "rate_limited"].includes(reply.error?.code);
}
