import { EventEmitter } from "node:events";
import { nanoid } from "nanoid";
import type { Batch, Entry, LogName } from "../store.ts";
import { Batcher } from "./batcher.ts";
import type { Database } from "./database.ts";
import type { NoticeListener } from "./notices.ts";

interface Span {
  thread: string;
  log: string;
  after: number;
  last: number;
}

/**
 * Hands batches and messages to this pod's listeners. A notice's first line names the pod that wrote, and each other
 * line is `topic <JSON>` or says where to look: `<log> <thread> <seq before> <last seq> <time before>`.
 */
export class Bus implements NoticeListener {
  readonly pod = nanoid(8);
  readonly #emitter = new EventEmitter().setMaxListeners(0);
  readonly #spans: Batcher<Span, Entry[]>;

  constructor(database: Database) {
    this.#spans = new Batcher(async (spans) => {
      const rows = await database.promptly<[number, number, number, string]>(
        `SELECT place, seq, at, event
         FROM ROWS FROM (json_to_recordset($1) AS (thread text, log text, after bigint, last bigint))
           WITH ORDINALITY s (thread, log, after, last, place),
           LATERAL (SELECT seq, at, event FROM ${database.schema}.events e
             WHERE e.thread = s.thread AND e.log = s.log AND seq > after AND seq <= last ORDER BY seq) found
         ORDER BY place, seq`,
        [JSON.stringify(spans)],
      );
      const found = spans.map((): Entry[] => []);
      for (const [place, seq, at, event] of rows) found[place - 1]!.push({ seq, at, event });
      return found;
    });
  }

  watch(thread: string, log: LogName, listener: (batch: Batch) => void): () => void {
    return this.#on(`${log} ${thread}`, listener);
  }

  listen(topic: string, listener: (message: string) => void): () => void {
    return this.#on(`topic ${topic}`, listener);
  }

  onGap(listener: () => void): void {
    this.#on("gap", listener);
  }

  /** This pod's own batches need not be read back. */
  stored(thread: string, log: string, batch: Batch): void {
    if (batch.entries.length > 0) this.#emitter.emit(`${log} ${thread}`, batch);
  }

  notice(body: string): void {
    const [pod, ...lines] = body.split("\n");
    for (const line of lines) {
      if (line.startsWith("topic ")) {
        const [topic, message] = JSON.parse(line.slice("topic ".length)) as [string, string];
        this.#emitter.emit(`topic ${topic}`, message);
      } else if (pod !== this.pod) this.#fetch(line);
    }
  }

  gap(): void {
    this.#emitter.emit("gap");
  }

  #fetch(line: string): void {
    const [log = "", thread = "", after, last, previousAt] = line.split(" ");
    if (this.#emitter.listenerCount(`${log} ${thread}`) === 0) return;
    this.#spans.add({ thread, log, after: Number(after), last: Number(last) }).then(
      (entries) => this.stored(thread, log, { entries, previousAt: Number(previousAt) }),
      () => this.gap(),
    );
  }

  #on<Value>(name: string, listener: (value: Value) => void): () => void {
    this.#emitter.on(name, listener);
    return () => this.#emitter.off(name, listener);
  }
}

export function topicLine(topic: string, message: string): string {
  return `topic ${JSON.stringify([topic, message])}`;
}
