import type { Duplex, Readable } from "node:stream";
import { errorOf, plainError } from "../errors.ts";
import type { RequestFrame, SharedFrame } from "../pipe.ts";
import { Bodies } from "./bodies.ts";
import { Pieces, Shares } from "./shares.ts";

/** After this much of whole frames in one read, other work gets a turn. */
const FLOOD_CHARS = 16 * 1024;

/** What one end of the pipe does with what the other end sends. */
export interface Listener<Frame> {
  /** What it returns, or throws, is the reply. */
  answer(request: RequestFrame): unknown;
  hear(frame: Exclude<Frame, SharedFrame>): void;
  /** The other end has sent something that is no frame, or that `hear` could not handle. */
  garbled(error: unknown): void;
  /** Hears the size of each frame of a visit, in either direction. */
  weigh?(visit: number, chars: number): void;
}

interface Pending {
  visit: number | undefined;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** Either end of the pipe. It pairs requests with their replies, and writes all frames of one turn of the event loop at once. */
export class Line<In extends object = object, Out extends object = object> {
  readonly bodies = new Bodies(this);
  readonly #socket: Duplex;
  readonly #listener: Listener<In>;
  readonly #pending = new Map<number, Pending>();
  readonly #shares = new Shares(
    (line) => this.#write(line),
    () => this.request("caughtUp", null),
  );
  readonly #pieces = new Pieces();
  #requests = 0;
  #unsent = "";
  #closed: Error | undefined;

  constructor(socket: Duplex, listener: Listener<In>) {
    this.#socket = socket;
    this.#listener = listener;
    this.listenTo(socket);
  }

  /** Whether a reply is still to come, or a body is still being read. */
  get inUse(): boolean {
    return this.#pending.size > 0 || this.bodies.inUse;
  }

  listenTo(stream: Readable): void {
    let begun = "";
    // The owner of the line learns from the process, or from "close", that the other end has gone.
    stream.on("error", () => {});
    stream.setEncoding("utf8").on("data", (text: string) => {
      try {
        let from = 0;
        for (let end; !this.#closed && (end = text.indexOf("\n", from)) !== -1; from = end + 1) {
          const frame = this.#pieces.add(begun + text.slice(from, end));
          begun = "";
          if (frame !== undefined) this.#take(JSON.parse(frame) as In | SharedFrame, frame.length);
        }
        begun += text.slice(from);
        // Node would read up to 2 MB in one turn of the event loop. From a graph that writes without pause, that is a stall.
        if (from < FLOOD_CHARS) return;
        stream.pause();
        setImmediate(() => stream.resume());
      } catch (error) {
        this.#listener.garbled(error);
      }
    });
  }

  send(frame: Out | SharedFrame, visit = visitOf(frame)): void {
    if (this.#closed) return;
    const text = JSON.stringify(frame);
    if (visit === undefined) return this.#write(text);
    this.#listener.weigh?.(visit, text.length);
    this.#shares.send(visit, { text, isAwaited: "id" in frame || "reply" in frame });
  }

  /** For a frame that must not wait for its visit's next share. The visit's earlier frames go with it. */
  sendAtOnce(frame: Out & { visit: number }): void {
    this.send(frame);
    this.#shares.hurry(frame.visit);
  }

  /** The other end has closed the visit, and would ignore those of its facts that are still held. */
  dropFacts(visit: number): void {
    this.#shares.drop(visit);
  }

  readonly flush = (): void => {
    if (this.#unsent !== "" && this.#socket.writable) this.#socket.write(this.#unsent);
    this.#unsent = "";
  };

  request(name: string, sent: unknown, visit?: number): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw this.#closed;
      const id = ++this.#requests;
      this.send({ id, name, sent, visit });
      this.#pending.set(id, { visit, resolve, reject });
    });
  }

  /** Every request that waits for its reply, and every later one, is rejected with this error. */
  close(error: Error): void {
    this.#closed ??= error;
    for (const pending of this.#pending.values()) pending.reject(error);
    this.#pending.clear();
    this.bodies.close();
  }

  #write(line: string): void {
    if (this.#unsent === "") setImmediate(this.flush);
    this.#unsent += `${line}\n`;
  }

  #take(frame: In | SharedFrame, chars: number): void {
    const visit = "reply" in frame ? this.#pending.get(frame.reply)?.visit : visitOf(frame);
    if (visit !== undefined) this.#listener.weigh?.(visit, chars);
    if ("reply" in frame) {
      const pending = this.#pending.get(frame.reply);
      this.#pending.delete(frame.reply);
      if ("error" in frame && frame.error) pending?.reject(errorOf(frame.error));
      else pending?.resolve((frame as { result?: unknown }).result);
    } else if ("id" in frame) void this.#reply(frame);
    else if ("cancel" in frame) this.bodies.cancel(frame.cancel);
    else this.#listener.hear(frame as Exclude<In, SharedFrame>);
  }

  async #reply(request: RequestFrame): Promise<void> {
    if (request.name === "caughtUp") return this.send({ reply: request.id });
    try {
      const reads = request.name === "read" && request.visit === undefined;
      const result: unknown = await (reads
        ? this.bodies.read((request.sent as { body: number }).body)
        : this.#listener.answer(request));
      this.send({ reply: request.id, result }, request.visit);
    } catch (error) {
      this.send({ reply: request.id, error: plainError(error) }, request.visit);
    }
  }
}

function visitOf(frame: object): number | undefined {
  return (frame as { visit?: number }).visit;
}
