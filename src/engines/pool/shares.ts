import { FRAME_COST, SHARE, SHARE_MS } from "../pipe.ts";

export interface Unsent {
  /** What is left of the frame. */
  text: string;
  /** It is a request or a reply, so somebody waits for it. */
  isAwaited: boolean;
}

/** A visit's frames that wait for its next share, from `next` on. */
interface Held {
  frames: Unsent[];
  next: number;
  /** The start of the next frame has been written. */
  isCut: boolean;
}

/** Keeps each visit to its share of the pipe, as `SHARE` describes, so that other visits never queue behind a flood. */
export class Shares {
  readonly #write: (line: string) => void;
  readonly #caughtUp: () => Promise<unknown>;
  readonly #spent = new Map<number, number>();
  readonly #held = new Map<number, Held>();
  #renewAt = 0;
  #releasing = false;

  /** `caughtUp` resolves when the other end has handled all that was written before the call. */
  constructor(write: (line: string) => void, caughtUp: () => Promise<unknown>) {
    this.#write = write;
    this.#caughtUp = caughtUp;
  }

  send(visit: number, frame: Unsent): void {
    const earlier = this.#held.get(visit);
    if (earlier) return void earlier.frames.push(frame);
    if (!this.#releasing && performance.now() > this.#renewAt) this.#renew();
    const held = { frames: [frame], next: 0, isCut: false };
    if (this.#spend(visit, held)) return;
    this.#held.set(visit, held);
    if (!this.#releasing) void this.#release();
  }

  /** Writes all that is held of the visit, whatever its share. */
  hurry(visit: number): void {
    const held = this.#held.get(visit);
    if (held) this.#spend(visit, held, Infinity);
    this.#held.delete(visit);
  }

  /** Drops the visit's held frames, apart from those that somebody waits for. */
  drop(visit: number): void {
    const held = this.#held.get(visit);
    if (!held) return;
    const frames = held.frames.slice(held.next);
    const isCut = held.isCut && frames[0]!.isAwaited;
    if (held.isCut && !isCut) this.#write(`${visit}!`);
    this.#held.set(visit, { frames: frames.filter(({ isAwaited }) => isAwaited), next: 0, isCut });
  }

  #renew(): void {
    this.#spent.clear();
    this.#renewAt = performance.now() + SHARE_MS;
  }

  async #release(): Promise<void> {
    this.#releasing = true;
    while (this.#held.size > 0) {
      // This fails only when the pipe has closed.
      await this.#caughtUp().catch(() => this.#held.clear());
      this.#renew();
      for (const [visit, held] of this.#held) if (this.#spend(visit, held)) this.#held.delete(visit);
    }
    this.#releasing = false;
  }

  /** Writes what the visit's share allows, and returns whether that was everything. */
  #spend(visit: number, held: Held, share = SHARE): boolean {
    const { frames } = held;
    let spent = this.#spent.get(visit) ?? 0;
    while (held.next < frames.length && spent < share) {
      const frame = frames[held.next]!;
      // Half of a surrogate pair cannot be written as UTF-8.
      const piece = frame.text.slice(0, (frame.text.codePointAt(SHARE - 1) ?? 0) > 0xffff ? SHARE + 1 : SHARE);
      frame.text = frame.text.slice(piece.length);
      const isLast = frame.text === "";
      this.#write(isLast && !held.isCut ? piece : `${visit}${isLast ? "." : "+"}${piece}`);
      held.isCut = !isLast;
      if (isLast) held.next++;
      spent += piece.length + FRAME_COST;
    }
    this.#spent.set(visit, spent);
    return held.next === frames.length;
  }
}

/** Joins the frames that the other end has cut. */
export class Pieces {
  readonly #begun = new Map<string, string>();

  /** Gives the frame that this line is or ends, and nothing if more of it is to come or it has been dropped. */
  add(line: string): string | undefined {
    const [start, visit, mark] = /^(\d+)([+.!])/.exec(line) ?? [];
    if (!start) return line;
    const frame = (this.#begun.get(visit!) ?? "") + line.slice(start.length);
    if (mark === "+") return void this.#begun.set(visit!, frame);
    this.#begun.delete(visit!);
    return mark === "." ? frame : undefined;
  }
}
