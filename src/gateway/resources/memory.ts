import type { Item } from "@langchain/langgraph";
import type { DialectMemory, Paging } from "../../dialects/resources.ts";
import type { Memory, MemoryCaller, MemoryOperation } from "../../memory/memory.ts";
import { namespaceOf } from "../../memory/names.ts";
import { throughJson } from "../../memory/plain.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Principal } from "../../sessions/access/access.ts";
import { askHandler, handlerFor, matchesFilter, type StoreAction } from "../../sessions/access/langgraph-auth.ts";
import type { InTurn } from "../../sessions/delivery/snapshots.ts";
import type { Options } from "../options.ts";
import type { Services } from "../services.ts";

const ACTIONS: StoreAction[] = ["get", "put", "delete", "search", "list_namespaces"];
/** A handler's filter is applied after the search. These are the numbers of results to fetch, until enough pass. */
const SIFTED = [100, 1000, 10_000];

type Asked<Method extends keyof DialectMemory> = Parameters<DialectMemory[Method]>[0];
type Test = (item: { namespace: string[]; key?: string; value?: Fields }) => boolean;

/** Memory is a graph's private data, so clients reach it only where a handler guards it, or a rule already shows them all. */
export function servesMemory({ secured, langgraphAuth, graphs }: Options): boolean {
  if (!secured) return graphs.some(({ rules }) => rules.open === true || rules.debug === true);
  return ACTIONS.some((action) => langgraphAuth && handlerFor(langgraphAuth, "store", action));
}

/** Carries out operations on the option `store`, which is not divided among users, or else on the gateway's memory. */
export function useLongTermStore(
  { options, memory }: { options: Options; memory: Memory },
  operations: MemoryOperation[],
  caller: MemoryCaller,
): Promise<unknown[]> {
  return options.store?.batch(operations) ?? throughJson(operations, (plain) => memory.batch(plain, caller));
}

/** The long-term store, as far as the `Auth` object's handlers let one caller use it. */
export class GuardedMemory implements DialectMemory {
  readonly #services: Services;
  readonly #principal: Principal;
  readonly #inTurn: InTurn;

  constructor(services: Services, principal: Principal, inTurn: InTurn) {
    this.#services = services;
    this.#principal = principal;
    this.#inTurn = inTurn;
  }

  async get(asked: Asked<"get">): Promise<Item | null> {
    const { namespace, key, passes } = await this.#permit("get", asked);
    const item = await this.#do<Item | null>({ namespace, key, refreshTtl: asked.refresh_ttl });
    // To answer "not found" for someone else's item, and null for none, would tell which keys exist.
    return item && (!passes || passes(item)) ? item : null;
  }

  async put(asked: Asked<"put">): Promise<void> {
    const { namespace, key, value, index, ttl, passes } = await this.#permit("put", asked);
    await this.#refuseOthers({ namespace, key }, passes);
    if (passes?.({ namespace, key, value }) === false)
      throw new ProtocolError("forbidden", "You may not store this item.");
    await this.#do({ namespace, key, value, index, ttl });
  }

  async delete(asked: Asked<"delete">): Promise<void> {
    const { namespace, key, passes } = await this.#permit("delete", asked);
    await this.#refuseOthers({ namespace, key }, passes);
    await this.#do({ namespace, key, value: null });
  }

