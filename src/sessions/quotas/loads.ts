import type { ThreadRecord } from "../state/record.ts";

/** A run that loads less never waits. */
const LIGHT_BYTES = 4 * 1024 * 1024;
/** A message's text is stored in its request, its transcript and a checkpoint, and loaded from the last alone. */
const COPIES = 3;

interface Load {
  bytes: number;
  begin(): void;
}

/**
 * A run holds its thread's whole state in memory, files included. So that one principal's large threads cannot take the
 * pod's heap between them, their runs go on together only while they load no more than one full thread would.
 */
export class Loads {
  readonly #limit: number;
  /** By principal, in the order of arrival. Those at the front that fit the limit are running. */
  readonly #lines = new Map<string, Load[]>();

  constructor(limit: number) {
    this.#limit = limit;
  }

  /**
   * Resolves when the run may load its state, with the function that ends its turn. One that is stopped while it waits
   * still loads it to settle, which is brief, so it moves to a line of such runs. `left` ends any wait.
   */
  async turnOf(record: ThreadRecord, stopped: AbortSignal, left: AbortSignal): Promise<() => void> {
    const bytes = loadOf(record);
    if (bytes < LIGHT_BYTES) return () => {};
    const running = await this.#join(`run ${record.owner}`, bytes, AbortSignal.any([stopped, left]));
    return running ?? (await this.#join(`stop ${record.owner}`, bytes, left)) ?? (() => {});
  }

  /** Does a command's work on a thread's whole state. Commands have a line of their own, as a run may last an hour. */
  async during<Result>(record: ThreadRecord | undefined, work: () => Promise<Result>): Promise<Result> {
    if (!record || loadOf(record) < LIGHT_BYTES) return work();
    const leave = await this.#join(`command ${record.owner}`, loadOf(record), new AbortController().signal);
    return work().finally(leave);
  }

  /** Resolves with nothing if the signal comes before the turn does. */
  #join(name: string, bytes: number, signal: AbortSignal): Promise<(() => void) | undefined> {
    return new Promise((resolve) => {
      if (signal.aborted) return resolve(undefined);
      const line = this.#lines.get(name) ?? [];
      const leave = () => {
        line.splice(line.indexOf(load), 1);
        if (line.length === 0) this.#lines.delete(name);
        this.#advance(line);
      };
      const giveUp = () => {
        resolve(undefined);
        leave();
      };
      const load = {
        bytes,
        begin() {
          signal.removeEventListener("abort", giveUp);
          resolve(leave);
        },
      };
      signal.addEventListener("abort", giveUp);
      line.push(load);
      this.#lines.set(name, line);
      this.#advance(line);
    });
  }

  #advance(line: Load[]): void {
    let bytes = 0;
    for (const [index, load] of line.entries()) {
      if ((bytes += load.bytes) > this.#limit && index > 0) return;
      load.begin();
    }
  }
}

function loadOf({ fileBytes = 0, bytes = 0 }: ThreadRecord): number {
  return Math.max(fileBytes, bytes / COPIES);
}
