import { nanoid } from "nanoid";
import type { Params } from "../protocol/commands.ts";
import { ProtocolError } from "../protocol/errors.ts";
import type { ThreadView } from "../protocol/view.ts";
import type { Principal } from "../sessions/access.ts";
import type { ThreadCommand } from "../sessions/sessions.ts";
import type { Sink } from "../sessions/sink.ts";
import type { Subscription } from "../sessions/subscription.ts";
import { refusalFor } from "./replies.ts";
import type { Services } from "./services.ts";

const ANONYMOUS: Principal = { id: "anonymous" };

type Target = Params<"unsubscribe">;

/** One client's way to threads, on any transport. It rejects only with a `ProtocolError`. */
export class Channel {
  readonly id = nanoid(12);
  readonly principal = ANONYMOUS;
  readonly #services: Services;
  #subscriptions: Map<string, Subscription> | undefined;
  #closed = false;

  constructor(services: Services) {
    this.#services = services;
  }

  execute(command: ThreadCommand): Promise<object> {
    return this.#logged(command, () => this.#services.sessions.execute(this.principal, command));
  }

  view(thread_id: string): Promise<ThreadView> {
    return this.#logged({ type: "view", thread_id }, () => this.#services.sessions.view(this.principal, thread_id));
  }

  /** Replaces any subscription to the same log. The caller replies, then starts it. */
  subscribe(params: Params<"subscribe">, sink: Sink, ended?: () => void): Promise<Subscription> {
    return this.#logged({ type: "subscribe", thread_id: params.thread_id }, async () => {
      const subscriptions = (this.#subscriptions ??= new Map());
      const key = keyOf(params);
      const subscription = await this.#services.sessions.subscribe(
        () => this.principal,
        params,
        sink,
        () => {
          subscriptions.delete(key);
          ended?.();
        },
      );
      this.unsubscribe(params);
      const limit = this.#services.options.limits.subscriptions;
      const full = subscriptions.size >= limit;
      if (full || this.#closed) subscription.close();
      else subscriptions.set(key, subscription);
      if (full)
        throw new ProtocolError("limit", `Too many threads on one connection: subscriptions is ${limit}.`, {
          limit: "subscriptions",
        });
      return subscription;
    });
  }

  unsubscribe(target: Target): void {
    this.#subscriptions?.get(keyOf(target))?.close();
    this.#subscriptions?.delete(keyOf(target));
  }

  close(): void {
    this.#closed = true;
    for (const subscription of this.#subscriptions?.values() ?? []) subscription.close();
    this.#subscriptions = undefined;
  }

  async #logged<Result extends object>(
    command: { type: string; thread_id?: string; run_id?: string },
    work: () => Promise<Result>,
  ): Promise<Result> {
    const { log } = this.#services;
    const ids = { connection_id: this.id, command: command.type, thread_id: command.thread_id, run_id: command.run_id };
    try {
      const result = await work();
      const { thread_id = ids.thread_id, run_id = ids.run_id } = result as Partial<typeof ids>;
      log.debug({ ...ids, thread_id, run_id }, "command done");
      return result;
    } catch (error) {
      const refusal = refusalFor(error, log, ids);
      log.debug({ ...ids, code: refusal.code }, "command refused");
      throw refusal;
    }
  }
}

function keyOf({ thread_id, view = "user" }: Target): string {
  return `${view} ${thread_id}`;
}
