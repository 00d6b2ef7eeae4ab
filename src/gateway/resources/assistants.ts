import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type {
  Assistant,
  AssistantChange,
  AssistantQuery,
  AssistantVersion,
  DialectAssistants,
} from "../../dialects/resources.ts";
import { graphUuid } from "../../graphs/loading/graph-uuid.ts";
import type { GraphTerms } from "../../graphs/port.ts";
import type { OwnRecords } from "../../memory/own-records.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { badField } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Principal } from "../../sessions/access/access.ts";
import { askHandler, matchesFilter, type AssistantAction, type Ruling } from "../../sessions/access/langgraph-auth.ts";
import type { InTurn } from "../../sessions/delivery/snapshots.ts";
import type { Options } from "../options.ts";
import type { Services } from "../services.ts";

const ASSISTANTS_PER_OWNER = 1000;
const ASSISTANT_BYTES = 64 * 1024;
/** How much is kept of an assistant's other versions. The oldest are dropped first. */
const VERSIONS = { count: 100, bytes: 256 * 1024 };
const STARTED = new Date().toISOString();

type Graph = { name: string; terms: GraphTerms };

/** An assistant with its versions, latest first. One that was never updated has no list. */
type Stored = Assistant & { versions?: AssistantVersion[] };

/**
 * Assistants, as one caller may use them. A saved one is its creator's, unless a handler's filter says whose it is.
 * Those that stand for the graphs are everyone's, and no handler hides them, as every client needs one to run a graph.
 */
export class Assistants implements DialectAssistants {
  readonly #options: Options;
  readonly #graphs: Graph[];
  readonly #records: OwnRecords<Stored>;
  readonly #principal: Principal;
  readonly #inTurn: InTurn;

  constructor({ options, assistants, sessions }: Services, principal: Principal, inTurn: InTurn) {
    this.#options = options;
    this.#graphs = sessions.graphsFor(principal).graphs.map((name) => ({ name, terms: sessions.termsOf(name) }));
    this.#records = assistants;
    this.#principal = principal;
    this.#inTurn = inTurn;
  }

