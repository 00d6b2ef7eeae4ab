import type { Command } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Fields } from "../../protocol/view.ts";
import type { ClientOptions } from "../options.ts";
import { Store } from "../store.ts";
import type { Connection } from "./connection.ts";
import type { Letter, Outbox } from "./outbox.ts";

export type Change = Command & { key: string; thread_id?: string; run_id?: string; message_id?: string };

/** A change that waits for the gateway's reply, or was refused and holds something that the user would miss. */
export interface PendingCommand {
  key: string;
  command: Change;
  /** When it was made, in milliseconds since 1970. */
  at: number;
  /** This tab or another may have sent it, so it may have taken effect. */
  sent?: boolean;
  /** Why the command was refused. A command with no error is still waiting. */
  error?: ProtocolError;
  /** It is in the `storage`, and so survives a reload. */
  saved?: boolean;
  /** The files that were given with the message, each with how much of it has been sent, from 0 to 1. */
  uploads?: { file: Blob; progress: number }[];
  /** Some of its files are not stored yet, so `command` does not refer to any of them. */
  uploading?: boolean;
}

/** The files of a message, which must be stored before its command can be sent. */
export interface Attaching {
  files: Blob[];
  /** Stores the files, and gives the command that refers to them. */
  upload(command: Change, signal: AbortSignal, onProgress: (index: number, progress: number) => void): Promise<Change>;
}

interface Entry {
  shown: PendingCommand;
  outcome: Promise<Fields>;
  letter: Letter;
  /** It was restored from the storage, so no caller waits for its outcome. */
  restored?: boolean;
  /** It is not in the outbox, and goes there when the connection next opens. */
  parked?: boolean;
  /** It has not gone to the outbox yet, because its own files or those of an earlier message are being uploaded. */
  held?: boolean;
  uploader?: AbortController;
}

/** The gateway remembers a key for a day. Past that, sending a command again could repeat it. */
const KEPT_MS = 23 * 3_600_000;
/** A second press of one of these commands adds nothing, even if other commands were made in between. */
const ONCE = /^(cancel|dequeue|resume|steer|fork|delete|unschedule)$/;

/** The changes that a client has been asked to make, as state and in the `storage`, until they are made or given up. */
export class Pending extends Store<{ commands: PendingCommand[] }> {
  readonly #options: ClientOptions;
  readonly #connection: Connection;
  readonly #outbox: Outbox;
  #entries: Entry[] = [];
  /** What the names of this principal's items in the storage start with, once the principal is known. */
  #prefix: string | undefined;

  constructor(options: ClientOptions, connection: Connection, outbox: Outbox) {
    super({ commands: [] });
    this.#options = options;
    this.#connection = connection;
    this.#outbox = outbox;
  }

