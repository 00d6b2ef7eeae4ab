import type { Logger } from "pino";
import { graphUuid } from "../../graphs/loading/graph-uuid.ts";
import type { MemoryOperation } from "../../memory/memory.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { isFields, parseCommand } from "../../protocol/parse.ts";
import type { ImportOutcome } from "../../sessions/commands/import.ts";
import type { Sessions } from "../../sessions/sessions.ts";
import { StoreUnavailable } from "../../store/store.ts";
import { ANONYMOUS } from "../auth/identity.ts";
import type { Options } from "../options.ts";
import { openPod } from "../pod.ts";
import type { Pools } from "../pools.ts";
import { useLongTermStore } from "../resources/memory.ts";
import { ItemImport } from "./items.ts";
import { importedMessages } from "./messages.ts";
import { ownerOf, type OwnerSettings } from "./owners.ts";
import { Source, type SourceThread } from "./source.ts";

export interface ImportSettings extends OwnerSettings {
  from: string;
  headers: Headers;
}

export interface Tally extends Record<ImportOutcome, number> {
  /** Of the imported threads, those that were waiting for an answer. */
  waiting: number;
  /** Of the imported threads, those that have an owner although the project has no auth. */
  unseen: number;
  items: number;
  knownItems: number;
  /** Items that an earlier import brought, and that have since been deleted there. */
  removedItems: number;
  failures: number;
}

export interface ImportReport {
  progress(tally: Tally): void;
  /** One thing could not be brought, and the import goes on. */
  failed(what: string, why: string): void;
}

/** Brings another server's threads and memory into the store of these options. It runs no graph and serves nobody. */
export async function importFrom(
  settings: ImportSettings,
  options: Options,
  log: Logger,
  report: ImportReport,
  pools?: Pools,
): Promise<Tally> {
  const source = new Source(settings.from, settings.headers);
  const pod = await openPod({ ...options, role: "gateway", webhooks: [] }, log, pools);
  const tally = {
    imported: 0,
    same: 0,
    kept: 0,
    waiting: 0,
    unseen: 0,
    items: 0,
    knownItems: 0,
    removedItems: 0,
    failures: 0,
  };
  async function tried(what: string, work: () => Promise<unknown>): Promise<void> {
    await work().catch((error: Error) => {
      if (error instanceof StoreUnavailable) throw error;
      tally.failures++;
      report.failed(what, error.message);
    });
    report.progress(tally);
  }

  try {
    for await (const thread of source.threads()) {
      await tried(`thread ${thread.thread_id}`, async () => {
        const { outcome, owner } = await importThread(source, thread, pod.sessions, {
          ...settings,
          secured: options.secured,
        });
        tally[outcome]++;
        if (outcome !== "imported") return;
        if (thread.status === "interrupted") tally.waiting++;
        if (!options.secured && owner !== ANONYMOUS.id) tally.unseen++;
      });
    }
    // Graphs build namespaces from `assistant_id`, which for a graph is a UUID there and its name here.
    const names = new Map(options.graphs.map(({ name }) => [graphUuid(name), name]));
    const batch = (operations: MemoryOperation[]) =>
      useLongTermStore({ options, memory: pod.memory }, operations, { owner: undefined });
    const items = new ItemImport(source, pod.store.memory, batch, names);
    const nameOf = ({ namespace, key }: { namespace: string[]; key: string }) =>
      `item ${JSON.stringify([...namespace, key])}`;
    await tried("memory", async () => {
      for await (const item of source.items())
        await tried(nameOf(item), async () => tally[(await items.bring(item)) ? "items" : "knownItems"]++);
      for await (const item of items.missing())
        await tried(nameOf(item), async () => (await items.removeIfGone(item)) && tally.removedItems++);
    });
    return tally;
  } finally {
    await pod.sessions.drain(0);
    await pod.close();
  }
}

async function importThread(
  source: Source,
  { thread_id, status, metadata, created_at, updated_at }: SourceThread,
  sessions: Sessions,
  settings: ImportSettings & { secured: boolean },
): Promise<{ outcome: ImportOutcome; owner: string }> {
  if (status === "busy") throw new Error("It is running. Import again when it has finished.");
  const state = await source.state(thread_id);
  const owner = ownerOf({ ofThread: metadata ?? {}, ofCheckpoint: state.metadata ?? {} }, settings, settings.secured);
  const graph = [metadata?.graph_id, state.metadata?.graph_id].find((each) => typeof each === "string") ?? "";
  const given = state.values ?? {};
  if (!isFields(given)) throw new ProtocolError("bad_request", "Its state is not an object of fields.");
  const values = Array.isArray(given.messages) ? { ...given, messages: importedMessages(given.messages) } : given;
  // The source's id must be one that clients can name.
  parseCommand({ type: "delete", thread_id });
  const outcome = await sessions.import(thread_id, {
    owner,
    graph,
    metadata: metadata ?? {},
    values,
    version: state.checkpoint?.checkpoint_id ?? "",
    createdAt: created_at,
    activeAt: updated_at,
  });
  return { outcome, owner };
}
