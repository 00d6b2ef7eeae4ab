import type { Delivery, Sink } from "../../sessions/delivery/sink.ts";
import type { Allowance } from "./allowance.ts";

/** A sink that is also full while its principal has been sent more than its share, on all its connections together. */
export class PacedSink implements Sink {
  readonly #sink: Sink;
  readonly #allowance: Allowance;

  constructor(sink: Sink, allowance: Allowance) {
    this.#sink = sink;
    this.#allowance = allowance;
  }

  send(delivery: Delivery): void {
    this.#allowance.countSent(delivery.size);
    this.#sink.send(delivery);
  }

  get full(): boolean {
    return this.#sink.full || !this.#allowance.mayBeSent;
  }

  async drained(): Promise<void> {
    if (this.#sink.full) await this.#sink.drained();
    if (!this.#allowance.mayBeSent) await this.#allowance.turnToBeSent();
  }
}
