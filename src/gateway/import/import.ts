import type { Logger } from "pino";
import { userIdIn } from "../../graphs/internals/config.ts";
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
import { useLongTermStore } from "../resources/memory.ts";
import { importedMessages } from "./messages.ts";
import { Source, type SourceItem, type SourceThread } from "./source.ts";

export interface ImportSettings {
  from: string;
  headers: Headers;
  /** The key of a thread's metadata that names its owner. */
  ownerKey: string;
  /** The owner of the threads for which the source names none. */
  owner: string | undefined;
}

export interface Tally extends Record<ImportOutcome, number> {
  /** Of the imported threads, those that were waiting for an answer. */
  waiting: number;
  /** Of the imported threads, those that have an owner although the project has no auth. */
  unseen: number;
  items: number;
  knownItems: number;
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
): Promise<Tally> {
  const source = new Source(settings.from, settings.headers);
  const pod = await openPod({ ...options, role: "gateway", webhooks: [] }, log);
  const tally = { imported: 0, same: 0, kept: 0, waiting: 0, unseen: 0, items: 0, knownItems: 0, failures: 0 };
  async function tried(what: string, work: () => Promise<void>): Promise<void> {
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
    await tried("memory", async () => {
      for await (const item of source.items()) {
        await tried(`item ${JSON.stringify([...item.namespace, item.key])}`, async () => {
          const namespace = item.namespace.map((label) => names.get(label) ?? label);
          tally[
            (await importItem(
              { batch: (all) => useLongTermStore({ options, memory: pod.memory }, all, { owner: undefined }) },
              { ...item, namespace },
            ))
              ? "items"
              : "knownItems"
          ]++;
        });
      }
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
  { ownerKey, owner: fallback, secured }: ImportSettings & { secured: boolean },
): Promise<{ outcome: ImportOutcome; owner: string }> {
  if (status === "busy") throw new Error("It is running. Import again when it has finished.");
  const state = await source.state(thread_id);
  const named = [metadata?.[ownerKey], userIdIn(state.metadata), fallback, !secured && ANONYMOUS.id];
  const found = named.find((each) => (typeof each === "string" && each !== "") || typeof each === "number");
  if (found === undefined)
    throw new Error(`Its metadata has no "${ownerKey}". Name the key with --owner-key, or the owner with --owner.`);
  const graph = [metadata?.graph_id, state.metadata?.graph_id].find((each) => typeof each === "string") ?? "";
  const given = state.values ?? {};
  if (!isFields(given)) throw new ProtocolError("bad_request", "Its state is not an object of fields.");
  const values = Array.isArray(given.messages) ? { ...given, messages: importedMessages(given.messages) } : given;
  // The source's id must be one that clients can name.
  parseCommand({ type: "delete", thread_id });
  const owner = String(found as string | number);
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

/** Returns false for an item that is here already, as new as the source's or newer. */
async function importItem(
  store: { batch(operations: MemoryOperation[]): Promise<unknown[]> },
  { namespace, key, value, created_at, updated_at }: SourceItem,
): Promise<boolean> {
  const get: MemoryOperation = { namespace, key, refreshTtl: false };
  const [held] = (await store.batch([get])) as [{ updatedAt: Date } | null];
  if (held && held.updatedAt.getTime() >= updated_at) return false;
  const put: MemoryOperation = {
    namespace,
    key,
    value: value as object,
    times: { created: created_at, updated: updated_at },
  };
  await store.batch([put]);
  return true;
}
