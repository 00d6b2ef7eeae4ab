import { setTimeout as sleep } from "node:timers/promises";
import type { DocumentWriter, Failure, MeterPort, ModelCall } from "../../graphs/port.ts";
import type { Usage } from "../../protocol/usage.ts";
import { StoreUnavailable } from "../../store/store.ts";
import type { Background } from "../background.ts";
import type { Budget } from "../hooks.ts";
import type { Pod } from "../pod.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type RunUsage } from "../state/record.ts";
import { overBudget } from "./budgets.ts";
import type { Charge, Ledger } from "./ledger.ts";
import { withCall } from "./sums.ts";

const RETRY_MS = 250;

export interface MeterHost {
  pod: Pod;
  ledger: Ledger;
  background: Background;
}

/** What a meter needs of its run's lease. */
interface Lease {
  token: string;
  /** Repeats a step while the store is out of reach, for as long as the lease holds. */
  persist<Result>(step: () => Promise<Result>): Promise<Result>;
}

interface Kept extends RunUsage {
  /** The calls that the ledger may not have. If the pod dies, the next attempt sends them again. */
  unconfirmed?: Charge;
}

/**
 * Adds up a run's model calls, and charges each to the ledger as it ends. The sum is a document of the run, so it
 * goes on through pauses and from pod to pod. Charging needs no lease, or deleting a thread would cancel its bill.
 */
export class Meter implements MeterPort {
  /** What the run has used in all of its attempts. */
  total: Usage | undefined;
  readonly #host: MeterHost;
  readonly #writer: DocumentWriter;
  readonly #lease: Lease;
  readonly #run: { thread: string; graph: string; principal: string; document: string };
  #budget: Budget | undefined;
  #unconfirmed: Charge;
  #charging: Promise<void> | undefined;
  #closed = false;

  constructor(host: MeterHost, { thread, record, now }: Draft, writer: DocumentWriter, lease: Lease) {
    const { id, by = record.owner } = record.active!;
    this.#host = host;
    this.#writer = writer;
    this.#lease = lease;
    this.#run = { thread, graph: record.graph, principal: by, document: documentNames.usage(id) };
    this.#unconfirmed = { attempt: lease.token, began: now, calls: [], count: 0 };
  }

  /** Says who pays, and takes over from the run's earlier attempts, if it has had any. */
  async open(principal: string, budget: Budget | undefined, first: boolean): Promise<void> {
    this.#run.principal = principal;
    this.#budget = budget;
    const [text] = first ? [] : await this.#writer.documents([this.#run.document]);
    const { total, unconfirmed } = JSON.parse(text ?? "{}") as Kept;
    this.total = total;
    if (unconfirmed) await this.#lease.persist(() => this.#host.ledger.charge(principal, unconfirmed));
  }

  get budgeted(): boolean {
    return this.#budget !== undefined;
  }

  used(call: ModelCall): void {
    const { thread, graph, document } = this.#run;
    const { calls, count } = this.#unconfirmed;
    this.total = withCall(this.total, call);
    this.#unconfirmed = { ...this.#unconfirmed, calls: [...calls, call], count: count + 1 };
    if (!this.#closed)
      this.#writer.put(document, JSON.stringify({ total: this.total, unconfirmed: this.#unconfirmed } satisfies Kept));
    const { tokens } = this.#host.pod.metrics;
    tokens.inc({ graph, model: call.model, kind: "input" }, call.input_tokens);
    tokens.inc({ graph, model: call.model, kind: "output" }, call.output_tokens);
    if (!this.#charging) this.#host.background.add("charge a model call", thread, (this.#charging = this.#charge()));
  }

  mayCall(): Promise<Failure | undefined> | undefined {
    return this.#budget && this.#check(this.#budget);
  }

  /** Resolves when the ledger has every call, so that whoever sees the run end or pause finds them there. */
  async close(): Promise<void> {
    this.#closed = true;
    await this.#charging;
  }

  /** For a commit that leaves the run to a later attempt. It follows `close`. */
  handOn(draft: Draft): void {
    if (this.total) draft.write(this.#run.document, { total: this.total } satisfies Kept);
  }

  /** The attempt's last commit has been made, so no pod will send its calls again. */
  concluded(): void {
    if (this.#unconfirmed.count > 0) this.#host.ledger.concluded(this.#lease.token);
  }

  async #check(budget: Budget): Promise<Failure | undefined> {
    try {
      await this.#charging;
      const refusal = await this.#lease.persist(() => overBudget(this.#host.ledger, this.#run.principal, budget));
      return refusal && { status: "failed", code: "budget", message: refusal.message };
    } catch (cause) {
      return { status: "failed", code: "budget", message: "Your budget could not be checked.", cause };
    }
  }

  async #charge(): Promise<void> {
    const { ledger, background } = this.#host;
    try {
      while (this.#unconfirmed.calls.length > 0) {
        const sent = this.#unconfirmed;
        try {
          await ledger.charge(this.#run.principal, sent);
          this.#unconfirmed = { ...this.#unconfirmed, calls: this.#unconfirmed.calls.slice(sent.calls.length) };
        } catch (error) {
          if (!(error instanceof StoreUnavailable) || background.closing.aborted) throw error;
          await sleep(RETRY_MS);
        }
      }
    } finally {
      this.#charging = undefined;
    }
  }
}
