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
import { placed, type SendParams, type Submission } from "./submissions.ts";
import { newKey, type Multiplexer } from "../connection/multiplexer.ts";
import type { Change, PendingCommand } from "../connection/pending.ts";
import { attachmentRequest, type Attachment, type UploadOptions } from "./upload.ts";

/** `Values` is the graph's state. A view holds only the fields that the gateway shows, once they are set. */
export type View<Values = Fields> = Omit<ThreadView, "values"> & { values: Partial<Values> };

export interface ThreadState<Values = Fields> extends CursorState {
  view: View<Values> | null;
  submissions: Submission[];
  /** This thread's part of `client.pending`. */
  pending: PendingCommand[];
}

type OwnCommandType = Exclude<ChangeType, "create"> | "history";
type Own<Type extends OwnCommandType> = Omit<Params<Type>, "thread_id">;
/** Text, or the input of a graph that takes more. */
export type Content = string | { input: Fields };

export function pendingApprovals(view: Pick<ThreadView, "messages"> | null): MessageOf<"approval">[] {
  return (
    view?.messages.filter((message) => message.kind === "approval").filter(({ status }) => status === "pending") ?? []
  );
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
   * Submissions that were stored before the subscription began. One that the caught-up view lacks has therefore ended.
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
    return submission.status === "failed" ? this.send({ ...submission.params, key }) : submission;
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
  async upload(file: Blob, { name = (file as File).name, ...options }: UploadOptions = {}): Promise<Attachment> {
    const query = name ? `?${new URLSearchParams({ name })}` : "";
    const response = await attachmentRequest(this.#multiplexer, this.id, query, { ...options, body: file });
    options.onProgress?.(1);
    return (await response.json()) as Attachment;
  }

  async download(attachment_id: string, options: { signal?: AbortSignal } = {}): Promise<Blob> {
    return (
      await attachmentRequest(this.#multiplexer, this.id, `/${encodeURIComponent(attachment_id)}`, options)
    ).blob();
  }

  /** Turns a queued run into a steer, which the active run takes in before its next model call. */
  steer(run_id: string): Promise<Result<"steer">> {
    return this.#request("steer", { run_id });
  }

  dequeue(run_id: string): Promise<Result<"dequeue">> {
    return this.#request("dequeue", { run_id });
  }

  clear(): Promise<Result<"clear">> {
    return this.#request("clear", {});
  }

  /** Starts a new branch: with `text` or `input` it edits a user message, and without it regenerates. */
  fork(message_id: string, options?: Omit<Own<"fork">, "message_id">): Promise<Result<"fork">> {
    const forking = this.#request("fork", { ...options, message_id });
    const before = this.#forked;
    this.#forked = forking.then(
      ({ run_id }) => run_id,
      () => before,
    );
    return forking;
  }

  switch(message_id: string): Promise<Result<"switch">> {
    return this.#request("switch", { message_id });
  }

  setState(values: Fields, options?: Omit<Own<"set_state">, "values">): Promise<Result<"set_state">> {
    return this.#request("set_state", { values, ...options });
  }

  update(changes: Own<"update">): Promise<Result<"update">> {
    return this.#request("update", changes);
  }

  delete(): Promise<Result<"delete">> {
    return this.#request("delete", {});
  }

  /** Puts the page before the view's first message into the view. */
  loadEarlier(limit?: number): Promise<void> {
    const before = this.#view?.messages[0]?.id;
    if (!this.#view?.has_earlier) return Promise.resolve();
    return (this.#earlier ??= this.#request("history", { before, limit })
      .then(({ messages, has_earlier }) => {
        const view = this.#view!;
        // The branch may have changed meanwhile.
        if (view.messages[0]?.id !== before) return;
        this.#show({ ...view, messages: [...knownMessages(messages), ...view.messages], has_earlier });
      })
      .finally(() => (this.#earlier = undefined)));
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
    for (const { key, command, error } of pending) {
      if (command.type !== "enqueue" || this.#submission(key) || this.#adopted.has(command)) continue;
      const { type: _type, thread_id: _thread, key: _key, ...params } = command;
      const outcome = error ? Promise.reject(error) : all.restored(command);
      if (!outcome) continue;
      this.#adopted.add(command);
      void this.#submit({ key, params, status: "sending" }, () => outcome as Promise<Result<"enqueue">>);
    }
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

  #request<Type extends OwnCommandType>(type: Type, params: Own<Type>): Promise<Result<Type>> {
    return this.#multiplexer.request(type, { ...params, thread_id: this.id } as Params<Type>, true);
  }
}
