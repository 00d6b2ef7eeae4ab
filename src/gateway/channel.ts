import { ROOT_CONTEXT, SpanKind, trace, type Context, type Span } from "@opentelemetry/api";
import { nanoid } from "nanoid";
import type { GraphState, GraphTerms, StateQuery } from "../graphs/port.ts";
import type { Attachment } from "../protocol/attachments.ts";
import type { CommandType, Params, Result } from "../protocol/commands.ts";
import { pastLimit, ProtocolError } from "../protocol/errors.ts";
import { listKey, type ListScope } from "../protocol/list.ts";
import type { ThreadView } from "../protocol/view.ts";
import type { Principal } from "../sessions/access/access.ts";
import type { Ending } from "../sessions/state/record.ts";
import { READING_CHANGES, type ThreadCommand } from "../sessions/sessions.ts";
import type { InTurn } from "../sessions/delivery/snapshots.ts";
import type { Sink } from "../sessions/delivery/sink.ts";
import type { ListSubscription } from "../sessions/live-list/list-subscription.ts";
import type { Subscription } from "../sessions/delivery/subscription.ts";
import { inSpan, markFailed, tracer } from "../telemetry/tracing.ts";
import { Allowance } from "./limits/allowance.ts";
import { Answer } from "./limits/answer.ts";
import { unauthenticated } from "./auth/identity.ts";
import { PacedSink } from "./limits/paced-sink.ts";
import { refusalFor } from "./replies.ts";
import type { Services } from "./services.ts";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** The commands whose results are held in memory until the client has taken them. */
const READS = new Set<CommandType>(["history", "list", "usage"]);

type Target = Params<"unsubscribe">;

/** A socket or an event stream. */
export interface Holder {
  readonly transport: "websocket" | "sse";
  /** The principal's token has run out. */
  expire(): void;
}

/** One client's way to threads, on any transport. It rejects only with a `ProtocolError`. */
export class Channel {
  readonly id = nanoid(12);
  readonly answer: Answer = new Answer(this);
  readonly #services: Services;
  readonly #trace: Context;
  #principal: Principal | undefined;
  /** Without auth, and before it, each connection has an allowance of its own. */
  #ownAllowance: Allowance | undefined;
  #holder: Holder | undefined;
  #span: Span | undefined;
  #expiry: NodeJS.Timeout | undefined;
  #subscriptions: Map<string, Subscription> | undefined;
  #lists: Map<string, ListSubscription> | undefined;
  #closed = false;

  /** `parent` is the caller's own trace, if it sent one. */
  constructor(services: Services, principal: Principal | undefined, parent = ROOT_CONTEXT) {
    this.#services = services;
    this.#principal = principal;
    this.#trace = parent;
  }

  get authenticated(): boolean {
    return this.#principal !== undefined;
  }

