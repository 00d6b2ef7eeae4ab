import type { ChangeType, Params, Result } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { ThreadEvent } from "../../protocol/events.ts";
import type { Snapshot } from "../../protocol/frames.ts";
import { reduce } from "../../protocol/reduce.ts";
import type { Fields, MessageOf, ThreadView } from "../../protocol/view.ts";
import { DebugLog } from "./debug-log.ts";
import { Cursor, type CursorState } from "./cursor.ts";
import { knownMessages } from "../connection/frames.ts";
import { Inbox } from "../inbox.ts";
import { Store } from "../store.ts";
import { placed, type SendParams, type Submission, type WithFiles } from "./submissions.ts";
import { newKey, type Multiplexer } from "../connection/multiplexer.ts";
import type { Change, PendingCommand } from "../connection/pending.ts";
import { attaching, attachmentRequest, upload, type Attachment, type UploadOptions } from "./upload.ts";

/** `Values` is the graph's state. A view holds only the fields that the gateway shows, once they are set. */
export type View<Values = Fields> = Omit<ThreadView, "values"> & { values: Partial<Values> };

export interface ThreadState<Values = Fields> extends CursorState {
  view: View<Values> | null;
  submissions: Submission[];
  /** This thread's part of `client.pending`. */
  pending: PendingCommand[];
}

export type Outcome = "completed" | "failed" | "cancelled";

type OwnCommandType = Exclude<ChangeType, "create"> | "history";
type Own<Type extends OwnCommandType> = Omit<Params<Type>, "thread_id">;
/** Text, or the input of a graph that takes more, with any files. */
export type Content = string | (({ text: string } | { input: Fields }) & WithFiles);

/** The approvals that wait for an answer. */
export function pendingApprovals(view: Pick<ThreadView, "messages"> | null): MessageOf<"approval">[] {
  return (
    view?.messages.filter((message) => message.kind === "approval").filter(({ status }) => status === "pending") ?? []
  );
}

/**
 * How the thread's latest run ended, or null while a run is active and before the first. It differs from `view.run`
 * after a regenerate that showed nothing, since the view then goes back to the earlier answer and its run.
 */
export function outcomeOf(view: Pick<ThreadView, "status" | "run" | "messages"> | null): Outcome | null {
  if (!view?.run || view.status !== "idle") return null;
  const last = view.messages.at(-1);
  return ((last?.run_id === view.run.run_id && last.endings?.at(-1)) || view.run).status as Outcome;
}

/** One thread: followed while it has a subscriber, and left running when it has none. */
export class Thread<Values = Fields> extends Store<ThreadState<Values>> {
  readonly id: string;
  /** The debug log, where the graph records one. */
  readonly debug: Store<DebugLog["state"]>;
  readonly #multiplexer: Multiplexer;
  readonly #cursor: Cursor;
  readonly #inboxes = new Set<Inbox<ThreadEvent | Snapshot>>();
  /**
   * The submissions that the gateway had accepted before the subscription began. Once the view has caught up, any of
   * them that it does not show must have ended.
   */
  #covered: Submission[] = [];
  #lastSent: Promise<Submission> | undefined;
  /** The run of a fork that the view does not show yet. */
  #forked: Promise<string | undefined> | undefined;
  #earlier: Promise<void> | undefined;
  #leavePending: (() => void) | undefined;
  /** The restored messages that have become submissions. */
  readonly #adopted = new WeakSet<Change>();

  constructor(multiplexer: Multiplexer, id: string) {
    super({ status: "loading", view: null, submissions: [], pending: [] });
    this.id = id;
    this.debug = new DebugLog(multiplexer, id);
    this.#multiplexer = multiplexer;
    this.#cursor = new Cursor(multiplexer, id, "user", {
      event: (event, known) => this.#apply(event as ThreadEvent, known),
      snapshot: (snapshot) => this.#show(snapshot.view, snapshot),
      subscribed: () => (this.#covered = this.state.submissions.filter(({ status }) => status === "accepted")),
      status: (state) => {
        const { submissions } = this.state;
        const left = submissions.filter((each) => state.status !== "live" || !this.#covered.includes(each));
        this.set({ ...state, submissions: left.length < submissions.length ? left : submissions });
      },
    });
  }

