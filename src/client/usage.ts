import type { Params, Result } from "../protocol/commands.ts";
import type { ProtocolError } from "../protocol/errors.ts";
import type { ListListener, Multiplexer } from "./connection/multiplexer.ts";
import { oneAtATime, Store } from "./store.ts";

export interface UsageState extends Result<"usage"> {
  status: "loading" | "ready" | "failed";
  error?: ProtocolError;
}

/**
 * A principal's usage and budget. While it has a subscriber, it is read again on each connection, and whenever a run
 * pauses or ends in one of that principal's own threads.
 */
export class UsageReport extends Store<UsageState> {
  readonly #multiplexer: Multiplexer;
  readonly #params: Params<"usage">;

  constructor(multiplexer: Multiplexer, params: Params<"usage">) {
    super({ status: "loading", days: [] });
    this.#multiplexer = multiplexer;
    this.#params = params;
  }

  /** Resolves once a reading that began after this call is in the state. */
  readonly refresh = oneAtATime(() =>
    this.#multiplexer.request("usage", this.#params).then(
      ({ days, budget }) => this.set({ status: "ready", days, budget, error: undefined }),
      (error: ProtocolError) => this.set({ status: "failed", error }),
    ),
  );

  protected override watchChanged(): void {
    this.#multiplexer.followList({ owner: this.#params.principal }, this.#changed, this.watched);
  }

  readonly #changed: ListListener = (change) => {
    if (change.type !== "listed" || change.thread.status !== "running") void this.refresh();
  };
}