  async search(asked: Asked<"search">): Promise<Item[]> {
    const { namespace: namespacePrefix, filter, query, passes } = await this.#permit("search", asked);
    const { limit, offset, refresh_ttl: refreshTtl } = asked;
    const inside = (item: Item) => isUnder(item.namespace, namespacePrefix);
    if (!passes)
      return (await this.#do<Item[]>({ namespacePrefix, filter, query, limit, offset, refreshTtl })).filter(inside);
    const read = (limit: number) =>
      this.#do<Item[]>({ namespacePrefix, filter, query, limit, offset: 0, refreshTtl: false });
    const items = await sift(read, (item) => inside(item) && passes(item), asked);
    // Only the items that the caller gets count as read.
    if (refreshTtl !== false) await this.#batch(items.map(({ namespace, key }) => ({ namespace, key, refreshTtl })));
    return items;
  }

  async namespaces(asked: Asked<"namespaces">): Promise<string[][]> {
    const { namespace, suffix, max_depth: maxDepth, passes } = await this.#permit("list_namespaces", asked);
    const matchConditions = [
      { matchType: "prefix" as const, path: namespace ?? [] },
      { matchType: "suffix" as const, path: suffix ?? [] },
    ].filter(({ path }) => path.length > 0);
    const read = (limit: number, offset = 0) => this.#do<string[][]>({ matchConditions, maxDepth, limit, offset });
    const found = passes ? sift(read, (each) => passes({ namespace: each }), asked) : read(asked.limit, asked.offset);
    // A namespace is cut at `maxDepth`, and "*" stands for any label.
    const asAsked = (each: string[]) =>
      each.every((label, index) => [label, "*", undefined].includes(namespace?.[index]));
    return (await found).filter(asAsked);
  }

  /** The request as the handler left it, which may have moved it to another namespace, and the handler's filter if it gave one. */
  async #permit<Value extends { namespace?: string[] | undefined }>(
    action: StoreAction,
    value: Value,
  ): Promise<Value & { passes: Test | undefined }> {
    const { langgraphAuth: auth, secured, graphs } = this.#services.options;
    const { claims } = this.#principal;
    const guarded = auth && claims && handlerFor(auth, "store", action);
    const reads = action !== "put" && action !== "delete";
    // Without auth, the rule `debug` shows memory, and only `open` lets a client change it.
    const free = !secured && (reads || graphs.some(({ rules }) => rules.open === true));
    const ruling = guarded ? await askHandler(auth, "store", action, value, claims) : free ? undefined : false;
    if (ruling === false) throw new ProtocolError("forbidden", `You may not do this in the store: ${action}.`);
    // A store of the application's own may join labels without checking them.
    namespaceOf(value.namespace ?? []);
    const passes: Test | undefined =
      ruling && (({ namespace, key, value }) => matchesFilter({ ...value, namespace, key }, ruling));
    return { ...value, passes };
  }

  async #refuseOthers(address: { namespace: string[]; key: string }, passes: Test | undefined): Promise<void> {
    const item = passes && (await this.#do<Item | null>({ ...address, refreshTtl: false }));
    if (item && !passes(item)) throw new ProtocolError("not_found", "There is no such item that you may change.");
  }

  async #do<Result>(operation: MemoryOperation): Promise<Result> {
    const run = async (scanned?: MemoryCaller["scanned"]) => (await this.#batch([operation], scanned))[0] as Result;
    return "value" in operation ? run() : this.#inTurn(operation, run);
  }

  #batch(operations: MemoryOperation[], scanned?: MemoryCaller["scanned"]): Promise<unknown[]> {
    return useLongTermStore(this.#services, operations, { owner: this.#principal.user?.identity, scanned });
  }
}

/** Some stores compare a prefix as text, so that "ada" finds "adam", though a handler has allowed only the first. */
export function isUnder(namespace: string[], prefix: string[]): boolean {
  return prefix.every((label, index) => label === namespace[index]);
}

async function sift<Each>(
  read: (limit: number) => Promise<Each[]>,
  passes: (each: Each) => boolean,
  { offset, limit }: Paging,
): Promise<Each[]> {
  for (const width of SIFTED) {
    const all = await read(width);
    const passed = all.filter(passes);
    if (passed.length >= offset + limit || all.length < width) return passed.slice(offset, offset + limit);
  }
  throw new ProtocolError(
    "bad_request",
    `Only the first ${SIFTED.at(-1)} results are checked for yours. Name a longer prefix.`,
  );
}
