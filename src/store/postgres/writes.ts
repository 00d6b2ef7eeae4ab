import { hash } from "node:crypto";
import type { Append, Commit, CommitOutcome, Documents, LogName, Position } from "../store.ts";
import { entriesFrom } from "../store.ts";
import { Batcher, inLockOrder } from "./batcher.ts";
import type { Bus } from "./bus.ts";
import { escapeName, type Database } from "./database.ts";

/** A write of more characters than this is a statement of its own, so that other threads do not wait behind it. */
export const LARGE = 128 * 1024;

/** What a write added to a log: the last seq before and after it, and the time before and after it. */
type Added = [after: number, last: number, previousAt: number, at: number];
type Written<Refusal> = { user: Added; debug?: Added } | "repeated" | Refusal;

/** One of the cases of the function `write`. */
export interface Write {
  do: "commit" | "append" | "renew" | "list" | "unlist" | "moveHint" | "dropHint" | "post";
  thread?: string;
  /** The name of a hint. It begins with its thread's id, so it sorts beside that thread's writes. */
  name?: string;
  [field: string]: unknown;
}

/** Writes that need no flush to disk. A hint that comes back after a crash is dropped again, and a notice is not stored. */
const UNFLUSHED = new Set<Write["do"]>(["dropHint", "post"]);
const WITHOUT_FLUSH = " FROM set_config('synchronous_commit', 'off', true)";

interface Encoded {
  thread: string;
  flush: boolean;
  json: string;
}

interface Tokens {
  thread: string;
  append: Append;
  lines: string;
}

/** All of a pod's writes, gathered into few transactions. */
export class Writes {
  readonly #database: Database;
  readonly #bus: Bus;
  readonly #writes = new Batcher(inLockOrder((writes: Encoded[]) => this.#write(writes)));
  /** Renewals have a batch of their own, so that no crowd of commands can cost a run its lease. */
  readonly #renewals = new Batcher(inLockOrder((writes: Encoded[]) => this.#write(writes)));
  readonly #tokens = new Batcher(inLockOrder((appends: Tokens[]) => this.#appendEvents(appends)));

  constructor(database: Database, bus: Bus) {
    this.#database = database;
    this.#bus = bus;
  }

  async send<Reply>(write: Write): Promise<Reply> {
    const encoded = {
      thread: write.thread ?? write.name ?? "",
      flush: !UNFLUSHED.has(write.do),
      json: JSON.stringify(write),
    };
    if (write.do === "renew") return (await this.#renewals.add(encoded)) as Reply;
    if (encoded.json.length <= LARGE) return (await this.#writes.add(encoded)) as Reply;
    return (await this.#write([encoded], "large"))[0] as Reply;
  }

  async commit(thread: string, commit: Commit): Promise<CommitOutcome> {
    const { documents, listed, events, previous } = commit;
    const written = await this.send<Written<"conflict" | "refused">>({
      ...commit,
      do: "commit",
      thread,
      previous: previous && hash("sha256", previous),
      documents: pairs(documents),
      listed: listed && { ...listed, directory: escapeName(listed.directory) },
    });
    return typeof written === "string" ? written : this.#added(thread, "user", written.user, events);
  }

  async append(thread: string, append: Append): Promise<Position | "repeated" | "refused"> {
    const { events, debug, notes, documents } = append;
    const lines = debug.length + notes.length + documents.size === 0 && events.join("\n");
    const added = lines && lines.length <= LARGE && (await this.#tokens.add({ thread, append, lines }));
    if (added) return this.#added(thread, "user", added, events);

    // The batch of tokens does not say why it left an append out. Sending the append alone gives the reason.
    const written = await this.send<Written<"refused">>({
      ...append,
      do: "append",
      thread,
      documents: pairs(documents),
    });
    if (typeof written === "string") return written;
    this.#added(thread, "debug", written.debug!, debug);
    return this.#added(thread, "user", written.user, events);
  }

  #added(thread: string, log: LogName, [after, seq, previousAt, at]: Added, events: readonly string[]): Position {
    this.#bus.stored(thread, log, { entries: entriesFrom(after + 1, at, events), previousAt });
    return { seq, at };
  }

  async #write(writes: Encoded[], how: "promptly" | "large" = "promptly"): Promise<unknown[]> {
    const flush = writes.some((write) => write.flush);
    const text = `SELECT ${this.#database.schema}.write($1, $2)`;
    const sql = flush ? { name: "write", text } : { name: "write_unflushed", text: text + WITHOUT_FLUSH };
    const list = `[${writes.map(({ json }) => json).join()}]`;
    return (await this.#database[how](sql, [this.#bus.pod, list])).map(([reply]) => reply);
  }

  async #appendEvents(appends: Tokens[]): Promise<(Added | undefined)[]> {
    const [[reply]] = (await this.#database.promptly(
      { name: "append_events", text: `SELECT ${this.#database.schema}.append_events($1, $2, $3, $4, $5)` },
      [
        this.#bus.pod,
        appends.map(({ thread }) => thread),
        appends.map(({ append }) => append.lease),
        appends.map(({ append }) => append.number),
        appends.map(({ lines }) => lines),
      ],
    )) as [[string | null]];
    const stored: (Added | undefined)[] = [];
    for (const line of reply?.split("\n") ?? []) {
      const [place, ...added] = line.split(" ").map(Number);
      stored[place! - 1] = added as Added;
    }
    return stored;
  }
}

export function pairs(documents: Documents): [string, string | null][] {
  return Array.from(documents, ([name, body]) => [escapeName(name), body]);
}
