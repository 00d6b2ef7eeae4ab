import type { Logger } from "pino";
import type { Assistant } from "../dialects/resources.ts";
import { serveGraphs } from "../graphs/graphs.ts";
import { Graph } from "../graphs/loading/graph.ts";
import { LongTermStore, storeWarnings } from "../graphs/memory/long-term-store.ts";
import { Memory, type Admit } from "../memory/memory.ts";
import { OwnRecords } from "../memory/own-records.ts";
import { throughJson } from "../memory/plain.ts";
import { createMetrics } from "../telemetry/metrics.ts";
import { Sessions } from "../sessions/sessions.ts";
import { receiversOf } from "../sessions/webhooks/receivers.ts";
import { openStore } from "./stores.ts";
import type { Options } from "./options.ts";
import { OwnApi } from "./own-api.ts";

/** Opens the store, and sets up all of a pod that needs no network of clients. It leaves nothing open if it rejects. */
export async function openPod(options: Options, log: Logger) {
  const { role, limits } = options;
  const metrics = createMetrics();
  const ownApi = new OwnApi(options.basePath);
  const store = await openStore(options, log, metrics);
  const admit: Admit = (owner, bytes) => sessions.admitMemory(owner, bytes);
  const memory = new Memory(store.memory, options.memory, log, limits.stored_bytes === undefined ? undefined : admit);
  const closeStore = () => memory.close().then(() => store.close());
  const forGraphs = new LongTermStore({
    batch: (operations) => throughJson(operations, (plain) => memory.batch(plain, { owner: undefined })),
  });
  const graphs = await prepareGraphs(options, forGraphs, log).catch(async (error: unknown) => {
    await closeStore();
    throw error;
  });
  const sessions = new Sessions(
    {
      store,
      graphs: serveGraphs(graphs, log),
      log,
      metrics,
      memoryBytes: (owner) => memory.bytesOf(owner),
      settings: {
        leaseMs: options.leaseMs,
        paceMs: options.paceMs,
        listBy: options.listBy,
        maxRuns: role === "gateway" ? 0 : options.maxRuns,
        retention: { events: options.retainEvents, ms: options.retainMs },
        threadTtlMs: options.threadTtlMs,
        webhooks: receiversOf(options.webhooks),
        limits,
      },
    },
    options,
  );

  return {
    store,
    sessions,
    metrics,
    graphs,
    memory,
    ownApi,
    assistants: new OwnRecords<Assistant>(store.memory, "assistants"),
    close: async () => {
      ownApi.close();
      await sessions.close();
      await closeStore();
    },
  };
}

async function prepareGraphs(options: Options, memory: LongTermStore, log: Logger): Promise<Graph[]> {
  const { store, redis, postgres } = options;
  const setting = { local: !options.secured && !options.noAuth, store, memory, log };
  const graphs = await Promise.all(
    options.graphs.map(({ name, source, rules }) => Graph.prepare(name, source, rules, setting)),
  );
  const configured = Object.values({ ...options.memory, shared: undefined }).some((value) => value !== undefined);
  for (const warning of storeWarnings(graphs, { given: store, shared: Boolean(redis ?? postgres), configured }))
    log.warn(warning);
  return graphs;
}
