import type { Writable } from "node:stream";
import { mayHoldStandIn } from "../sessions/attachments/stand-in.ts";
import type { Frame } from "../sessions/delivery/codec.ts";
import type { Delivery, Sink } from "../sessions/delivery/sink.ts";

/** A reader that is this far behind gets nothing more until it has caught up. */
const BUFFER_BYTES = 128 * 1024;

/** How frames become bytes. */
export interface Encoding {
  readonly whole: (frames: readonly Frame[]) => Buffer;
  /** One frame a little at a time, as `withFiles` gives its text. */
  inPieces(frame: Frame, withFiles: (text: string) => AsyncIterable<string>): AsyncIterable<Buffer | string>;
}

/**
 * A sink on a byte stream. Files are read from the store as the reader takes them, so that it costs the pod little to
 * send one to any number of readers. Whatever is sent meanwhile waits behind them.
 */
export class Outlet implements Sink {
  readonly #stream: Writable;
  readonly #encoding: Encoding;
  readonly #files: { withFiles(text: string): AsyncIterable<string> };
  #drained: Promise<void> | undefined;
  #sending: Promise<void> | undefined;
  #waiting = 0;
  #open = true;

  constructor(stream: Writable, encoding: Encoding, files: { withFiles(text: string): AsyncIterable<string> }) {
    this.#stream = stream;
    this.#encoding = encoding;
    this.#files = files;
  }

  send(delivery: Delivery): void {
    if (!this.#writable) return;
    if (!this.#sending && !delivery.holdsFiles) return void this.#stream.write(delivery.bytes(this.#encoding.whole));
    this.#waiting += delivery.size;
    const sending = (this.#sending ?? Promise.resolve())
      .then(() => this.#sendSlowly(delivery))
      // Part of a frame may be out, so the client must connect again. It then goes on from the last whole one.
      .catch(() => void this.#stream.destroy())
      .then(() => {
        this.#waiting -= delivery.size;
        if (this.#sending === sending) this.#sending = undefined;
      });
    this.#sending = sending;
  }

  /** How many bytes it holds for the reader. */
  get backlog(): number {
    return this.#stream.writableLength + this.#waiting;
  }

  get sendingFiles(): boolean {
    return this.#sending !== undefined;
  }

  get full(): boolean {
    return (this.sendingFiles || this.#stream.writableLength > BUFFER_BYTES) && !this.#stream.destroyed;
  }

  async drained(): Promise<void> {
    while (this.#sending) await this.#sending;
    if (this.full) await this.#streamDrained();
  }

  /** Calls `then` once all that was sent has been written, which is at once unless a file is on its way. */
  afterSending(then: () => void): void {
    if (this.#sending) void this.#sending.then(then);
    else then();
  }

  close(): void {
    this.#open = false;
  }

  get #writable(): boolean {
    return this.#open && !this.#stream.writableEnded && !this.#stream.destroyed;
  }

  async #sendSlowly(delivery: Delivery): Promise<void> {
    for (const frame of delivery.frames) {
      const pieces = mayHoldStandIn(frame.text)
        ? this.#encoding.inPieces(frame, (text) => this.#files.withFiles(text))
        : [this.#encoding.whole([frame])];
      for await (const piece of pieces) {
        if (!this.#writable) return;
        this.#stream.write(piece);
        if (this.#stream.writableLength > BUFFER_BYTES) await this.#streamDrained();
      }
    }
  }

  #streamDrained(): Promise<void> {
    return (this.#drained ??= new Promise((resolve) => {
      const done = () => {
        this.#stream.off("drain", done).off("close", done);
        this.#drained = undefined;
        resolve();
      };
      this.#stream.on("drain", done).on("close", done);
    }));
  }
}

/** The first byte of a WebSocket frame: a whole text, or its first, a middle or its last fragment (RFC 6455, 5.4). */
const [WHOLE, FIRST, MIDDLE, LAST] = [0x81, 0x01, 0x00, 0x80];

export const WEB_SOCKET: Encoding = {
  whole: (frames) => webSocketBytes(frames, WHOLE),
  async *inPieces({ text }, withFiles) {
    let kind = FIRST;
    for await (const piece of withFiles(text)) {
      yield webSocketBytes([{ text: piece }], kind);
      kind = MIDDLE;
    }
    yield webSocketBytes([{ text: "" }], LAST);
  },
};

/** A frame with no type is written as it is. */
export const EVENT_STREAM: Encoding = {
  whole: (frames) => Buffer.from(frames.map(eventText).join("")),
  inPieces: (frame, withFiles) => withFiles(eventText(frame)),
};

/**
 * Unmasked WebSocket text frames (RFC 6455, 5.2) in one buffer, so that a batch is encoded once for all its
 * subscribers and costs each of them one write.
 */
function webSocketBytes(frames: readonly Pick<Frame, "text">[], kind: number): Buffer {
  const lengths = frames.map(({ text }) => Buffer.byteLength(text));
  const headerOf = (length: number) => (length < 126 ? 2 : length < 65536 ? 4 : 10);
  const bytes = Buffer.allocUnsafe(lengths.reduce((sum, length) => sum + headerOf(length) + length, 0));
  let offset = 0;
  for (const [index, length] of lengths.entries()) {
    const header = headerOf(length);
    bytes[offset] = kind;
    bytes[offset + 1] = header === 2 ? length : header === 4 ? 126 : 127;
    if (header === 4) bytes.writeUInt16BE(length, offset + 2);
    if (header === 10) bytes.writeBigUInt64BE(BigInt(length), offset + 2);
    offset += header + bytes.write(frames[index]!.text, offset + header);
  }
  return bytes;
}

function eventText({ type, text, event }: Frame): string {
  if (type === "") return text;
  return `${event ? `id: ${event.id}@${event.occurredAt}\n` : ""}event: ${type}\ndata: ${text}\n\n`;
}
