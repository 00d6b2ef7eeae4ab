import type { RunFact } from "../../engines/engine.ts";
import type { Heads } from "../checkpoints/heads.ts";
import type { RunPort } from "../port.ts";

/** Writes LangGraph's own chunks to the log in their order, each after the checkpoint that it names. */
export class Chunks {
  readonly #port: RunPort;
  readonly #heads: Heads;
  /** How many chunks wait for a checkpoint to be written. */
  #waiting = 0;

  constructor(port: RunPort, heads: Heads) {
    this.#port = port;
    this.#heads = heads;
  }

  add({ t: _, ...payload }: Extract<RunFact, { t: "stream" }>, signal: AbortSignal): void {
    const emit = () => this.#port.emit({ type: "graph.chunk", payload });
    // A reader asks for a checkpoint as soon as it sees its id, so the checkpoint's write goes first. A chunk that need
    // not wait for that goes at once, or the next node's tokens would overtake it.
    const { checkpoint_id } = payload;
    const written = checkpoint_id === undefined || checkpoint_id === this.#heads.journal.heads.get("");
    if (written && this.#waiting === 0) return signal.aborted ? undefined : emit();
    this.#waiting++;
    void this.#heads.caughtUp().then((open) => {
      this.#waiting--;
      if (open) emit();
    });
  }
}
