import { mayHoldStandIn } from "../attachments/stand-in.ts";
import type { Frame } from "./codec.ts";

type Encoder = (frames: readonly Frame[]) => Buffer;

/** Frames on their way to clients. Subscribers that get the same delivery share its bytes. */
export class Delivery {
  readonly frames: readonly Frame[];
  /** In characters, which is near enough to bytes for pacing. */
  readonly size: number;
  /** True if the frame may have stand-ins for files, which must be replaced before it is sent. */
  readonly holdsFiles: boolean;
  #encoder: Encoder | undefined;
  #bytes: Buffer | undefined;
  #parsed: readonly unknown[] | undefined;

  constructor(frames: readonly Frame[]) {
    this.frames = frames;
    this.size = frames.reduce((sum, { text }) => sum + text.length, 0);
    this.holdsFiles = frames.some(({ type, text }) => type !== "text.delta" && mayHoldStandIn(text));
  }

  static of(frame: { type: string }): Delivery {
    return new Delivery([{ type: frame.type, text: JSON.stringify(frame) }]);
  }

  /** The frames as objects, for dialects. They are parsed on first use, once for all the delivery's subscribers. */
  get parsed(): readonly unknown[] {
    return (this.#parsed ??= this.frames.map(({ text }): unknown => JSON.parse(text)));
  }

  bytes(encoder: Encoder): Buffer {
    if (encoder !== this.#encoder) this.#bytes = encoder(this.frames);
    this.#encoder = encoder;
    return this.#bytes!;
  }
}

/** Where a subscription's frames go: a socket, an event stream, a dialect. */
export interface Sink {
  send(delivery: Delivery): void;
  /** While it is full nothing is sent, and nothing is kept for it. */
  readonly full: boolean;
  /** Resolves when it has room again, or has closed. */
  drained(): Promise<void>;
}
