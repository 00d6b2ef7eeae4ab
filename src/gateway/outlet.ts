import type { Writable } from "node:stream";
import type { Frame } from "../sessions/delivery/codec.ts";
import type { Delivery, Sink } from "../sessions/delivery/sink.ts";

/** A reader that is this far behind gets nothing more until it has caught up. */
const BUFFER_BYTES = 128 * 1024;

/** A sink on a byte stream. */
export class Outlet implements Sink {
  readonly #stream: Writable;
  readonly #encode: (frames: readonly Frame[]) => Buffer;
  #drained: Promise<void> | undefined;
  #open = true;

  constructor(stream: Writable, encode: (frames: readonly Frame[]) => Buffer) {
    this.#stream = stream;
    this.#encode = encode;
  }

  send(delivery: Delivery): void {
    if (this.#open && !this.#stream.writableEnded && !this.#stream.destroyed)
      this.#stream.write(delivery.bytes(this.#encode));
  }

  get full(): boolean {
    return this.#stream.writableLength > BUFFER_BYTES && !this.#stream.destroyed;
  }

  drained(): Promise<void> {
    return (this.#drained ??= new Promise((resolve) => {
      const done = () => {
        this.#stream.off("drain", done).off("close", done);
        this.#drained = undefined;
        resolve();
      };
      this.#stream.on("drain", done).on("close", done);
    }));
  }

  close(): void {
    this.#open = false;
  }
}

/**
 * Unmasked WebSocket text frames (RFC 6455, 5.2) in one buffer, so that a batch is encoded once for all its
 * subscribers and costs each of them one write.
 */
export function webSocketBytes(frames: readonly Frame[]): Buffer {
  const lengths = frames.map(({ text }) => Buffer.byteLength(text));
  const headerOf = (length: number) => (length < 126 ? 2 : length < 65536 ? 4 : 10);
  const bytes = Buffer.allocUnsafe(lengths.reduce((sum, length) => sum + headerOf(length) + length, 0));
  let offset = 0;
  for (const [index, length] of lengths.entries()) {
    const header = headerOf(length);
    bytes[offset] = 0x81;
    bytes[offset + 1] = header === 2 ? length : header === 4 ? 126 : 127;
    if (header === 4) bytes.writeUInt16BE(length, offset + 2);
    if (header === 10) bytes.writeBigUInt64BE(BigInt(length), offset + 2);
    offset += header + bytes.write(frames[index]!.text, offset + header);
  }
  return bytes;
}

export function eventStreamBytes(frames: readonly Frame[]): Buffer {
  const blocks = frames.map(
    ({ type, text, event }) =>
      `${event ? `id: ${event.id}@${event.occurredAt}\n` : ""}event: ${type}\ndata: ${text}\n\n`,
  );
  return Buffer.from(blocks.join(""));
}
