import type { Item } from "@langchain/langgraph";
import type { Fields } from "../protocol/view.ts";
import type { AssistantAction, Ruling } from "../sessions/access/langgraph-auth.ts";
import type { ScheduleDetails } from "../sessions/schedules/details.ts";

// What a gateway has beside threads, as one caller may use it. The names of fields are those of LangGraph's API.

export interface Paging {
  limit: number;
  offset: number;
}

interface ItemAddress {
  namespace: string[];
  key: string;
}

interface Reading {
  refresh_ttl?: boolean | undefined;
}

/** The long-term store. Each method first asks the `Auth` object's handler for it. */
export interface DialectMemory {
  get(asked: ItemAddress & Reading): Promise<Item | null>;
  put(
    asked: ItemAddress & { value: Fields; index?: false | string[] | undefined; ttl?: number | null | undefined },
  ): Promise<void>;
  delete(asked: ItemAddress): Promise<void>;
  search(
    asked: { namespace: string[]; filter?: Fields | undefined; query?: string | undefined } & Paging & Reading,
  ): Promise<(Item & { score?: number })[]>;
  namespaces(
    asked: { namespace?: string[] | undefined; suffix?: string[] | undefined; max_depth?: number | undefined } & Paging,
  ): Promise<string[][]>;
}

/** A graph with saved context. Each graph is also an assistant with none, whose id is the graph's name. */
export interface Assistant {
  assistant_id: string;
  graph_id: string;
  name: string;
  description: string | null;
  config: Fields & { configurable?: Fields | undefined };
  context: Fields;
  metadata: Fields;
  version: number;
  created_at: string;
  updated_at: string;
}

/** An assistant as an update left it. `created_at` is the time of that update. */
export type AssistantVersion = Omit<Assistant, "updated_at">;

export type AssistantChange = {
  [Field in "graph_id" | "name" | "description" | "config" | "context" | "metadata"]?: Assistant[Field] | undefined;
};

export interface AssistantQuery extends Paging {
  graph_id?: string | undefined;
  name?: string | undefined;
  metadata?: Fields | undefined;
  sort_by?: "assistant_id" | "graph_id" | "name" | "created_at" | "updated_at" | undefined;
  sort_order?: "asc" | "desc" | undefined;
}

export interface DialectAssistants {
  get(id: string): Promise<Assistant>;
  search(query: AssistantQuery): Promise<{ assistants: Assistant[]; total: number }>;
  create(
    given: AssistantChange & { graph_id: string; assistant_id?: string | undefined; if_exists?: string | undefined },
  ): Promise<Assistant>;
  update(id: string, change: AssistantChange): Promise<Assistant>;
  delete(id: string): Promise<void>;
  /** The versions that are kept, latest first. */
  versions(id: string): Promise<AssistantVersion[]>;
  setLatest(id: string, version: number): Promise<Assistant>;
  /** These three tell what the graph's rules allow of its schemas, its nodes and edges, and its subgraphs' schemas. */
  schemas(id: string): Promise<Fields>;
  drawing(id: string, xray: boolean | number): Promise<Fields>;
  subgraphs(id: string, namespace: string | undefined, recurse: boolean): Promise<Fields>;
}

export interface DialectCrons {
  /** The caller's own schedules that repeat, in all threads. */
  all(): Promise<ScheduleDetails[]>;
  /** Asks the `Auth` object's handler, which may change `value`. */
  ask(action: AssistantAction, value: Fields): Promise<Ruling>;
}
