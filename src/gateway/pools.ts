import type { Engine } from "../engines/engine.ts";
import type { Pool, PoolHost } from "../engines/pool/pool.ts";
import type { Metrics } from "../telemetry/metrics.ts";

/** Gives what a pod does for the graphs of one engine. */
export type ServicesFor = (engine: () => Engine) => Pick<PoolHost, "gateway" | "fetch">;

type Setting = Pick<PoolHost, "log" | "size" | "sizeIsGiven" | "paceMs" | "files">;

/**
 * A pod's engines that run in other processes. They start before the pod does, since its options can come from them, as a
 * Python `Auth` object does. Whatever they ask of the pod meanwhile waits until it is there.
 */
export class Pools {
  readonly all: Pool[] = [];
  /** Resolves, with the reason, if a pool has no process left and cannot start another. */
  readonly broken: Promise<Error>;
  readonly #setting: Setting;
  readonly #attached: Promise<ServicesFor>;
  #attach!: (servicesFor: ServicesFor) => void;
  #break!: (error: Error) => void;

  constructor(setting: Setting) {
    this.#setting = setting;
    this.#attached = new Promise((resolve) => (this.#attach = resolve));
    this.broken = new Promise((resolve) => (this.#break = resolve));
  }

  /** Adds the pool that `start` makes, and gives whatever else that gives. */
  async add<Started extends { engine: Pool }>(start: (host: PoolHost) => Promise<Started>): Promise<Started> {
    const services = this.#attached.then((servicesFor) => servicesFor(() => started.engine));
    const started: Started = await start({
      ...this.#setting,
      broken: this.#break,
      gateway: async (name, sent) => (await services).gateway(name, sent),
      fetch: async (request, caller) => (await services).fetch(request, caller),
    });
    this.all.push(started.engine);
    return started;
  }

  attach(servicesFor: ServicesFor, metrics: Metrics): void {
    this.#attach(servicesFor);
    metrics.beforeScrape(async () => this.#measure(metrics));
  }

  async close(): Promise<void> {
    await Promise.all(this.all.map((pool) => pool.close()));
  }

  #measure({ engines, engineLosses, engineCpu, engineMemory }: Metrics): void {
    for (const counter of [engineLosses, engineCpu]) counter.reset();
    for (const pool of this.all) {
      const { language } = pool;
      const { answering, stalled, losses, cpuSeconds, residentBytes } = pool.census();
      engines.set({ language, state: "answering" }, answering);
      engines.set({ language, state: "stalled" }, stalled);
      engineLosses.inc({ language }, losses);
      engineCpu.inc({ language }, cpuSeconds);
      engineMemory.set({ language }, residentBytes);
    }
  }
}
