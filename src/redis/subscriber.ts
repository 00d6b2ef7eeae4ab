import type { Redis } from "ioredis";
import { unavailable } from "./connection.ts";

const PING_MS = 2000;

type Listener = (message: string) => void;

interface Channel {
  listeners: Set<Listener>;
  subscribed: Promise<unknown>;
}

/** The connection that listens to channels, shared by all of a pod's watches. */
export class Subscriber {
  readonly #client: Redis;
  readonly #channels = new Map<string, Channel>();
  readonly #gapListeners: (() => void)[] = [];
  readonly #pinger: NodeJS.Timeout;

  constructor(client: Redis) {
    this.#client = client;
    client.on("message", (name: string, message: string) => {
      for (const listener of this.#channels.get(name)?.listeners ?? []) listener(message);
    });
    client.on("ready", () => void this.#resubscribe());
    // A connection that only listens never finds out that it went silent. An unanswered ping makes it reconnect.
    this.#pinger = setInterval(() => {
      if (client.status === "ready") client.ping().catch(() => {});
    }, PING_MS);
  }

  async listen(name: string, listener: Listener): Promise<() => void> {
    const channel = this.#channels.get(name) ?? { listeners: new Set(), subscribed: this.#client.subscribe(name) };
    this.#channels.set(name, channel);
    channel.listeners.add(listener);
    const stop = () => {
      if (!channel.listeners.delete(listener) || channel.listeners.size > 0) return;
      this.#channels.delete(name);
      // If this fails the connection is gone, and its subscriptions with it.
      this.#client.unsubscribe(name).catch(() => {});
    };
    await channel.subscribed.catch((error: Error) => {
      stop();
      unavailable(error);
    });
    return stop;
  }

  onGap(listener: () => void): void {
    this.#gapListeners.push(listener);
  }

  async #resubscribe(): Promise<void> {
    try {
      await Promise.all([...this.#channels.keys()].map((name) => this.#client.subscribe(name)));
    } catch {
      if (this.#client.status === "ready") this.#client.disconnect(true);
      return;
    }
    for (const listener of this.#gapListeners) listener();
  }

  close(): void {
    clearInterval(this.#pinger);
    this.#client.disconnect();
  }
}
