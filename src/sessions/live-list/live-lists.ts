import type { Scope } from "../access/scope.ts";
import type { Pod } from "../pod.ts";
import { ListSubscription, type ListSubscriber } from "./list-subscription.ts";
import { ListWatch } from "./list-watch.ts";

const CHECK_MS = 2000;
/** Each check looks at this many lists, so an idle pod's work does not grow with the lists that it watches. */
const LISTS_PER_CHECK = 20;

/** One watch for each list that anyone on this pod follows. Changes to other lists never reach the pod. */
export class LiveLists {
  readonly #pod: Pod;
  readonly #watches = new Map<string, ListWatch>();
  readonly #timer: NodeJS.Timeout;

  constructor(pod: Pod) {
    this.#pod = pod;
    this.#timer = setInterval(() => this.#checkSome(), CHECK_MS);
    pod.store.onGap(() => this.#watches.forEach((watch) => watch.relist()));
  }

  /** Resolves once every later change will be heard. */
  async subscribe(scope: Scope, subscriber: ListSubscriber): Promise<ListSubscription> {
    const watch = this.#watches.get(scope.topic) ?? new ListWatch(this.#pod, scope);
    this.#watches.set(scope.topic, watch);
    const subscription = new ListSubscription(subscriber);
    watch.subscriptions.add(subscription);
    subscription.leave = () => {
      if (!watch.subscriptions.delete(subscription) || watch.subscriptions.size > 0) return;
      this.#watches.delete(scope.topic);
      watch.listening.then((stop) => stop()).catch(() => {});
    };
    await watch.listening.catch((error: unknown) => {
      subscription.close();
      throw error;
    });
    return subscription;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  /** Takes the watches in turn, by moving each one that it checks to the end of the map. */
  #checkSome(): void {
    for (const [topic, watch] of [...this.#watches].slice(0, LISTS_PER_CHECK)) {
      this.#watches.delete(topic);
      this.#watches.set(topic, watch);
      // A failure needs no retry: when the store is back it reports a gap.
      watch.check().catch(() => {});
    }
  }
}
