import type { DueIndex, LogName } from "../store/store.ts";

/** Every key and channel. All of one thread's share a hash tag, so one script can touch them in a cluster. */
export class Keys {
  readonly #prefix: string;

  constructor(prefix: string) {
    this.#prefix = prefix;
  }

  /** A hash: the record and its revision, the lease, each log's head, the view. */
  thread(thread: string): string {
    return `${this.marker(thread)}:state`;
  }

  /**
   * A string that every thread has, by which a scan finds it. When a thread leaves for Postgres, it holds the time of that
   * for a while. In format 1 the thread's hash is here instead, until its next commit moves it.
   */
  marker(thread: string): string {
    return `${this.#prefix}{${thread}}`;
  }

  /** A stream whose entry ids are `<seq>-<time>`, and the channel that announces its new entries. */
  log(thread: string, log: LogName): string {
    return `${this.marker(thread)}:${log}`;
  }

  /** A hash by name. */
  documents(thread: string): string {
    return `${this.marker(thread)}:documents`;
  }

  /** A list. */
  notes(thread: string): string {
    return `${this.marker(thread)}:notes`;
  }

  /** A sorted set of the thread's last commits and what they changed. Only a working set has it. */
  history(thread: string): string {
    return `${this.marker(thread)}:history`;
  }

  /** In the order in which scripts take them. */
  all(thread: string): string[] {
    return [
      this.thread(thread),
      this.log(thread, "user"),
      this.log(thread, "debug"),
      this.documents(thread),
      this.notes(thread),
      this.marker(thread),
      this.history(thread),
    ];
  }

  /** Exists for a short while after that commit was applied. */
  commit(thread: string, id: string): string {
    return `${this.marker(thread)}:commit:${id}`;
  }

  /** A string that expires, which is written only so that a replica can be waited for. */
  waited(thread: string): string {
    return `${this.marker(thread)}:waited`;
  }

  /** A hash that expires: the documents of a thread that is on its way back from Postgres. */
  staged(thread: string, id: string): string {
    return `${this.marker(thread)}:staged:${id}`;
  }

  /** A sorted set of hints by due time. */
  due(index: DueIndex): string {
    return `${this.#prefix}due:${index}`;
  }

  /** A sorted set of threads by last activity. */
  directory(name: string): string {
    return `${this.#prefix}directory:${encodeURIComponent(name)}`;
  }

  /** A part of long-term memory. All share a hash tag, so that an item and its indexes change together in a cluster. */
  memory(part: string): string {
    return `${this.#prefix}memory:{memory}:${part}`;
  }

  /** A channel. */
  topic(name: string): string {
    return `${this.#prefix}topic:${encodeURIComponent(name)}`;
  }

  /** Matches them all, in an ACL rule. */
  get pattern(): string {
    return `${this.#prefix}*`;
  }

  get signals(): string {
    return `${this.#prefix}signals`;
  }

  /** Exists where Redis is a working set, and names its Postgres. */
  get postgres(): string {
    return `${this.#prefix}postgres`;
  }

  get format(): string {
    return `${this.#prefix}format`;
  }
}
