import { LRUCache } from "lru-cache";
import { KeyedMutex } from "../../async/mutex.ts";
import type { ModelCall } from "../../graphs/port.ts";
import type { UsageDay } from "../../protocol/usage.ts";
import type { Store } from "../../store/store.ts";
import { digest } from "../digest.ts";
import type { Budget } from "../hooks.ts";
import { changeHidden, readHidden, type Hidden } from "../state/hidden.ts";
import { byModel, type ByModel } from "./sums.ts";

/** How long an account remembers an attempt whose pod has not said that it is over. */
const ATTEMPT_MS = 30 * 86_400_000;
const CONCLUDED_ATTEMPTS = 10_000;
const DAY_DOCUMENT = "day:";

/** The latest model calls of one attempt at a run. Sending a charge again, or one that overlaps it, counts nothing twice. */
export interface Charge {
  /** The token of the attempt's lease, and when the attempt began. */
  attempt: string;
  began: number;
  calls: ModelCall[];
  /** How many calls the attempt has made, up to the last of these. */
  count: number;
}

/** One principal's hidden record. Each earlier day is a document of it. */
interface Account {
  day: string;
  models: ByModel;
  /** The tokens of that day, and of its month. They outlast an erasure, which would otherwise renew a budget. */
  tokens: Record<Budget["period"], number>;
  /** How many calls have been counted of each attempt that might send them again. */
  attempts: Record<string, { count: number; at: number }>;
  erasedAt?: number;
}

/** What each principal has used, by UTC day and model. It belongs to no thread, so it outlives them. */
export class Ledger {
  readonly #store: Store;
  readonly #mutex = new KeyedMutex();
  /** By principal: the charges that wait behind a commit, and go together in the next. */
  readonly #waiting = new Map<string, { charges: Charge[]; done: Promise<void> }>();
  readonly #concluded = new LRUCache<string, true>({ max: CONCLUDED_ATTEMPTS });

  constructor(store: Store) {
    this.#store = store;
  }

  charge(principal: string, charge: Charge): Promise<void> {
    let batch = this.#waiting.get(principal);
    if (!batch) {
      const charges: Charge[] = [];
      const commit = () => {
        this.#waiting.delete(principal);
        return this.#change(principal, (account, now) => this.#add(account, charges, now));
      };
      batch = { charges, done: Promise.resolve().then(() => this.#mutex.take(principal, commit)) };
      this.#waiting.set(principal, batch);
    }
    batch.charges.push(charge);
    return batch.done;
  }

  /** Nobody will send this attempt's charges again, so the account can forget it with its next commit. */
  concluded(attempt: string): void {
    this.#concluded.set(attempt, true);
  }

  /** The tokens of the current day and month, and the store's clock. */
  async spent(principal: string): Promise<Account["tokens"] & { now: number }> {
    const hidden = await readHidden<Account>(this.#store, idOf(principal));
    return { ...asOfToday(hidden).tokens, now: hidden.now };
  }

  /** The rows from one date to another, both included, oldest first. */
  async days(principal: string, from = "0", to = "9"): Promise<UsageDay[]> {
    const id = idOf(principal);
    const { value: account } = await readHidden<Account>(this.#store, id);
    if (!account) return [];
    const stored = (await this.#store.documentNames(id, DAY_DOCUMENT)).map((name) => name.slice(DAY_DOCUMENT.length));
    const days = [...stored.filter((day) => day < account.day).sort(), account.day].filter(
      (day) => from <= day && day <= to,
    );
    const texts = await this.#store.documents(
      id,
      days.map((day) => DAY_DOCUMENT + day),
    );
    return days.flatMap((day, index) => {
      const models = day === account.day ? account.models : (JSON.parse(texts[index] ?? "{}") as ByModel);
      return Object.keys(models)
        .sort()
        .map((model) => ({ day, model, ...models[model]! }));
    });
  }

  /** Removes the principal's rows. What is left is two totals, under a hash of its name. */
  async erase(principal: string): Promise<void> {
    const id = idOf(principal);
    await changeHidden<Account>(this.#store, id, async (hidden) => {
      if (!hidden.value) return undefined;
      const documents = new Map((await this.#store.documentNames(id, DAY_DOCUMENT)).map((name) => [name, null]));
      return { value: { ...asOfToday(hidden), models: {}, erasedAt: hidden.now }, documents };
    });
  }

  async #change(principal: string, change: (account: Account, now: number) => void): Promise<void> {
    await changeHidden<Account>(this.#store, idOf(principal), (hidden) => {
      const [stored, account] = [hidden.value, asOfToday(hidden)];
      const documents = new Map<string, string>();
      if (stored && stored.day !== account.day) documents.set(DAY_DOCUMENT + stored.day, JSON.stringify(stored.models));
      change(account, hidden.now);
      return { value: account, documents };
    });
  }

  #add(account: Account, charges: Charge[], now: number): void {
    const { attempts, tokens, erasedAt = 0 } = account;
    for (const [attempt, { at }] of Object.entries(attempts))
      if (this.#concluded.has(attempt) || now - at > ATTEMPT_MS) delete attempts[attempt];
    for (const { attempt, began, calls, count } of charges) {
      const uncounted = count - (attempts[attempt]?.count ?? 0);
      if (uncounted <= 0) continue;
      attempts[attempt] = { count, at: now };
      for (const call of calls.slice(-uncounted)) {
        tokens.day += call.total_tokens;
        tokens.month += call.total_tokens;
        // An erasure stops the principal's runs, whose last calls must not bring a row back.
        if (began > erasedAt) account.models = byModel(account.models, call);
      }
    }
  }
}

/** The UTC date of a time, such as 2026-03-02. */
export function dayOf(time: number): string {
  return new Date(time).toISOString().slice(0, 10);
}

function asOfToday({ value: account, now }: Hidden<Account>): Account {
  const day = dayOf(now);
  // After a failover, the store's clock can be a little behind.
  if (account && account.day >= day) return account;
  const month = account?.day.slice(0, 7) === day.slice(0, 7) ? account.tokens.month : 0;
  return { attempts: {}, ...account, day, models: {}, tokens: { day: 0, month } };
}

function idOf(principal: string) {
  return `usage/${digest(principal)}` as const;
}
