import * as z from "zod/mini";
import { fieldsSchema, threadStatusSchema } from "./view.ts";

export const threadSummarySchema = z.object({
  thread_id: z.string(),
  graph: z.string(),
  title: z.nullable(z.string()),
  /** The start of the first user message. A gateway always sends it; it is optional for rows that programs build. */
  preview: z.optional(z.string()),
  /** The principal who created the thread. A gateway always sends it. */
  owner: z.optional(z.string()),
  status: threadStatusSchema,
  /** The thread is idle, and its last run failed. */
  failed: z.optional(z.literal(true)),
  metadata: fieldsSchema,
  archived: z.boolean(),
  created_at: z.string(),
  updated_at: z.string(),
});
export type ThreadSummary = z.infer<typeof threadSummarySchema>;

/** Whose threads a list has. With neither field, they are the caller's own. */
export const listScopeSchema = z.object({
  /** One field of the option `listBy`, with the value that the threads have in their metadata. */
  group: z.optional(fieldsSchema),
  owner: z.optional(z.string()),
});
export type ListScope = z.infer<typeof listScopeSchema>;

/** The same text for equal scopes. A frame belongs to the list whose key its `scope` has. */
export function listKey({ group, owner }: ListScope = {}): string {
  return canonicalJson({ group, owner });
}

/** The `group` or `owner` that `subscribe_list` gave, if it gave one. */
const scope = z.optional(listScopeSchema);

export const listFrameSchemas = {
  listed: z.object({ type: z.literal("listed"), thread: threadSummarySchema, scope }),
  unlisted: z.object({ type: z.literal("unlisted"), thread_id: z.string(), scope }),
  /** Some changes were lost, so the list must be read again. */
  relist: z.object({ type: z.literal("relist"), scope }),
};

/** What follows `subscribe_list`. */
export type ListFrame = z.infer<(typeof listFrameSchemas)[keyof typeof listFrameSchemas]>;

export interface ListFilter {
  archived?: boolean | undefined;
  metadata?: Record<string, unknown> | undefined;
  query?: string | undefined;
}

/** Whether `list` with this filter has the row. The gateway and a client that keeps a list up to date must agree on it. */
export function matchesList(row: ThreadSummary, { archived = false, metadata = {}, query = "" }: ListFilter): boolean {
  const text = folded(`${row.title ?? ""}\n${row.preview ?? ""}`);
  return (
    row.archived === archived &&
    Object.entries(metadata).every(([key, value]) => canonicalJson(row.metadata[key]) === canonicalJson(value)) &&
    folded(query)
      .split(/\s+/)
      .every((word) => text.includes(word))
  );
}

/** The same for equal JSON, whatever the order of its keys. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_, item: unknown) =>
    typeof item === "object" && item !== null && !Array.isArray(item)
      ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1)))
      : item,
  );
}

/** So that a search finds text in either case, in full-width forms, and with or without its accents. */
function folded(text: string): string {
  return text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .normalize("NFC")
    .toLowerCase();
}
