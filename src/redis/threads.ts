import { nanoid } from "nanoid";
import type { AppendName, Entry, Hint, Listing } from "../store/store.ts";
import type {
  Changes,
  CopyMark,
  Indexes,
  Interpreter,
  LastWrite,
  ReadPiece,
  WholeThread,
  WholeThreads,
} from "../store/whole.ts";
import { LOG_NAMES, piecesOf } from "../store/whole.ts";
import type { Keys } from "./keys.ts";
import type { Router } from "./router.ts";
import { VIEW } from "./scripts.ts";
import type { THREAD_SCRIPTS } from "./thread-scripts.ts";

type Contents = [
  expiresAt: number | null,
  viewSeq: number,
  user: string,
  debug: string,
  names: string[],
  bodies: (string | number | null)[],
  notes: string[],
];

type Compared = [
  revision: number,
  record: string,
  commit: string,
  wins: number,
  lease: string,
  number: number,
  contents?: Contents,
  oldest?: [user: number, debug: number],
  onlyAppended?: 1,
];

type Script = <Reply>(name: keyof typeof THREAD_SCRIPTS, keys: string[], args: (string | number)[]) => Promise<Reply>;

/** The due index of deleted threads, by when their tombstones go. */
export const TOMBSTONES = "tombstones";

/** How a thread in Redis stands to its copy in Postgres. */
export interface Comparison {
  revision: number;
  record: string;
  commit: string;
  /** False if the thread in Redis does not continue the version that Postgres has. */
  wins: boolean;
  /** The last append under the lease. The lease is empty if nobody holds it. */
  appended: AppendName;
  changes?: Changes;
}

/** Whole threads, and what Redis does as the working set of a Postgres. */
export class RedisThreads implements WholeThreads {
  readonly #redis: Router;
  readonly #keys: Keys;
  readonly #script: Script;

  constructor(redis: Router, keys: Keys, script: Script) {
    this.#redis = redis;
    this.#keys = keys;
    this.#script = script;
  }

  ids(): AsyncIterable<string[]> {
    return this.#redis.scan(this.#keys.marker("").slice(0, -1), "}");
  }

  async lastWrite(thread: string): Promise<LastWrite | undefined> {
    const reply = await this.#script<[number, number, number] | null>("lastWrite", this.#keys.all(thread), []);
    return reply ? { revision: reply[0], seq: reply[1], at: reply[2] } : undefined;
  }

  async read(thread: string): Promise<WholeThread | undefined> {
    const reply = await this.#script<[number, string, Contents] | null>("readThread", this.#keys.all(thread), []);
    return reply ? threadOf(...reply) : undefined;
  }

  async write(thread: string, whole: WholeThread, { hints, listings }: Indexes): Promise<void> {
    // The indexes go first: a thread that is there counts as copied, and would never get them.
    const tombstone = whole.expiresAt === null ? [] : [{ index: TOMBSTONES, name: thread, at: whole.expiresAt }];
    await this.#addHints([...hints, ...tombstone]);
    for (const { directory, at } of listings)
      await this.#redis.send(this.#keys.directory(directory), (redis, key) => redis.zadd(key, "GT", at, thread));
    await this.#write("writeThread", thread, "", { ...whole, commit: "", deferred: [] });
  }

