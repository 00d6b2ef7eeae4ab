import { setTimeout as sleep } from "node:timers/promises";
import type { Redis } from "ioredis";
import { Router } from "./router.ts";
import type { ServerLink, RedisLog } from "./server-link.ts";
import type { Topology } from "./topology.ts";
import type { Login } from "./url.ts";

const REPAIR_MS = 100;

type Listener = (message: string) => void;

interface WatchedChannel {
  name: string;
  listeners: Set<Listener>;
  subscribed?: Promise<unknown>;
  /** Where it was last subscribed to. */
  client?: Redis;
}

/** The connections that listen to channels, shared by all of a pod's watches. */
export class PubSub {
  readonly #topology: Topology;
  readonly #router: Router;
  readonly #channels = new Map<string, WatchedChannel>();
  /** Channels whose subscription ended with its connection. */
  readonly #lost = new Set<WatchedChannel>();
  readonly #gapListeners: (() => void)[] = [];
  #repairing = false;

  constructor(topology: Topology, login: Login, log: RedisLog) {
    this.#topology = topology;
    this.#router = new Router(topology, login, log, (link) => this.#hear(link));
  }

  open(): Promise<void> {
    return this.#router.open();
  }

  async listen(name: string, listener: Listener): Promise<() => void> {
    const channel = this.#channels.get(name) ?? { name, listeners: new Set() };
    this.#channels.set(name, channel);
    channel.listeners.add(listener);
    const stop = () => {
      if (!channel.listeners.delete(listener) || channel.listeners.size > 0) return;
      this.#channels.delete(name);
      this.#lost.delete(channel);
      // If this fails the connection or the slot is gone, and the subscription with it.
      channel.client?.sunsubscribe(name).catch(() => {});
    };
    await (channel.subscribed ??= this.#subscribe(channel)).catch((error: unknown) => {
      stop();
      throw error;
    });
    return stop;
  }

  /** Rejects while channels could not be listened to on the master that has the key. */
  async ping(key: string): Promise<void> {
    await this.#router.send(key, (client) => client.ping());
  }

  onGap(listener: () => void): void {
    this.#gapListeners.push(listener);
  }

  close(): void {
    this.#channels.clear();
    this.#lost.clear();
    this.#router.close();
  }

  #hear(link: ServerLink): void {
    const { client } = link;
    client.on("smessage", (name: string, message: string) => {
      for (const listener of this.#channels.get(name)?.listeners ?? []) listener(message);
    });
    // The node has ended the subscriptions of a slot that left it, and ioredis does not say which those were.
    client.on("moved", () => link.reconnect());
    client.on("close", () => {
      for (const channel of this.#channels.values()) if (channel.client === client) this.#lost.add(channel);
      if (!this.#repairing) void this.#repair();
    });
  }

  #subscribe(channel: WatchedChannel): Promise<unknown> {
    return this.#router.send(channel.name, async (client) => {
      if (!this.#wants(channel)) return;
      channel.client = client;
      await client.ssubscribe(channel.name);
    });
  }

  async #repair(): Promise<void> {
    this.#repairing = true;
    while (this.#lost.size > 0) {
      const byMaster = new Map<string, WatchedChannel[]>();
      for (const channel of this.#lost) {
        const master = this.#topology.locate(channel.name);
        if (!byMaster.get(master)?.push(channel)) byMaster.set(master, [channel]);
      }
      await Promise.all([...byMaster.values()].map((channels) => this.#restoreAll(channels)));
      await sleep(REPAIR_MS, undefined, { ref: false });
    }
    this.#repairing = false;
  }

  /** One channel is tried first, so that a master that is down costs one attempt and not thousands. */
  async #restoreAll([first, ...rest]: WatchedChannel[]): Promise<void> {
    if (!(await this.#restore(first!))) return;
    await Promise.all(rest.map((channel) => this.#restore(channel)));
    for (const listener of this.#gapListeners) listener();
  }

  async #restore(channel: WatchedChannel): Promise<boolean> {
    this.#lost.delete(channel);
    try {
      await this.#subscribe(channel);
      return true;
    } catch {
      if (this.#wants(channel)) this.#lost.add(channel);
      return false;
    }
  }

  #wants(channel: WatchedChannel): boolean {
    return this.#channels.get(channel.name) === channel;
  }
}