  /** Sends a message. It never rejects: the submission that it resolves with has a `run_id`, or has failed. */
  send(content: string | SendParams): Promise<Submission> {
    const { key = newKey(), ...params } = typeof content === "string" ? { text: content, key: undefined } : content;
    return (this.#lastSent = this.#submit({ key, params, status: "sending" }, () =>
      this.#request("enqueue", { ...params, key }),
    ));
  }

  /** Sends a failed submission again. It keeps its key, so if the first did get through, there is no second run. */
  async retry(key: string): Promise<Submission> {
    const submission = this.#submission(key);
    if (!submission) throw new ProtocolError("not_found", `There is no submission with the key ${key}.`);
    // A message whose files went with the last page must not go out without them.
    const whole = !submission.error?.details?.files_lost;
    return submission.status === "failed" && whole ? this.send({ ...submission.params, key }) : submission;
  }

  /** Forgets a failed submission. */
  dismiss(key: string): void {
    if (this.#submission(key)?.status === "failed") this.#multiplexer.pending.withdraw(key);
    this.set({ submissions: this.state.submissions.filter((each) => each.key !== key || each.status !== "failed") });
  }

  /** Stops the active run, or the one that is about to start. With neither, it resolves with `undefined`. */
  async stop(options?: { clear_queue?: boolean }): Promise<Result<"cancel"> | undefined> {
    const { view, submissions } = await this.#known();
    const sending = submissions.some(({ status }) => status === "sending");
    const run_id =
      (view?.status === "idle" ? view.queue[0] : view?.run)?.run_id ??
      (this.#forked && (await this.#forked)) ??
      submissions.find(({ status }) => status === "accepted")?.run_id ??
      (sending ? (await this.#lastSent)?.run_id : undefined);
    return run_id === undefined ? undefined : this.#request("cancel", { ...options, run_id });
  }

  /** Answers an approval. The run goes on once all of its approvals have an answer. */
  async answer(approval_id: string, answer: unknown): Promise<Result<"resume">> {
    const run_id = (await this.#known()).view?.messages.findLast(({ id }) => id === approval_id)?.run_id;
    if (!run_id) throw new ProtocolError("not_found", `Thread ${this.id} shows no approval ${approval_id}.`);
    return this.#request("resume", { run_id, answers: { [approval_id]: answer } });
  }

  /** Changes a queued run. */
  edit(run_id: string, content: Content): Promise<Result<"edit">> {
    return this.#request("edit", { run_id, ...(typeof content === "string" ? { text: content } : content) });
  }

  /** Stores a file with the thread, for a message to refer to. Unlike a command, it does not wait out an outage. */
  upload(file: Blob, options: UploadOptions = {}): Promise<Attachment> {
    return upload(this.#multiplexer, this.id, file, options);
  }

  /** Fetches an attachment of this thread, with the client's token. */
  async download(attachment_id: string, options: { signal?: AbortSignal } = {}): Promise<Blob> {
    return (
      await attachmentRequest(this.#multiplexer, this.id, `/${encodeURIComponent(attachment_id)}`, options)
    ).blob();
  }

  /** Turns a queued run into a steer, which the active run takes in before its next model call. */
  steer(run_id: string): Promise<Result<"steer">> {
    return this.#request("steer", { run_id });
  }

  /** Takes a run out of the queue. */
  dequeue(run_id: string): Promise<Result<"dequeue">> {
    return this.#request("dequeue", { run_id });
  }

  /** Empties the queue. The active run goes on. */
  clear(): Promise<Result<"clear">> {
    return this.#request("clear", {});
  }

  /** Starts a new branch: with `text` or `input` it edits a user message, and without it regenerates. */
  fork(message_id: string, options?: Omit<Own<"fork">, "message_id"> & WithFiles): Promise<Result<"fork">> {
    const forking = this.#request("fork", { ...options, message_id });
    const before = this.#forked;
    this.#forked = forking.then(
      ({ run_id }) => run_id,
      () => before,
    );
    return forking;
  }

  /** Goes to the branch of a message, such as one of `alternatives.ids`. */
  switch(message_id: string): Promise<Result<"switch">> {
    return this.#request("switch", { message_id });
  }

  /** Sets fields of the graph's state, through its reducers. No node runs. */
  setState(values: Fields, options?: Omit<Own<"set_state">, "values">): Promise<Result<"set_state">> {
    return this.#request("set_state", { values, ...options });
  }

  /** Has a run start later: once with `at` or `after_ms`, or again and again with `cron`. */
  schedule(fields: Own<"schedule">): Promise<Result<"schedule">> {
    return this.#request("schedule", fields);
  }

  /** Ends a schedule. A run that it has already queued stays. */
  unschedule(schedule_id: string): Promise<Result<"unschedule">> {
    return this.#request("unschedule", { schedule_id });
  }

  /** Changes the title or the metadata, or archives the thread. */
  update(changes: Own<"update">): Promise<Result<"update">> {
    return this.#request("update", changes);
  }

  /** Erases the thread with all its branches and files, and stops any run in it. */
  delete(): Promise<Result<"delete">> {
    return this.#request("delete", {});
  }

  /** Puts the page before the view's first message into the view. */
  loadEarlier(limit?: number): Promise<void> {
    const before = this.#view?.messages[0]?.id;
    if (!this.#view?.has_earlier) return Promise.resolve();
    return (this.#earlier ??= this.#request("history", { before, limit })
      .finally(() => (this.#earlier = undefined))
      .then(({ messages, has_earlier }) => {
        const view = this.#view!;
        // The branch may have changed meanwhile.
        if (view.messages[0]?.id === before)
          this.#show({ ...view, messages: [...knownMessages(messages), ...view.messages], has_earlier });
        return this.#view!.messages[0]?.id === before ? undefined : this.#loadParents();
      }));
  }

  /** Follows the thread until it is live and the condition holds. Rejects if it is gone or forbidden. */
  until(holds: (view: View<Values>) => unknown = () => true): Promise<View<Values>> {
    let leave: (() => void) | undefined;
    return new Promise<View<Values>>((resolve, reject) => {
      const look = ({ status, view, error }: ThreadState<Values>) => {
        try {
          if (error) throw error;
          if (status === "live" && holds(view!)) resolve(view!);
        } catch (cause) {
          reject(cause);
        }
      };
      leave = this.subscribe(look);
      look(this.state);
    }).finally(() => leave?.());
  }

  /**
   * A snapshot of the thread, then each event after it, once and in order across any reconnect. Another snapshot
   * replaces all before it. It follows from this call on, and throws when the thread is gone or forbidden.
   */
  events(): AsyncIterableIterator<ThreadEvent | Snapshot> {
    const inbox = new Inbox<ThreadEvent | Snapshot>(() => {
      this.#inboxes.delete(inbox);
      leave();
    });
    const look = ({ error }: CursorState) => {
      if (error) inbox.end(this.#multiplexer.connection.state.status === "closed" ? undefined : error);
    };
    const view = this.#view;
    if (view) inbox.put({ type: "snapshot", thread_id: this.id, reason: "initial", view });
    this.#inboxes.add(inbox);
    const leave = this.subscribe(look);
    look(this.state);
    return inbox;
  }

  protected override watchChanged(): void {
    this.#cursor.want(this.watched);
    this.#expect();
    this.#leavePending?.();
    this.#leavePending = this.watched ? this.#multiplexer.pending.subscribe(() => this.#showPending()) : undefined;
    this.#showPending();
  }

  /** Messages from before a reload become submissions, as if this page had sent them. */
  #showPending(): void {
    const all = this.#multiplexer.pending;
    const pending = all.state.commands.filter(({ command }) => command.thread_id === this.id);
    if (pending.length !== this.state.pending.length || pending.some((each, at) => each !== this.state.pending[at]))
      this.set({ pending });
    for (const { key, command, error, uploading, uploads } of pending) {
      if (command.type !== "enqueue" || this.#submission(key) || this.#adopted.has(command)) continue;
      const { type: _type, thread_id: _thread, key: _key, ...params } = command;
      const outcome = error ? Promise.reject(error) : all.restored(command);
      if (!outcome) continue;
      this.#adopted.add(command);
      const files = uploading && uploads && { files: uploads.map(({ file }) => file) };
      void this.#submit(
        { key, params: { ...params, ...files }, status: "sending" },
        () => outcome as Promise<Result<"enqueue">>,
      );
    }
  }

  /** A page of messages can begin inside a tool call, as in a long sub-agent's. Its start is then loaded too. */
  async #loadParents(): Promise<void> {
    const messages = this.#view?.messages ?? [];
    const ids = new Set(messages.map(({ id }) => id));
    if (messages.some(({ parent_id }) => parent_id && !ids.has(parent_id))) await this.loadEarlier();
  }

  /** While a run is under way, a silent connection must be noticed soon, or the page would go on calling it live. */
  #expect(): void {
    const status = this.#view?.status;
    this.#multiplexer.connection.expect(this, this.watched && (status === "running" || status === "stopping"));
  }

  get #view(): ThreadView | null {
    return this.state.view as ThreadView | null;
  }

  /** The state that a subscriber is looking at, or else a fresh one. */
  async #known(): Promise<ThreadState<Values>> {
    if (!this.watched || !this.#view) await this.until();
    return this.state;
  }

  #apply(event: ThreadEvent, known: boolean): void {
    this.#show(reduce(this.#view, event), known ? event : undefined);
  }

  #show(view: ThreadView, cause?: ThreadEvent | Snapshot): void {
    if (cause?.type === "run.queued" || cause?.type === "snapshot") this.#forked = undefined;
    if (cause) for (const inbox of this.#inboxes) inbox.put(cause);
    this.set({ view: view as View<Values>, submissions: placed(this.state.submissions, view) });
    this.#expect();
    if (cause?.type === "snapshot" || cause?.type === "branch.changed") this.#loadParents().catch(() => {});
  }

  async #submit(sending: Submission, request: () => Promise<Result<"enqueue">>): Promise<Submission> {
    const { key, params } = sending;
    const { submissions } = this.state;
    const put = (list: Submission[]) => this.set({ submissions: placed(list, this.#view) });
    put([...submissions.filter((each) => each.key !== key), sending]);
    const outcome = await request().then(
      ({ run_id }): Submission => ({ key, params, status: "accepted", run_id }),
      (error: ProtocolError): Submission => ({ key, params, status: "failed", error }),
    );
    // If events have already updated the submission, it is left alone. If nobody follows the thread, no event will ever
    // remove it, so it is kept only if it failed.
    const kept = (outcome.error ? !outcome.error.details?.withdrawn : this.watched) ? [outcome] : [];
    put(this.state.submissions.flatMap((each) => (each === sending ? kept : each)));
    return this.#submission(key) ?? outcome;
  }

  #submission(key: string): Submission | undefined {
    return this.state.submissions.find((each) => each.key === key);
  }

  #request<Type extends OwnCommandType>(
    type: Type,
    { files, ...params }: Own<Type> & WithFiles,
  ): Promise<Result<Type>> {
    const uploads = files?.length ? attaching(this.#multiplexer, this.id, files) : undefined;
    // Files alone are a message with no words.
    const words = uploads && !("input" in params) && { text: "" };
    return this.#multiplexer.request(type, { ...words, ...params, thread_id: this.id } as Params<Type>, true, uploads);
  }
}