  /**
   * Puts a thread back, unless Redis has held it at any time since `missingAt`, by its own clock. Its deferred documents
   * gather under a key of their own, so that the thread still appears all at once.
   */
  async restore(
    thread: string,
    copy: Changes,
    { hints }: Indexes,
    { missingAt, evenIfFull, read }: { missingAt: number; evenIfFull: boolean; read: ReadPiece },
  ): Promise<boolean> {
    const staged = copy.deferred.length > 0 ? [this.#keys.staged(thread, nanoid(12))] : [];
    for (const names of piecesOf(copy.deferred)) {
      const piece = await read(names);
      if (!piece) return false;
      await this.#script(evenIfFull ? "stageEvenIfFull" : "stage", staged, [...piece].flat());
    }
    await this.#addHints(hints);
    return this.#write(evenIfFull ? "writeThreadEvenIfFull" : "writeThread", thread, missingAt, copy, staged);
  }

  /** Resolves with nothing if Redis lacks the thread. The changes come too if `unchanging` is given. */
  async compare(
    thread: string,
    mark: CopyMark | undefined,
    unchanging?: Interpreter["unchanging"],
  ): Promise<Comparison | undefined> {
    const kind = mark?.deleted ? "deleted" : mark?.foreign ? "foreign" : "";
    const heads = LOG_NAMES.flatMap((log) => (mark ? [mark.heads[log].seq, mark.heads[log].at] : []));
    const reply = await this.#script<Compared | null>("compare", this.#keys.all(thread), [
      nanoid(12),
      unchanging ? JSON.stringify(unchanging) : "",
      ...(mark ? [mark.commit, mark.revision, kind, mark.viewSeq, ...heads, mark.notes] : []),
    ]);
    if (!reply) return undefined;
    const [revision, record, commit, wins, lease, number, contents, oldest, onlyAppended] = reply;
    const changes = contents && {
      ...threadOf(revision, record, contents),
      commit,
      deferred: deferredIn(contents),
      oldest: oldest && { user: oldest[0], debug: oldest[1] },
      onlyAppended: onlyAppended && (true as const),
    };
    return { revision, record, commit, wins: wins === 1, appended: { lease, number }, changes };
  }

  /** Removes the thread, unless it has changed since the given commit. */
  async drop(thread: string, commit: string): Promise<boolean> {
    return (await this.#script("dropThread", this.#keys.all(thread), [commit])) === 1;
  }

  /** Marks this Redis as the working set of a Postgres, unless it has a mark already. Resolves with the mark that holds. */
  async claim(deployment: string): Promise<string> {
    return this.#script("claim", [this.#keys.postgres], [deployment]);
  }

  /** Makes a hint due `ms` from now. If the hint exists, `keep` says which of the two times wins. */
  async schedule({ index, name }: Hint, ms: number, keep: "own" | "earlier" | "later"): Promise<void> {
    const flag = { own: "NX", earlier: "LT", later: "GT" }[keep];
    await this.#script("schedule", [this.#keys.due(index)], [flag, ms, name, "from now"]);
  }

  /** The names of the hints that come due first. */
  firstHints(index: Hint["index"], limit: number): Promise<string[]> {
    return this.#redis.send(this.#keys.due(index), (redis, key) => redis.zrange(key, 0, String(limit - 1)));
  }

  /** For how long the first hint has been due. It is at most 0 if none is. */
  overdueMs(index: Hint["index"]): Promise<number> {
    return this.#script("overdue", [this.#keys.due(index)], []);
  }

  async listing(directory: string, thread: string): Promise<Listing | undefined> {
    const at = await this.#redis.send(this.#keys.directory(directory), (redis, key) => redis.zscore(key, thread));
    return at === null ? undefined : { thread, at: Number(at) };
  }

  async #addHints(hints: Indexes["hints"]): Promise<void> {
    const add = ({ index, name, at }: Indexes["hints"][number]) =>
      this.#script("schedule", [this.#keys.due(index)], ["LT", at, name]);
    await Promise.all(hints.map(add));
  }

  async #write(
    script: "writeThread" | "writeThreadEvenIfFull",
    thread: string,
    missingAt: number | "",
    copy: Changes,
    staged: string[] = [],
  ) {
    const { revision, record, expiresAt, view, notes, commit, logs, documents } = copy;
    const head = [missingAt, revision, record, expiresAt ?? "", view?.seq ?? "", notes.join("\n"), commit];
    const lines = LOG_NAMES.map((log) => logs[log].map(({ seq, at, event }) => `${seq}-${at}\n${event}`).join("\n"));
    const pairs = [...documents, [VIEW, view?.text]].flatMap(([name, body]) => (body ? [name!, body] : []));
    const args = [...head, ...lines, copy.deferred.length, ...pairs];
    return (await this.#script(script, [...this.#keys.all(thread), ...staged], args)) === 1;
  }
}

function threadOf(revision: number, record: string, contents: Contents): WholeThread {
  const [expiresAt, seq, user, debug, names, bodies, notes] = contents;
  const documents = new Map<string, string | null>();
  for (const [index, body] of bodies.entries()) if (typeof body !== "number") documents.set(names[index]!, body);
  const text = documents.get(VIEW);
  documents.delete(VIEW);
  const logs = { user: entriesOf(user), debug: entriesOf(debug) };
  return { revision, record, expiresAt, logs, view: text ? { seq, text } : null, documents, notes };
}

function deferredIn([, , , , names, bodies]: Contents): Changes["deferred"] {
  return bodies.flatMap((bytes, index) => (typeof bytes === "number" ? [[names[index]!, bytes] as const] : []));
}

/** Reads lines that alternate between an entry's id and its event. */
export function entriesOf(text: string): Entry[] {
  const lines = text.split("\n");
  const entries: Entry[] = [];
  for (let line = 1; line < lines.length; line += 2) {
    const id = lines[line - 1]!;
    const dash = id.indexOf("-");
    entries.push({ seq: Number(id.slice(0, dash)), at: Number(id.slice(dash + 1)), event: lines[line]! });
  }
  return entries;
}
