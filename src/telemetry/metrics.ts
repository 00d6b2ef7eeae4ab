import { Counter, Gauge, Histogram, Registry } from "prom-client";

const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

export type Metrics = ReturnType<typeof createMetrics>;

/** One pod's metrics, in a registry of their own. Labels hold nothing that a client chooses. */
export function createMetrics() {
  const registry = new Registry();
  const named = (name: string, help: string, labelNames: string[] = []) => ({
    name: `threadwire_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const seconds = (name: string, help: string) =>
    new Histogram({ ...named(`${name}_seconds`, help), buckets: SECONDS });

  // prom-client's default metrics start monitors that cannot be stopped, so these two are read by hand.
  const memory = new Gauge({ name: "process_resident_memory_bytes", help: "Resident memory.", registers: [registry] });
  const cpu = new Counter({
    name: "process_cpu_seconds_total",
    help: "User and system CPU time.",
    registers: [registry],
  });

  const measures: (() => Promise<void>)[] = [];

  return {
    connections: new Gauge(named("connections", "Open sockets and event streams.", ["transport"])),
    subscriptions: new Gauge(named("subscriptions", "Open subscriptions.")),
    runs: new Gauge(named("runs_running", "Runs that this pod holds the lease of.", ["graph"])),
    waiting: new Gauge(
      named("runs_waiting", "Runs that wait for any pod with room. Every pod reports the same number."),
    ),
    storeUp: new Gauge(named("store_up", "1 while this pod can reach its store.")),
    storeFull: new Gauge(named("store_full", "1 while the store refuses writes for want of room.")),
    outcomes: new Counter(
      named("runs_total", "Runs that left this pod, by the state that they left in.", ["graph", "state"]),
    ),
    recoveries: new Counter(named("recoveries_total", "Runs that this pod took over.", ["reason"])),
    commands: new Counter(named("commands_total", "Commands that were carried out.", ["command"])),
    refusals: new Counter(named("refusals_total", "Commands, requests and connections that were refused.", ["code"])),
    moves: new Counter(named("thread_moves_total", "Threads that this pod moved between Redis and Postgres.", ["how"])),
    copyLag: new Gauge(
      named(
        "copy_lag_seconds",
        "How long the oldest commit that Postgres lacks has waited. Every pod reports the same.",
      ),
    ),
    webhooks: new Counter(named("webhooks_total", "Tries at a webhook, by how they went.", ["receiver", "outcome"])),
    webhooksWaiting: new Gauge(
      named("webhooks_waiting", "Threads with a webhook that is still to be delivered. Every pod reports the same."),
    ),
    tokens: new Counter(named("tokens_total", "Tokens that model calls used.", ["graph", "model", "kind"])),
    schedules: new Counter(named("schedules_total", "Firings of schedules, by how they went.", ["outcome"])),
    engines: new Gauge(named("engines", "Processes that run graphs, by whether they answer.", ["language", "state"])),
    engineLosses: new Counter(
      named("engine_losses_total", "Processes that ran graphs, and died or were killed for their silence.", [
        "language",
      ]),
    ),
    engineCpu: new Counter(
      named("engine_cpu_seconds_total", "CPU time of the processes that run graphs.", ["language"]),
    ),
    engineMemory: new Gauge(
      named("engine_resident_memory_bytes", "Resident memory of the processes that run graphs.", ["language"]),
    ),
    queueWait: seconds("queue_wait", "From run.queued to run.started."),
    firstToken: seconds("first_token", "From run.started to the first text.delta."),
    deliveryLag: seconds(
      "delivery_lag",
      "From storing events to sending them live, by the store's clock and this pod's.",
    ),

    /** For a gauge that has to be asked for. */
    beforeScrape(measure: () => Promise<void>): void {
      measures.push(measure);
    },

    /** In Prometheus's text format. */
    async scrape(): Promise<string> {
      await Promise.all(measures.map((measure) => measure()));
      const { user, system } = process.cpuUsage();
      memory.set(process.memoryUsage.rss());
      cpu.reset();
      cpu.inc((user + system) / 1e6);
      return registry.metrics();
    },
  };
}