  async get(id: string): Promise<Assistant> {
    const graph = this.#graphNamed(id);
    return graph ? ofGraph(graph.name) : current((await this.#saved("read", { assistant_id: id })).value);
  }

  async search(query: AssistantQuery): Promise<{ assistants: Assistant[]; total: number }> {
    const { graph_id, metadata = {}, name = "", limit, offset, sort_by, sort_order } = query;
    const ruling = await this.#ask("search", { graph_id, metadata: structuredClone(metadata), limit, offset });
    const wanted = (each: Assistant) =>
      each.graph_id === (graph_id ?? each.graph_id) &&
      each.name.toLowerCase().includes(name.toLowerCase()) &&
      Object.entries(metadata).every(([key, value]) => isDeepStrictEqual(each.metadata[key], value));
    // Only what they are sorted by is held of all that match, and the page is read again.
    const found: { id: string; by: string }[] = [];
    const add = (each: Assistant) => found.push({ id: each.assistant_id, by: each[sort_by ?? "created_at"] });
    if (ruling !== false)
      await this.#scan(ruling ? undefined : this.#principal.id, (each) => {
        if (this.#usable(each) && wanted(each) && matchesFilter(each.metadata, ruling ?? {})) add(each);
      });
    found.reverse();
    for (const each of this.#graphs.map((graph) => ofGraph(graph.name)).filter(wanted)) add(each);
    found.sort((one, other) => (sort_order === "asc" ? 1 : -1) * one.by.localeCompare(other.by));
    const read = async ({ id }: { id: string }) =>
      this.#graphNamed(id) ? ofGraph(id) : (await this.#records.get(id))?.value;
    const page = await this.#inTurn(query, () => Promise.all(found.slice(offset, offset + limit).map(read)));
    return { assistants: page.filter((each) => each !== undefined).map(current), total: found.length };
  }

  async create(given: Parameters<DialectAssistants["create"]>[0]): Promise<Assistant> {
    const { assistant_id = randomUUID(), if_exists = "raise", name = "Untitled", ...change } = given;
    const value = { ...change, assistant_id, if_exists, name, metadata: { ...change.metadata } };
    const ruling = await this.#ask("create", value);
    if (ruling === false) throw new ProtocolError("forbidden", "You may not create assistants.");
    const taken = new ProtocolError("conflict", `The assistant ${assistant_id} already exists.`);
    if (this.#options.graphs.some(({ name }) => standsFor(assistant_id, name))) throw taken;
    const now = new Date().toISOString();
    const blank = { ...ofGraph(assistant_id), created_at: now, updated_at: now };
    const assistant = this.#checked(blank, { ...change, name, metadata: value.metadata });
    const owner = this.#principal.id;
    let found = await this.#records.get(assistant_id);
    if (!found) {
      await this.#refuseTooMany(owner);
      await this.#records.put(owner, assistant_id, assistant, true);
      found = await this.#records.get(assistant_id);
      if (found?.owner === owner && found.value.created_at === now) return found.value;
    }
    if (found && if_exists === "do_nothing" && this.#allows(found, ruling)) return current(found.value);
    throw taken;
  }

  async update(id: string, change: AssistantChange): Promise<Assistant> {
    const asked = { ...change, assistant_id: id, metadata: { ...change.metadata } };
    const { owner, value: old, ruling } = await this.#saved("update", asked);
    const metadata = { ...old.metadata, ...asked.metadata, ...pinned(old, ruling) };
    const earlier = versionsOf(old);
    const next = { ...current(old), version: earlier[0]!.version + 1, updated_at: new Date().toISOString() };
    const assistant = this.#checked(next, { ...change, metadata });
    await this.#records.put(owner, id, { ...assistant, versions: bounded([versionOf(assistant), ...earlier]) });
    return assistant;
  }

  async versions(id: string): Promise<AssistantVersion[]> {
    const graph = this.#graphNamed(id);
    if (graph) return versionsOf(ofGraph(graph.name));
    const { value, ruling } = await this.#saved("read", { assistant_id: id });
    return versionsOf(value).filter(({ metadata }) => matchesFilter(metadata, ruling || {}));
  }

  async setLatest(id: string, version: number): Promise<Assistant> {
    const { owner, value: old, ruling } = await this.#saved("update", { assistant_id: id, version, metadata: {} });
    const versions = versionsOf(old);
    const chosen = versions.find((each) => each.version === version && matchesFilter(each.metadata, ruling || {}));
    if (!chosen) throw new ProtocolError("not_found", `The assistant ${id} has no version ${version}.`);
    const times = { created_at: old.created_at, updated_at: new Date().toISOString() };
    const assistant = this.#checked(
      { ...chosen, ...times },
      { metadata: { ...chosen.metadata, ...pinned(old, ruling) } },
    );
    await this.#records.put(owner, id, { ...assistant, versions });
    return assistant;
  }

  async delete(id: string): Promise<void> {
    await this.#records.remove((await this.#saved("delete", { assistant_id: id })).owner, id);
  }

  async schemas(id: string): Promise<Fields> {
    return (await this.#described(id)).terms.schemas();
  }

  async drawing(id: string, xray: boolean | number): Promise<Fields> {
    const graph = await this.#described(id);
    if (!graph.terms.open && (!graph.terms.debug || this.#options.secured)) return outlineOf(graph.name);
    return graph.terms.drawing(xray);
  }

  async subgraphs(id: string, namespace: string | undefined, recurse: boolean): Promise<Fields> {
    const graph = await this.#described(id);
    if (graph.terms.open) return graph.terms.subgraphs(namespace, recurse);
    const { name } = graph;
    throw new ProtocolError(
      "forbidden",
      `The subgraphs of "${name}" are private. The rule graphs.${name}.open shows them.`,
    );
  }

  async #described(id: string): Promise<Graph> {
    const graph = this.#graphNamed(id);
    if (!graph) return this.#graphNamed((await this.get(id)).graph_id)!;
    if ((await this.#ask("read", { assistant_id: id })) !== false) return graph;
    throw new ProtocolError("forbidden", `You may not read the assistant ${id}.`);
  }

  /** To a caller who may not have it, an assistant does not exist. */
  async #saved(action: AssistantAction, value: Fields & { assistant_id: string }) {
    const id = value.assistant_id;
    if (this.#graphNamed(id))
      throw new ProtocolError("forbidden", `The assistant ${id} stands for a graph, and stays as it is. Create one.`);
    const found = id.length <= 128 ? await this.#records.get(id) : undefined;
    const ruling = found && (await this.#ask(action, value));
    if (found && this.#allows(found, ruling)) return { ...found, ruling };
    const names = this.#graphs.map(({ name }) => name).join(", ");
    throw new ProtocolError("not_found", `There is no assistant ${id.slice(0, 200)}. Use one of: ${names}.`);
  }

  #allows({ owner, value }: { owner: string; value: Assistant }, ruling: Ruling): boolean {
    if (ruling === false || !this.#usable(value)) return false;
    return ruling ? matchesFilter(value.metadata, ruling) : owner === this.#principal.id;
  }

  #usable({ graph_id, assistant_id }: Assistant): boolean {
    return this.#graphNamed(graph_id) !== undefined && !this.#graphNamed(assistant_id);
  }

  /** Each run checks the context again, so this only refuses early what no run would take. */
  #checked(old: Assistant, change: AssistantChange): Assistant {
    const assistant = {
      ...old,
      ...Object.fromEntries(Object.entries(change).filter(([, value]) => value !== undefined)),
    };
    const graph = this.#graphNamed(assistant.graph_id);
    if (!graph) throw new ProtocolError("not_found", `There is no graph ${assistant.graph_id.slice(0, 200)}.`);
    const fields = Object.keys({ ...assistant.config.configurable, ...assistant.context });
    const unlisted = fields.find((field) => !graph.terms.takesContext(field));
    if (unlisted !== undefined) {
      const shown = unlisted.slice(0, 200);
      throw badField(`context.${shown}`, `Clients may not set "${shown}". List it in graphs.${graph.name}.context.`);
    }
    if (Buffer.byteLength(JSON.stringify(assistant)) <= ASSISTANT_BYTES) return { ...assistant, graph_id: graph.name };
    throw new ProtocolError("limit", `An assistant is at most ${ASSISTANT_BYTES} bytes as JSON.`);
  }

  async #refuseTooMany(owner: string): Promise<void> {
    if ((await this.#scan(owner)) >= ASSISTANTS_PER_OWNER)
      throw new ProtocolError("limit", `You have ${ASSISTANTS_PER_OWNER} assistants, which is the most. Delete one.`);
  }

  /** Visits one owner's assistants, or everyone's, and says how many there are. */
  #scan(owner: string | undefined, visit?: (assistant: Assistant) => void): Promise<number> {
    return this.#inTurn(Symbol(), async (charge) => {
      let count = 0;
      for await (const each of this.#records.all(owner, charge)) {
        visit?.(each);
        if (++count % 100 === 0) await nextTurn();
      }
      return count;
    });
  }

  #graphNamed(name: string): Graph | undefined {
    return this.#graphs.find((graph) => standsFor(name, graph.name));
  }

  async #ask(action: AssistantAction, value: Fields): Promise<Ruling> {
    const [{ langgraphAuth }, { claims }] = [this.#options, this.#principal];
    return claims && langgraphAuth && askHandler(langgraphAuth, "assistants", action, value, claims);
  }
}

function current({ versions: _, ...assistant }: Stored): Assistant {
  return assistant;
}

function versionOf({ updated_at, ...assistant }: Assistant): AssistantVersion {
  return { ...assistant, created_at: updated_at };
}

function versionsOf(stored: Stored): AssistantVersion[] {
  return stored.versions ?? [versionOf(stored)];
}

function bounded(versions: AssistantVersion[]): AssistantVersion[] {
  let bytes = 0;
  return versions
    .slice(0, VERSIONS.count)
    .filter((each) => (bytes += Buffer.byteLength(JSON.stringify(each))) <= VERSIONS.bytes);
}

/** The metadata that a handler's filter goes by, which a change must leave as it is. */
function pinned({ metadata }: Assistant, ruling: Ruling): Fields {
  return Object.fromEntries(Object.entries(metadata).filter(([key]) => ruling && key in ruling));
}

/** The drawing of a graph whose nodes are private. Some clients ask for a drawing before every run. */
function outlineOf(name: string): Fields {
  const ends = ["__start__", "__end__"].map((id) => ({ id, type: "schema", data: id }));
  const edges = [
    { source: "__start__", target: name },
    { source: name, target: "__end__" },
  ];
  return { nodes: [ends[0], { id: name, type: "runnable", data: { name } }, ends[1]], edges };
}

function standsFor(id: string, graph: string): boolean {
  return id === graph || (id.length === 36 && id === graphUuid(graph));
}

function ofGraph(name: string): Assistant {
  return {
    assistant_id: name,
    graph_id: name,
    name,
    description: null,
    config: {},
    context: {},
    metadata: { created_by: "system" },
    version: 1,
    created_at: STARTED,
    updated_at: STARTED,
  };
}
