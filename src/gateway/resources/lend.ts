import type { DialectAssistants, DialectCrons, DialectMemory } from "../../dialects/resources.ts";
import { askHandler } from "../../sessions/access/langgraph-auth.ts";
import type { Channel } from "../channel.ts";
import { Assistants } from "./assistants.ts";
import { GuardedMemory } from "./memory.ts";

// Each call passes through the channel, which counts it as a command and charges for what it reads.

export function lendMemory(channel: Channel): DialectMemory {
  const use = <Value>(work: (memory: GuardedMemory) => Promise<Value>) =>
    channel.use("store", (...caller) => work(new GuardedMemory(...caller)));
  return {
    get: (asked) => use((memory) => memory.get(asked)),
    put: (asked) => use((memory) => memory.put(asked)),
    delete: (asked) => use((memory) => memory.delete(asked)),
    search: (asked) => use((memory) => memory.search(asked)),
    namespaces: (asked) => use((memory) => memory.namespaces(asked)),
  };
}

export function lendAssistants(channel: Channel): DialectAssistants {
  const use = <Value>(work: (assistants: Assistants) => Promise<Value>) =>
    channel.use("assistants", (...caller) => work(new Assistants(...caller)));
  return {
    get: (id) => use((assistants) => assistants.get(id)),
    search: (query) => use((assistants) => assistants.search(query)),
    create: (given) => use((assistants) => assistants.create(given)),
    update: (id, change) => use((assistants) => assistants.update(id, change)),
    delete: (id) => use((assistants) => assistants.delete(id)),
    versions: (id) => use((assistants) => assistants.versions(id)),
    setLatest: (id, version) => use((assistants) => assistants.setLatest(id, version)),
    schemas: (id) => use((assistants) => assistants.schemas(id)),
    drawing: (id, xray) => use((assistants) => assistants.drawing(id, xray)),
    subgraphs: (...asked) => use((assistants) => assistants.subgraphs(...asked)),
  };
}

export function lendCrons(channel: Channel): DialectCrons {
  return {
    all: () =>
      channel.use("crons", async ({ sessions }, principal, inTurn) =>
        (await sessions.schedules(principal, inTurn)).filter(({ cron }) => cron !== undefined),
      ),
    ask: (action, value) =>
      channel.use(
        "crons",
        async ({ options: { langgraphAuth } }, { claims }) =>
          claims && langgraphAuth && askHandler(langgraphAuth, "crons", action, value, claims),
      ),
  };
}
