import type { Logger } from "pino";
import type { Assistant } from "../dialects/resources.ts";
import { serveGraphs } from "../graphs/graphs.ts";
import { Graph } from "../graphs/loading/graph.ts";
import { ownStoreNotices, storeNotices } from "../graphs/loading/notices.ts";
import { requester, type Engine, type GatewayRequests, type Requester } from "../engines/engine.ts";
import { isInMemory } from "../engines/js/internals/stores.ts";
import type { Principal } from "../sessions/access/access.ts";
import { Memory, type Admit, type Embedder, type MemoryOperation } from "../memory/memory.ts";
import { OwnRecords } from "../memory/own-records.ts";
import { createMetrics } from "../telemetry/metrics.ts";
import { Sessions } from "../sessions/sessions.ts";
import { receiversOf } from "../sessions/webhooks/receivers.ts";
import { openStore } from "./stores.ts";
import type { Options } from "./options.ts";
import { OwnApi } from "./own-api.ts";
import type { Pools, ServicesFor } from "./pools.ts";

/** Opens the store and sets up a pod, apart from its server. If this rejects, nothing is left open. */
export async function openPod(options: Options, log: Logger, pools?: Pools) {
  const { role, limits } = options;
  const metrics = createMetrics();
  const ownApi = new OwnApi(options.basePath);
  const store = await openStore(options, log, metrics);
  const admit: Admit = (owner, bytes) => sessions.admitMemory(owner, bytes);
  const memory = new Memory(store.memory, options.memory, log, limits.stored_bytes === undefined ? undefined : admit);
  const closeStore = () => memory.close().then(() => store.close());
  const servicesFor: ServicesFor = (engine) => ({
    gateway: gatewayFor(engine, memory),
    fetch: (request, caller) => ownApi.fetch(request, caller as Principal),
  });
  pools?.attach(servicesFor, metrics);
  const graphs = await engineHere(options, servicesFor)
    .then((here) => prepareGraphs(options, [...here, ...(pools?.all ?? [])], log))
    .catch(async (error: unknown) => {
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
        graphsHere: options.graphs.some(({ source }) => source !== undefined),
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
      await Promise.all([sessions.close(), pools?.close()]);
      await closeStore();
    },
  };
}

/** The engine in this process, if any graph runs here. Without one, the process loads no LangChain package. */
async function engineHere({ graphs, store }: Options, servicesFor: ServicesFor): Promise<Engine[]> {
  const sources = graphs.flatMap(({ name, source }) => (source ? [[name, source] as const] : []));
  if (sources.length === 0) return [];
  const { startJsEngine } = await import("../engines/js/start.ts");
  const engine: Engine = await startJsEngine({
    graphs: Object.fromEntries(sources),
    store,
    ...servicesFor(() => engine),
  });
  return [engine];
}

function prepareGraphs(options: Options, engines: Engine[], log: Logger): Graph[] {
  const { store, redis, postgres } = options;
  const engineOf = (name: string) => engines.find(({ loaded }) => Object.hasOwn(loaded.graphs, name))!;
  const setting = { local: !options.secured && !options.noAuth, log };
  const graphs = options.graphs.map(({ name, rules }) => new Graph(name, engineOf(name), rules, setting));
  const configured = Object.values({ ...options.memory, shared: undefined }).some((value) => value !== undefined);
  const stores = { shared: Boolean(redis ?? postgres), configured };
  const notices = store
    ? ownStoreNotices(
        'the option "store" is',
        "leave the option out",
        isInMemory(store) ? "in memory" : "other",
        stores,
      )
    : graphs.flatMap((graph) => storeNotices(graph, stores));
  for (const notice of notices) log.warn(notice);
  return graphs;
}

/** What the gateway does for an engine's graphs. */
function gatewayFor(engine: () => Engine, memory: Memory): Requester<GatewayRequests> {
  const embedderOf = (index: string): Embedder => ({
    embedDocuments: (texts) => engine().request("embed", { index, texts, query: false }),
    embedQuery: async (text) => (await engine().request("embed", { index, texts: [text], query: true }))[0]!,
  });
  return requester<GatewayRequests>({
    memory: ({ operations, owner, index }) =>
      memory.batch(operations as unknown as MemoryOperation[], {
        owner,
        index: index && { embeddings: embedderOf(index.name), fields: index.fields },
      }),
  });
}
