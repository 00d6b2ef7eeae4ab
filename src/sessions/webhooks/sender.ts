import { setTimeout as sleep } from "node:timers/promises";
import type { Hint } from "../../store/store.ts";
import { Background } from "../background.ts";
import type { Pod } from "../pod.ts";
import { webhookHints, webhookIndex, HOLD_MS, ORPHAN_MS, readHint } from "../state/due.ts";
import type { Draft, Threads } from "../state/draft.ts";
import { documentNames, outboxOf, type WebhookCall } from "../state/record.ts";
import { post, type Miss } from "./post.ts";
import type { Receiver } from "./receivers.ts";

const SWEEP_MS = 500;
/** If the pod that took a call has not said how it went this long after the time-out, any pod tries it again. */
const CLAIM_GRACE_MS = 5000;
/** The longest that a receiver's answer keeps a pod from calling it at all. */
const REST_MS = 3_600_000;
/** The longest that `Retry-After` puts one call off. */
const LONGEST_WAIT_MS = 86_400_000;
const THREADS_AT_ONCE = 32;
const CALLS_OF_A_THREAD = 8;
/** How long calls that are under way at shutdown get to finish. */
const CLOSE_MS = 2000;

/** The wait after each failed try. Each is stretched by up to a tenth, so that calls which failed together spread out. */
export const WAITS_MS = [2, 5, 15, 60, 300, 900, 1800, 3600, 7200, 14_400, 18_000, 21_600, 21_600].map((s) => s * 1000);

/** Makes the calls to one receiver. Each receiver has its own due index and concurrency, so none waits for another. */
export class Sender {
  readonly #pod: Pod;
  readonly #threads: Threads;
  readonly #receiver: Receiver;
  readonly #index: string;
  readonly #background: Background;
  readonly #timer = setInterval(() => this.wake(), SWEEP_MS);
  readonly #underWay = new Set<AbortController>();
  #free = THREADS_AT_ONCE;
  #sweeping = false;
  /** The index may hold more that is due. */
  #wanted = false;
  #closed = false;
  /** The receiver has asked to be left alone until then. Its calls stay pending. */
  #restsUntil = 0;

  constructor(pod: Pod, threads: Threads, receiver: Receiver) {
    this.#pod = pod;
    this.#threads = threads;
    this.#receiver = receiver;
    this.#index = webhookIndex(receiver.key);
    this.#background = new Background(pod.log);
    for (const outcome of ["delivered", "failed", "abandoned"]) this.#count(outcome, 0);
  }

  wake(): void {
    this.#wanted = true;
    if (!this.#sweeping) this.#background.add("look for webhooks", undefined, this.#sweep());
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearInterval(this.#timer);
    await Promise.race([this.#background.done(), sleep(CLOSE_MS, undefined, { ref: false })]);
    for (const abort of this.#underWay) abort.abort(new Error("the pod is closing"));
    await this.#background.done();
  }

  async #sweep(): Promise<void> {
    this.#sweeping = true;
    try {
      while (this.#wanted && this.#free > 0 && this.#mayCall) {
        this.#wanted = false;
        const limit = this.#free;
        const names = await this.#pod.store.takeDue(this.#index, limit, HOLD_MS);
        if (names.length === limit) this.#wanted = true;
        for (const name of names) this.#begin({ index: this.#index, name });
      }
    } finally {
      this.#sweeping = false;
    }
  }

  #begin(hint: Hint): void {
    this.#free--;
    const attended = this.#attend(hint).finally(() => {
      this.#free++;
      if (this.#wanted) this.wake();
    });
    this.#background.add("send a webhook", readHint(hint).thread, attended);
  }

  async #attend(hint: Hint): Promise<void> {
    const { store } = this.#pod;
    const { thread, revision, writtenAt } = readHint(hint);
    const { draft, claimed } = await this.#threads.change(thread, async (each) => ({
      draft: each,
      claimed: await this.#claim(each),
    }));
    if (claimed.length > 0) {
      const tries = claimed.map(({ call, body }) => this.#try(thread, call, body));
      for (const each of await Promise.allSettled(tries)) if (each.status === "rejected") throw each.reason;
      return;
    }
    const { stored } = draft;
    const hints = webhookHints(thread, stored.revision, outboxOf(stored.record));
    const current = hints.find(({ index, name }) => index === hint.index && name === hint.name);
    if (current) await store.moveHint(hint, current.at);
    else if (stored.revision >= revision || stored.now - writtenAt > ORPHAN_MS) await store.dropHint(hint);
  }

  /** Puts off the calls that are due, which keeps other pods from making them at the same time. */
  async #claim(draft: Draft): Promise<{ call: WebhookCall; body: string | null }[]> {
    const due = draft.webhookCalls.filter(({ to, at }) => to === this.#receiver.key && at <= draft.now);
    const taken = this.#mayCall ? due.slice(0, CALLS_OF_A_THREAD) : [];
    if (taken.length === 0) return [];
    const bodies = await draft.texts(taken.map(({ id }) => documentNames.webhook(id)));
    draft.webhookCalls = draft.webhookCalls.map((call) =>
      taken.includes(call) ? { ...call, at: draft.now + this.#receiver.timeoutMs + CLAIM_GRACE_MS } : call,
    );
    return taken.map((call, index) => ({ call, body: bodies[index]! }));
  }

  async #try(thread_id: string, { id, tries }: WebhookCall, body: string | null): Promise<void> {
    const abort = new AbortController();
    this.#underWay.add(abort);
    const miss: Miss | undefined =
      body === null ? { why: "its body is gone" } : await post(this.#receiver, id, body, abort);
    this.#underWay.delete(abort);

    const { why: failure, gone, retryAfterMs = 0 } = miss ?? {};
    const rest = gone ? REST_MS : Math.min(retryAfterMs, REST_MS);
    this.#restsUntil = Math.max(this.#restsUntil, performance.now() + rest);
    const usual = miss && !gone ? WAITS_MS[tries] : undefined;
    const wait = usual === undefined ? undefined : Math.max(usual, Math.min(retryAfterMs, LONGEST_WAIT_MS));
    const outcome = !miss ? "delivered" : wait === undefined ? "abandoned" : "failed";
    const fields = { thread_id, webhook_id: id, receiver: this.#receiver.url.host, tries: tries + 1, failure };
    const level = { delivered: "debug", failed: "warn", abandoned: "error" } as const;
    this.#pod.log[level[outcome]](fields, `webhook ${outcome}`);
    await this.#threads.change(thread_id, (draft) => {
      const call = draft.webhookCalls.find((each) => each.id === id);
      if (!call) return;
      if (wait === undefined) return draft.dropWebhookCall(id);
      const at = draft.now + Math.round(wait * (1 + Math.random() / 10));
      draft.webhookCalls = draft.webhookCalls.with(draft.webhookCalls.indexOf(call), { ...call, at, tries: tries + 1 });
    });
    this.#count(outcome, 1);
  }

  get #mayCall(): boolean {
    return !this.#closed && performance.now() >= this.#restsUntil;
  }

  #count(outcome: string, by: number): void {
    this.#pod.metrics.webhooks.inc({ receiver: this.#receiver.url.host, outcome }, by);
  }
}
