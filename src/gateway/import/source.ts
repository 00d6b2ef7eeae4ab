import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod/mini";
import { parseWith } from "../../protocol/parse.ts";
import { fieldsSchema } from "../../protocol/view.ts";

const PAGE = 50;
const TRIES = 4;
const PATIENCE_MS = 120_000;

const time = z.pipe(z.string(), z.transform(Date.parse)).check(z.refine(Number.isFinite, "expected a time"));
const threadSchema = z.object({
  thread_id: z.string(),
  created_at: time,
  updated_at: time,
  status: z.string(),
  metadata: z.nullish(fieldsSchema),
});
const stateSchema = z.object({
  values: z.unknown(),
  metadata: z.nullish(fieldsSchema),
  checkpoint: z.nullish(z.object({ checkpoint_id: z.nullish(z.string()) })),
});
const itemSchema = z.object({
  namespace: z.array(z.string()),
  key: z.coerce.string(),
  value: z.unknown(),
  created_at: time,
  updated_at: time,
});

export type SourceThread = z.infer<typeof threadSchema>;
export type SourceState = z.infer<typeof stateSchema>;
export type SourceItem = z.infer<typeof itemSchema>;

/** Another server of LangGraph's API. It is only read. */
export class Source {
  /** Stands for the server and the credentials, since other credentials may be shown other things. */
  readonly id: string;
  readonly #url: string;
  readonly #headers: Headers;

  constructor(url: string, headers: Headers) {
    const parsed = URL.canParse(url) ? new URL(url) : undefined;
    if (!parsed || !/^https?:$/.test(parsed.protocol) || parsed.username || parsed.password)
      throw new Error(
        "--from is a URL such as http://localhost:2024, with no password. Give credentials with --header.",
      );
    this.#url = (parsed.origin + parsed.pathname).replace(/\/$/, "");
    this.#headers = new Headers([...headers, ["content-type", "application/json"]]);
    this.id = createHash("sha256")
      .update(JSON.stringify([this.#url, ...headers]))
      .digest("base64url");
  }

  /** Oldest first, so that a thread which is made meanwhile moves no other to an earlier page. */
  threads(): AsyncIterable<SourceThread> {
    const query = { sort_by: "created_at", sort_order: "asc", select: Object.keys(threadSchema.shape) };
    return pages((page) => this.#ask(z.array(threadSchema), "/threads/search", { ...query, ...page }));
  }

  state(thread: string): Promise<SourceState> {
    return this.#ask(stateSchema, `/threads/${encodeURIComponent(thread)}/state`);
  }

  items(): AsyncIterable<SourceItem> {
    const [schema, query] = [z.object({ items: z.array(itemSchema) }), { namespace_prefix: [], refresh_ttl: false }];
    return pages(async (page) => (await this.#ask(schema, "/store/items/search", { ...query, ...page })).items);
  }

  /** One of LangGraph's servers answers null for an item that it lacks, and the other 404. */
  async hasItem({ namespace, key }: Pick<SourceItem, "namespace" | "key">): Promise<boolean> {
    const query = new URLSearchParams({ namespace: namespace.join("."), key, refresh_ttl: "false" });
    const url = `${this.#url}/store/items?${query.toString()}`;
    const response = await this.#fetch(url, undefined);
    if (response.status !== 404) return (await this.#read(z.nullable(itemSchema), url, response)) !== null;
    await response.body?.cancel();
    return false;
  }

  async #ask<Output>(schema: z.ZodMiniType<Output>, path: string, body?: object): Promise<Output> {
    const url = this.#url + path;
    return this.#read(schema, url, await this.#fetch(url, body));
  }

  async #read<Output>(schema: z.ZodMiniType<Output>, url: string, response: Response): Promise<Output> {
    const text = await response.text();
    if (!response.ok) {
      const hint = response.status === 401 || response.status === 403 ? " Give credentials with --header." : "";
      const said = response.headers.get("location") ?? text.replaceAll(/\s+/g, " ").slice(0, 200);
      throw new Error(`${url} answered ${response.status}: ${said}${hint}`);
    }
    const refuse = (problem: string) => new Error(`${url} did not answer as a LangGraph server does: ${problem}.`);
    if (!response.headers.get("content-type")?.includes("json")) throw refuse("it is not JSON");
    return parseWith(schema, JSON.parse(text), refuse);
  }

  /** A redirect is not followed, as it would take the credentials to another server. */
  async #fetch(url: string, body: object | undefined): Promise<Response> {
    const request = {
      headers: this.#headers,
      redirect: "manual",
      ...(body && { method: "POST", body: JSON.stringify(body) }),
    } as const;
    for (let tried = 1; ; tried++) {
      const response = await fetch(url, { ...request, signal: AbortSignal.timeout(PATIENCE_MS) }).catch(
        (error: Error) => {
          throw new Error(
            `Cannot reach ${url}: ${(error.cause as NodeJS.ErrnoException | undefined)?.code ?? error.message}.`,
          );
        },
      );
      if (![429, 502, 503, 504].includes(response.status) || tried === TRIES) return response;
      await response.body?.cancel();
      await sleep(1000 * Math.min(60, Number(response.headers.get("retry-after")) || tried));
    }
  }
}

/** A server may cut a page short, so only an empty one is the end. */
async function* pages<Each>(read: (page: { limit: number; offset: number }) => Promise<Each[]>): AsyncIterable<Each> {
  for (let offset = 0, page; (page = await read({ limit: PAGE, offset })).length > 0; offset += page.length)
    yield* page;
}
