import type { DueIndex } from "../../store/store.ts";
import type { Pod } from "../pod.ts";
import { webhookIndex } from "../state/due.ts";
import type { Threads } from "../state/draft.ts";
import { Sender } from "./sender.ts";

/** A pod's senders of webhooks, one for each receiver. */
export class Senders {
  readonly #byIndex: Map<DueIndex, Sender>;

  constructor(pod: Pod, threads: Threads) {
    const { settings, metrics, store } = pod;
    this.#byIndex = new Map(settings.webhooks.map((each) => [webhookIndex(each.key), new Sender(pod, threads, each)]));
    metrics.beforeScrape(async () => {
      const counts = await Promise.all(
        [...this.#byIndex.keys()].map((index) => store.countDue(index, true).catch(() => NaN)),
      );
      metrics.webhooksWaiting.set(counts.reduce((sum, count) => sum + count, 0));
    });
  }

  wake(index: DueIndex): void {
    this.#byIndex.get(index)?.wake();
  }

  async close(): Promise<void> {
    await Promise.all([...this.#byIndex.values()].map((sender) => sender.close()));
  }
}