  get principal(): Principal {
    if (!this.#principal) throw unauthenticated("Send hello with a token first.");
    return this.#principal;
  }

  get allowance(): Allowance {
    const { allowances, options } = this.#services;
    return this.#principal?.user
      ? allowances.of(this.#principal.id)
      : (this.#ownAllowance ??= new Allowance(options.limits));
  }

  /** Counts the channel as a connection until it closes. */
  hold(holder: Holder): void {
    if (this.#closed) return;
    if (this.#principal?.user) this.allowance.connect();
    this.#holder = holder;
    const { transport } = holder;
    this.#services.metrics.connections.inc({ transport });
    this.#services.log.debug({ connection_id: this.id, transport }, "connection opened");
    const attributes = { "threadwire.connection_id": this.id, "threadwire.transport": transport };
    const span = tracer.startSpan("threadwire.connection", { kind: SpanKind.SERVER, attributes }, this.#trace);
    if (span.isRecording()) this.#span = span;
    this.#watchExpiry();
  }

  /** Takes the first credentials of a socket, or newer ones of the same principal. */
  signIn(principal: Principal): void {
    if (!this.#principal) {
      const allowance = this.#services.allowances.of(principal.id);
      allowance.spendCommand();
      if (!this.#closed) allowance.connect();
    } else if (this.#principal.id !== principal.id) {
      throw new ProtocolError("forbidden", "This token is of another principal. Open a new connection for it.");
    }
    this.#principal = principal;
    this.#ownAllowance = undefined;
    // Commands that were sent before the close still need their principal.
    if (this.#closed) return;
    this.#watchExpiry();
    this.reauthorize();
  }

  /** Checks each subscription's access again, as the application can take it away without telling the gateway. */
  reauthorize(): void {
    if (!this.#services.sessions.accessCanLapse) return;
    for (const subscription of this.#subscriptions?.values() ?? []) subscription.reauthorize();
  }

  /** The graphs that the caller may use, and which of them are open or take steers. */
  get served(): { graphs: string[]; open: string[]; steerable: string[] } {
    return this.#services.sessions.graphsFor(this.principal);
  }

  /** What clients may send to one of the pod's graphs, and see of it. */
  termsOf(graph: string): GraphTerms {
    return this.#services.sessions.termsOf(graph);
  }

  describe(): Result<"hello"> {
    const { limits } = this.#services.options;
    const { graphs, open, steerable } = this.served;
    const { id, expiresAt } = this.principal;
    const expiry = expiresAt !== undefined && { expires_in_ms: Math.max(0, Math.floor(expiresAt - Date.now())) };
    return {
      connection_id: this.id,
      principal: id,
      graphs,
      ...(open.length > 0 && { open_graphs: open }),
      steerable_graphs: steerable,
      limits,
      ...expiry,
    };
  }

  execute(command: ThreadCommand): Promise<object> {
    return this.#observed(command, (seen) => {
      const execute = () => this.#services.sessions.execute(this.principal, command, this.allowance.reads.inTurn, seen);
      if (READS.has(command.type)) return this.answer.read(execute);
      if (READING_CHANGES.has(command.type)) this.allowance.reads.checkLine();
      return execute();
    });
  }

  /** Reads a view. Pages of history that are read afterwards count towards the size limit of the same answer. */
  view(thread_id: string): Promise<ThreadView> {
    this.answer.begin();
    return this.#observed({ type: "view", thread_id }, (seen) =>
      this.answer.read(() =>
        this.#services.sessions.view(this.principal, thread_id, this.allowance.reads.inTurn, seen),
      ),
    );
  }

  /** Does work that has no command of its own, such as on memory. What it returns is charged as read. */
  async use<Value>(
    type: string,
    work: (services: Services, principal: Principal, inTurn: InTurn) => Promise<Value>,
  ): Promise<Value> {
    const read = async () => [await work(this.#services, this.principal, this.allowance.reads.inTurn)] as const;
    return (await this.#observed({ type }, () => this.answer.read(read)))[0];
  }

  /** Like a view, it begins a new answer. */
  states(thread_id: string, query: StateQuery): Promise<GraphState[]> {
    this.answer.begin();
    const { sessions } = this.#services;
    return this.#observed({ type: "view", thread_id }, (seen) =>
      this.answer.read(() => sessions.states(this.principal, thread_id, query, this.allowance.reads.inTurn, seen)),
    );
  }

  upload(
    thread_id: string,
    file: Pick<Attachment, "media_type" | "name">,
    readFile: () => Promise<Buffer>,
  ): Promise<Attachment> {
    const { sessions } = this.#services;
    return this.#observed({ type: "upload", thread_id }, () =>
      sessions.upload(this.principal, thread_id, file, readFile),
    );
  }

  download(thread_id: string, id: string): Promise<{ attachment: Attachment; base64: AsyncGenerator<string> }> {
    return this.#observed({ type: "download", thread_id }, async () => {
      this.allowance.reads.checkLine();
      this.allowance.reads.check(0);
      const { attachment, base64 } = await this.#services.sessions.download(this.principal, thread_id, id);
      return { attachment, base64: this.answer.paced(base64) };
    });
  }

  /** A text in pieces, with its files in place of their stand-ins. */
  withFiles(text: string): AsyncGenerator<string> {
    return this.answer.paced(this.#services.sessions.withFiles(text));
  }

  ending(thread_id: string, run_id: string): Promise<{ status: Ending }> {
    const { sessions } = this.#services;
    return this.#observed({ type: "view", thread_id }, () => sessions.ending(this.principal, thread_id, run_id));
  }

  /** Replaces any subscription to the same log. The caller replies, then starts it. */
  subscribe(params: Params<"subscribe">, sink: Sink, ended?: () => void): Promise<Subscription> {
    return this.#observed({ type: "subscribe", thread_id: params.thread_id }, async (seen) => {
      const subscriptions = (this.#subscriptions ??= new Map());
      const key = keyOf(params);
      const forget = () => {
        subscriptions.delete(key);
        ended?.();
      };
      const subscription = await this.#services.sessions.subscribe(
        () => this.principal,
        params,
        new PacedSink(sink, this.allowance),
        forget,
        this.allowance.reads.inTurn,
        seen,
      );
      this.unsubscribe(params);
      return this.#keep(subscriptions, key, subscription);
    });
  }

  unsubscribe(target: Target): void {
    this.#subscriptions?.get(keyOf(target))?.close();
    this.#subscriptions?.delete(keyOf(target));
  }

  /** Replaces any subscription to the same list. The caller replies, then starts it. */
  subscribeList(scope: ListScope, sink: Sink, ended?: () => void): Promise<ListSubscription> {
    return this.#observed({ type: "subscribe_list" }, async () => {
      const paced = new PacedSink(sink, this.allowance);
      const lists = (this.#lists ??= new Map());
      const forget = () => {
        lists.delete(listKey(scope));
        ended?.();
      };
      const subscription = await this.#services.sessions.subscribeList(() => this.principal, paced, forget, scope);
      this.unsubscribeList(scope);
      return this.#keep(lists, listKey(scope), subscription);
    });
  }

  unsubscribeList(scope: ListScope): void {
    this.#lists?.get(listKey(scope))?.close();
    this.#lists?.delete(listKey(scope));
  }

  /** Ends its subscriptions. Commands that it has taken still run. */
  close(): void {
    if (this.#closed) return;
    this.answer.close();
    this.#closed = true;
    for (const subscription of this.#subscriptions?.values() ?? []) subscription.close();
    for (const list of this.#lists?.values() ?? []) list.close();
    this.#subscriptions = this.#lists = undefined;
    if (!this.#holder) return;
    clearTimeout(this.#expiry);
    if (this.#principal?.user) this.allowance.disconnect();
    this.#span?.end();
    this.#services.metrics.connections.dec({ transport: this.#holder.transport });
    this.#services.log.debug({ connection_id: this.id }, "connection closed");
  }

  /** Threads and lists count towards one limit. */
  #keep<Kept extends { close(): void }>(kept: Map<string, Kept>, key: string, subscription: Kept): Kept {
    const limit = this.#services.options.limits.subscriptions;
    const full = (this.#subscriptions?.size ?? 0) + (this.#lists?.size ?? 0) >= limit;
    if (full || this.#closed) subscription.close();
    else kept.set(key, subscription);
    if (full) throw pastLimit("Too many threads and lists on one connection", "subscriptions", limit);
    return subscription;
  }

  #watchExpiry(): void {
    clearTimeout(this.#expiry);
    const left = (this.#principal?.expiresAt ?? Infinity) - Date.now();
    if (left === Infinity) return;
    const due = () => (left > LONGEST_TIMER_MS ? this.#watchExpiry() : this.#holder?.expire());
    this.#expiry = setTimeout(due, Math.max(0, Math.min(left, LONGEST_TIMER_MS)));
  }

  /** Each command is a trace of its own, linked to its connection, which may be open for days. */
  #observed<Value extends object>(
    command: { type: string; thread_id?: string; run_id?: string },
    work: (seen: { graph?: string | undefined }) => Promise<Value>,
  ): Promise<Value> {
    const { log, metrics } = this.#services;
    const { type, thread_id, run_id } = command;
    const ids = {
      connection_id: this.id,
      principal: this.#principal?.id,
      command: type,
      graph: undefined,
      thread_id,
      run_id,
    };
    const options = { kind: SpanKind.SERVER, links: this.#span && [{ context: this.#span.spanContext() }] };
    return inSpan(`threadwire.${command.type}`, options, this.#trace, async () => {
      try {
        const result = await work(ids);
        const { thread_id = ids.thread_id, run_id = ids.run_id } = result as Partial<typeof ids>;
        log.debug(Object.assign(ids, { thread_id, run_id }), "command done");
        metrics.commands.inc({ command: command.type });
        return result;
      } catch (error) {
        const refusal = refusalFor(error, this.#services, ids);
        markFailed(refusal.code);
        throw refusal;
      } finally {
        trace.getActiveSpan()?.setAttributes({
          "threadwire.connection_id": this.id,
          "threadwire.thread_id": ids.thread_id,
          "threadwire.run_id": ids.run_id,
        });
      }
    });
  }
}

function keyOf({ thread_id, view = "user" }: Target): string {
  return `${view} ${thread_id}`;
}
