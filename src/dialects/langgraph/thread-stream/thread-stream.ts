import * as z from "zod/mini";
import type { ThreadView } from "../../../protocol/view.ts";
import type { DialectChannel, Wire } from "../../dialect.ts";
import { follow } from "../../follower.ts";
import { maybe } from "../request.ts";
import type { StreamEvent } from "./stream-event.ts";
import { ThreadEvents } from "./thread-events.ts";

export const filterSchema = z.object({
  channels: z.array(z.string().check(z.maxLength(256))).check(z.maxLength(100)),
  namespaces: maybe(z.array(z.array(z.string())).check(z.maxLength(1000))),
  depth: maybe(z.number()),
});
export type Filter = z.infer<typeof filterSchema>;

function wants({ channels, namespaces, depth = Infinity }: Filter, event: StreamEvent): boolean {
  const { method, channel = method, namespace = [], nested } = event;
  if (!channels.includes(channel) && !(method === "custom" && channels.includes("custom"))) return false;
  // A segment with no id stands for every task of that node.
  const fits = (segment: string, index: number) =>
    [namespace[index], namespace[index]?.split(":")[0]].includes(segment);
  const covers = (prefix: string[]) => prefix.every(fits) && (!nested || namespace.length - prefix.length <= depth);
  return !namespaces?.length || namespaces.some(covers);
}

/** One client's subscriptions to a thread, on a socket or a response. They share one subscription of the gateway. */
export class ThreadStream {
  readonly filters = new Map<string, Filter>();
  readonly #send: (events: string[]) => void;
  /** How the latest run paused or ended, as each replay has it. */
  readonly #endings: string[] = [];
  #events: ThreadEvents;

  constructor(view: ThreadView, send: (events: string[]) => void) {
    this.#events = new ThreadEvents(view);
    this.#send = send;
  }

  follow(channel: DialectChannel, wire: Wire, lost: (error: unknown) => void): Promise<void> {
    return follow(
      channel,
      this.#events.view,
      {
        event: (event, view) => {
          this.endReplays();
          this.#write(this.#encode(this.#events.of(event, view), [...this.filters.values()]));
        },
        restart: (view) => {
          this.endReplays();
          this.#events = new ThreadEvents(view);
          for (const filter of this.filters.values()) this.#replay(filter, view.seq);
          this.endReplays();
        },
        lost,
      },
      { pace: wire, whole: true },
    );
  }

  /** `head` is the thread's latest `seq`. The replay lacks its ending until `endReplays`. */
  subscribe(id: string, filter: Filter, head: number): void {
    this.filters.set(id, filter);
    this.#replay(filter, head);
  }

  /** At an ending the hooks stop reading all their sub-agents, so it should follow the replays of all subscriptions. */
  endReplays(): void {
    this.#write(this.#endings.splice(0));
  }

  #replay(filter: Filter, head: number): void {
    // Only the hooks listen to checkpoints.
    const events = this.#events.replay(filter.channels.includes("checkpoints"));
    const [ordered, ending] = [
      events.filter(({ unordered }) => !unordered),
      events.filter(({ unordered }) => unordered),
    ];
    this.#write(this.#encode(ordered, [filter]));
    // If this stream is behind, the run that it saw end may not be the latest.
    if (this.#events.view.seq >= head) this.#endings.push(...this.#encode(ending, [filter]));
  }

  #encode(events: StreamEvent[], filters: Filter[]): string[] {
    const { seq, occurred_at } = this.#events.view;
    const timestamp = Date.parse(occurred_at!);
    return events
      .filter((event) => filters.some((filter) => wants(filter, event)))
      .map(({ id: event_id, method, namespace = [], node, data, unordered }) => {
        const params = { namespace, timestamp, node, data };
        return JSON.stringify({ type: "event", event_id, seq: unordered ? undefined : seq, method, params });
      });
  }

  #write(texts: string[]): void {
    if (texts.length > 0) this.#send(texts);
  }
}
