import { nanoid } from "nanoid";
import type { ChangeType, Command } from "../protocol/commands.ts";
import type { Fields } from "../protocol/view.ts";
import { currentTrace } from "../telemetry/tracing.ts";
import type { Access, Principal } from "./access/access.ts";
import { permitMetadata } from "./access/metadata.ts";
import { handle } from "./commands/handlers.ts";
import { once } from "./commands/idempotency.ts";
import { digest } from "./digest.ts";
import type { Budget, Hooks } from "./hooks.ts";
import type { Pod } from "./pod.ts";
import { admitStartedRun } from "./quotas/started-runs.ts";
import type { ScheduleParams } from "./schedules/dialect-fields.ts";
import { noSuchThread, type Draft, type Threads } from "./state/draft.ts";
import { budgetOf, budgetToKeep, overBudget } from "./usage/budgets.ts";
import type { Ledger } from "./usage/ledger.ts";

/** The commands after which a run goes on at its sender's expense. */
const SPENDING = new Set<ChangeType>(["enqueue", "edit", "fork", "resume"]);

/** The commands with which one run can set another going. */
const STARTING = new Set<ChangeType>(["enqueue", "fork", "resume", "schedule"]);

/** Checks access on a draft. It resolves with the metadata to store, for a command that has some. */
type Permitted = (draft: Draft) => Promise<Fields | undefined>;

/** Turns a principal's command into a handler of drafts that makes every check which the command needs. */
export class Changes {
  readonly #pod: Pod;
  readonly #threads: Threads;
  readonly #access: Access;
  readonly #hooks: Hooks;
  readonly #ledger: Ledger;

  constructor(pod: Pod, threads: Threads, access: Access, hooks: Hooks, ledger: Ledger) {
    this.#pod = pod;
    this.#threads = threads;
    this.#access = access;
    this.#hooks = hooks;
    this.#ledger = ledger;
  }

  /** Every refusal comes after the look at the command's key, so that a command which is sent again gets its first result. */
  async prepare(principal: Principal, command: Command<ChangeType>) {
    const thread = command.thread_id ?? newThreadId(principal, command.key);
    const permitted = await this.permission(principal, command, thread);
    const trace = currentTrace();
    const apply = (draft: Draft) =>
      once(draft, principal, command, async () => {
        const metadata = await permitted(draft);
        const asker = await this.#withBudget(draft, principal, command);
        const ofSchedule = command.type === "schedule" && { budget: await this.#budgetToKeep(draft, principal) };
        const ofRun = "config" in command && command.config?.metadata && { config: { ...command.config, metadata } };
        const ofThread = (command.type === "create" || command.type === "update") && { metadata };
        const result = await handle(
          draft,
          { ...command, ...ofRun, ...ofThread, ...ofSchedule } as typeof command,
          asker,
          trace,
        );
        if (ofThread) await permitMetadata(this.#hooks, draft, principal.claims);
        const { run } = principal;
        if (run && STARTING.has(command.type) && !("dry" in command))
          await draft.consult.once("The count of started runs", () => admitStartedRun(this.#pod, run));
        return result;
      });
    return { thread, apply };
  }

  /**
   * Returns the check of access to make on the draft. The application's hooks are asked now, outside the thread's
   * mutex, so that a stranger cannot hold up the thread's commands with a hook that is slow for them.
   */
  async permission(principal: Principal, command: Command<ChangeType>, thread: string): Promise<Permitted> {
    const access = this.#access;
    access.permitGraph(principal, "graph" in command ? command.graph : undefined);
    if (command.type === "create") {
      const metadata = await access.permitCreate(principal, thread, command.metadata);
      return () => Promise.resolve(metadata);
    }
    const { new_thread, thread_id, config } = command as ScheduleParams;
    if (new_thread && thread_id === undefined) {
      access.permitGraph(principal, new_thread.graph);
      return () => Promise.resolve(config?.metadata);
    }
    // A schedule's own metadata is neither the thread's nor a run's.
    const asked = command.type === "schedule" ? { ...command, metadata: undefined } : command;
    if (!access.hooked) return (draft) => access.permit(principal, asked, draft.record);
    const { live } = await this.#threads.read(thread);
    const decision = live && access.permit(principal, asked, live);
    await decision?.catch(() => {});
    return (draft) =>
      decision && draft.record.createdAt === live.createdAt ? decision : Promise.reject(noSuchThread(thread));
  }

  async #budgetToKeep(draft: Draft, principal: Principal): Promise<Budget | null | undefined> {
    return this.#hooks.budget && draft.consult.once("The option budget", () => budgetToKeep(this.#hooks, principal));
  }

  /** The principal with its budget, which goes with the run. Rejects with `limit` if that is used up. */
  async #withBudget(draft: Draft, principal: Principal, { type }: Command<ChangeType>): Promise<Principal> {
    if (!this.#hooks.budget || !SPENDING.has(type)) return principal;
    // Answering somebody else's run spends that person's budget, which the run checks for itself.
    const asker = type === "resume" ? draft.record.active?.by : undefined;
    if (asker !== undefined && asker !== principal.id) return principal;
    const budget = await draft.consult.once("The option budget", () => budgetOf(this.#hooks, principal));
    const refusal = budget && (await overBudget(this.#ledger, principal.id, budget));
    if (refusal) throw refusal;
    return { ...principal, budget };
  }
}

/** A repeated idempotency key gives the same id. An id starts with a letter, as a command line would take a leading `-` for a flag. */
function newThreadId(principal: Principal, key: string | undefined): string {
  return `t${key === undefined ? nanoid(20) : digest([principal.id, key])}`;
}