  /** With `keepText`, a command that holds text or input stays in the state if it is refused. */
  post(command: Change, keepText: boolean, attaching?: Attaching): Promise<Fields> {
    // It takes the place of an earlier try that was refused.
    for (const entry of this.#entries)
      if (entry.shown.error && subjectOf(entry.shown.command) === subjectOf(command)) this.#remove(entry);
    const at = Math.max(Date.now(), (this.#entries.at(-1)?.shown.at ?? 0) + 1);
    const entry = this.#add({ key: command.key, command, at }, keepText && ("text" in command || "input" in command));
    entry.held = true;
    if (attaching) this.#upload(entry, attaching);
    this.#release();
    this.#change(entry, {});
    return entry.outcome;
  }

  /** If an equal command is already waiting, this gives that command's outcome. */
  repeated(command: Change): Promise<Fields> | undefined {
    const waiting = this.#entries.filter(({ shown }) => !shown.error && shown.command.thread_id === command.thread_id);
    const content = (each: Change) => JSON.stringify({ ...each, key: "" });
    return waiting
      .slice(ONCE.test(command.type) ? 0 : -1)
      .find(({ shown }) => content(shown.command) === content(command))?.outcome;
  }

  /** The outcome of a command that was restored from the storage. */
  restored(command: Change): Promise<Fields> | undefined {
    return this.#entries.find((entry) => entry.restored && entry.shown.command === command)?.outcome;
  }

  withdraw(key: string): boolean {
    const entry = this.#entries.find(({ shown }) => shown.key === key);
    if (!entry) return false;
    const left = entry.shown.sent || this.#takenElsewhere(entry.shown);
    this.#remove(entry);
    this.#outbox.withdraw(entry.shown.command.thread_id ?? "", entry.letter);
    entry.letter.failed(new ProtocolError("conflict", "The command was withdrawn.", { withdrawn: true }));
    this.#release();
    return !left;
  }

  /**
   * Called before the outbox sends anything on a new connection. Restored commands are older than any in the outbox, so
   * they go first.
   */
  opened(principal: string): void {
    const { storage, url = "" } = this.#options;
    if (!storage) return;
    if (!this.#prefix) this.#restore(storage, (this.#prefix = JSON.stringify(["threadwire", url, principal])));
    for (const entry of this.#entries.toReversed()) {
      if (entry.parked) this.#outbox.post(entry.shown.command.thread_id ?? "", entry.letter, true);
      entry.parked = false;
      this.#change(entry, {});
    }
  }

  /** Rejects what waits for a new token or for an upload. It stays in the storage, for the next client. */
  close(error: ProtocolError): void {
    globalThis.removeEventListener?.("storage", this.#changedElsewhere);
    for (const entry of this.#entries) if (entry.parked || entry.held) entry.letter.failed(error);
  }

  #upload(entry: Entry, attaching: Attaching): void {
    const { signal } = (entry.uploader = new AbortController());
    const uploads = attaching.files.map((file) => ({ file, progress: 0 }));
    entry.shown = { ...entry.shown, uploads, uploading: true };
    const onProgress = (index: number, progress: number) => {
      const { shown } = entry;
      entry.shown = { ...shown, uploads: shown.uploads!.with(index, { ...uploads[index]!, progress }) };
      this.#publish();
    };
    void attaching
      .upload(entry.shown.command, signal, onProgress)
      .then(
        (command) => signal.aborted || this.#change(entry, { command, uploading: false }),
        (error: ProtocolError) => signal.aborted || entry.letter.failed(error),
      )
      .then(() => this.#release());
  }

  /** A thread's messages keep their order, so they wait for an upload ahead of them. A stop or an answer does not. */
  #release(): void {
    const busy = new Set<string>();
    for (const entry of this.#entries) {
      const { command, uploading, error } = entry.shown;
      const { type, thread_id = "" } = command;
      if (!entry.held || error) continue;
      if (uploading) busy.add(thread_id);
      else if (type !== "enqueue" || !busy.has(thread_id)) {
        entry.held = false;
        this.#outbox.post(thread_id, entry.letter);
      }
    }
  }

  /** Another tab that opens finds the command in the storage, marks it as sent, and removes it when it is done. */
  #takenElsewhere(shown: PendingCommand): boolean {
    if (!shown.saved) return false;
    const stored = this.#options.storage!.getItem(this.#nameOf(shown));
    return !stored || (JSON.parse(stored) as PendingCommand).sent === true;
  }

  /** A message that looked unsent here may have been another tab's, which has now sent it or given it up. */
  readonly #changedElsewhere = ({ key, newValue }: StorageEvent): void => {
    for (const entry of this.#entries)
      if (!newValue && entry.shown.error && this.#nameOf(entry.shown) === key) this.#remove(entry);
  };

  #restore(storage: Storage, prefix: string): void {
    globalThis.addEventListener?.("storage", this.#changedElsewhere);
    for (let index = 0; index < storage.length; index++) {
      const name = storage.key(index)!;
      try {
        if (!name.startsWith(prefix)) continue;
        const { uploads: _, ...shown } = JSON.parse(storage.getItem(name)!) as PendingCommand;
        const refusal = refusalOf(shown);
        // The tab that made the command may still be open, and may send it at any time.
        const sent = shown.sent || !refusal;
        const entry = this.#add({ ...shown, key: shown.command.key, error: refusal, sent }, true);
        Object.assign(entry, { restored: true, parked: !refusal }).outcome.catch(() => {});
      } catch {
        // An item that cannot be read must not cost the others.
      }
    }
    this.#entries.sort((a, b) => a.shown.at - b.shown.at);
  }

  #add(shown: PendingCommand, keepRefusal: boolean): Entry {
    const entry = { shown } as Entry;
    entry.outcome = new Promise((resolve, reject) => {
      entry.letter = {
        command: () => entry.shown.command,
        sent: () => entry.shown.sent || this.#change(entry, { sent: true }),
        done: (result) => {
          this.#remove(entry);
          resolve(result);
        },
        failed: (error) => {
          const { status } = this.#connection.state;
          const listed = this.#entries.includes(entry);
          entry.uploader?.abort();
          if (listed && !entry.held && status === "unauthorized" && this.#options.storage)
            return void (entry.parked = true);
          if (keepRefusal && status !== "closed") this.#change(entry, { error });
          else this.#remove(entry, status === "closed");
          reject(error);
        },
      };
    });
    this.#entries.push(entry);
    return entry;
  }

  #change(entry: Entry, change: Partial<PendingCommand>): void {
    if (!this.#entries.includes(entry)) return;
    const shown: PendingCommand = (entry.shown = { ...entry.shown, ...change, saved: false });
    try {
      if (this.#prefix) this.#options.storage!.setItem(this.#nameOf(shown), JSON.stringify(shown));
      shown.saved = this.#prefix !== undefined;
    } catch {
      // The storage is full. The command is still sent, and `saved` says that a reload would lose it.
    }
    this.#publish();
  }

  #remove(entry: Entry, staysSaved = false): void {
    this.#entries = this.#entries.filter((each) => each !== entry);
    if (this.#prefix && !staysSaved) this.#options.storage!.removeItem(this.#nameOf(entry.shown));
    this.#publish();
  }

  /** Each command is an item of its own, so that two tabs do not overwrite each other's. */
  #nameOf({ key, command }: PendingCommand): string {
    return `${this.#prefix}${command.thread_id} ${key}`;
  }

  #publish(): void {
    this.set({ commands: this.#entries.map(({ shown }) => shown) });
  }
}

/** Why a command from the storage must not be sent unasked, if it must not. */
function refusalOf({ uploading, error, at }: PendingCommand): ProtocolError | undefined {
  if (uploading)
    return new ProtocolError("conflict", "Its files had not been sent when this page loaded.", { files_lost: true });
  if (error) return new ProtocolError(error.code, error.message, error.details);
  if (Date.now() - at > KEPT_MS) return new ProtocolError("conflict", "This waited too long to be sent unasked.");
  return undefined;
}

/** What a command is about: the message or queued run that it edits, or else only itself. */
function subjectOf({ type, thread_id, message_id, run_id, key }: Change): string {
  return [type, thread_id, message_id ?? run_id ?? key].join();
}
