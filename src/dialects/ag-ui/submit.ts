import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { frontendCallOf, OFFER, type FrontendResult } from "../../protocol/frontend-tools.ts";
import { runOf } from "../../protocol/ids.ts";
import { badField, isFields } from "../../protocol/parse.ts";
import type { Fields, MessageOf, ThreadView } from "../../protocol/view.ts";
import type { DialectChannel, GraphTerms } from "../dialect.ts";
import { currentRun, keepingId, type GraphThread } from "../graph-thread.ts";
import { reachBackAsAllowed } from "../history.ts";
import { ignoring } from "../refusals.ts";
import { textIn } from "./content.ts";
import { answerTo, waitingIn } from "./interrupts.ts";
import { uiId } from "./messages.ts";
import { inputMessage, read, type RunRequest, type SentMessage } from "./request.ts";

/** The fields of a client's state that are not the graph's to take from there. */
const NOT_STATE = ["messages", "tools", "copilotkit", OFFER];

/** Turns one request into commands. A client sends its whole history, so this finds what the thread lacks of it. */
export class Submission {
  readonly #thread: GraphThread;
  readonly #channel: DialectChannel;
  readonly #terms: GraphTerms;
  readonly #request: RunRequest;

  constructor(channel: DialectChannel, thread: GraphThread, terms: GraphTerms, request: RunRequest) {
    this.#thread = thread;
    this.#channel = channel;
    this.#terms = terms;
    this.#request = request;
  }

  /** Returns the run to follow. A request with nothing new starts none, and gets the one that is under way. */
  async submit(): Promise<string | undefined> {
    const found = await this.#thread.find();
    const view = found && (await reachBackAsAllowed(this.#channel, found));
    const { messages, fresh } = this.#unknown(view);
    const answered = view && (await this.#answer(view, messages.length > 0));
    if (answered && messages.length === 0) return answered;

    const { input: given, context } = this.#request.forwardedProps ?? {};
    const fields = { ...this.#changedState(view), ...given };
    const last = this.#request.messages.at(-1);
    if (view && !fresh && last?.role === "user") return this.#again(view, last, fields);
    // The state of a client that loads or rejoins a thread differs because it is out of date, and must not start a run.
    const asked = !view || this.#isUpToDate(view) ? fields : { ...given };
    if (messages.length === 0 && Object.keys(asked).length === 0) return view && currentRun(view);

    const before = answered ? await this.#thread.view() : (view ?? (await this.#thread.create("ag-ui")));
    const input = { ...fields, ...this.#offer, ...(messages.length > 0 && { messages }) };
    const queued = this.#thread.enqueue(before, { key: this.#key, input, context });
    if (messages.length > 0) return queued;
    // A client that rejoins has used its key, for a request that had a message.
    return (await queued.catch(ignoring("conflict"))) ?? currentRun(before);
  }

  #isUpToDate({ status, messages }: ThreadView): boolean {
    const last = messages.findLast(
      (each) => each.kind === "user" || each.kind === "tool" || (each.kind === "text" && each.channel === "answer"),
    );
    return status === "idle" && (!last || this.#request.messages.some(({ id }) => id === uiId(last)));
  }

  get #key(): string {
    return `ag-ui:${this.#request.runId}`;
  }

  get #offer(): Fields {
    const { tools = [], context = [] } = this.#request;
    return this.#terms.frontendTools ? { [OFFER]: { tools, context } } : {};
  }

  /** The messages after the last that the thread knows, as far as the graph takes them. `fresh` says that there are any. */
  #unknown(view: ThreadView | undefined): { messages: Fields[]; fresh: boolean } {
    const known = new Set([...(view?.messages.map(uiId) ?? []), ...(view?.queue.flatMap(clientIdsIn) ?? [])]);
    const { messages } = this.#request;
    const after = messages.slice(messages.findLastIndex(({ id }) => known.has(id)) + 1);
    // A history that a client brings is taken whole only by a new thread. Later, an unknown answer of the gateway's is
    // one from another branch, or one that was discarded, and what came before it must not run a second time.
    const begun = Boolean(view?.messages.length);
    const answer = after.findLastIndex(({ id, role }) => begun && role === "assistant" && runOf(id) !== "");
    const takes = (role: string) => role === "user" || (this.#terms.open && (!begun || isInstruction(role)));
    const taken = after.slice(answer + 1).filter(({ role }) => takes(role));
    return { messages: taken.flatMap(inputMessage), fresh: after.length > 0 };
  }

  /** Only fields that the client has changed are sent, as a reducer would add the rest a second time. */
  #changedState(view: ThreadView | undefined): Fields {
    const { state } = this.#request;
    const changed = ([field, value]: [string, unknown]) =>
      !NOT_STATE.includes(field) && this.#terms.takes(field) && !isDeepStrictEqual(value, view?.values[field]);
    return Object.fromEntries(Object.entries(isFields(state) ? state : {}).filter(changed));
  }

  /** Sends the answers and the results that the paused run still waits for. Returns the run that the request is about. */
  async #answer(view: ThreadView, saysMore: boolean): Promise<string | undefined> {
    const { threadId: thread_id, resume = [], messages } = this.#request;
    const waiting = waitingIn(view);
    const answers: Fields = {};
    let run_id: string | undefined;
    for (const entry of resume) {
      const approval = view.messages.find(({ id }) => id === entry.interruptId);
      if (approval?.kind !== "approval")
        throw badField("resume", `The thread has no interrupt ${entry.interruptId.slice(0, 200)}.`);
      run_id = approval.run_id;
      if (waiting.includes(approval)) answers[approval.id] = answerTo(approval, entry);
    }
    for (const approval of waiting) {
      const call = frontendCallOf(approval)?.message_id;
      const result = call && messages.findLast(({ role, toolCallId }) => role === "tool" && toolCallId === call);
      if (!result) continue;
      run_id = approval.run_id;
      answers[approval.id] = resultIn(result, !saysMore);
    }
    if (!run_id || Object.keys(answers).length === 0) return run_id;
    if (Object.values(answers).includes(undefined)) await this.#channel.command("cancel", { thread_id, run_id });
    else {
      const key = `ag-ui:${createHash("sha256").update(JSON.stringify(answers)).digest("base64url")}`;
      await this.#channel.command("resume", { thread_id, run_id, key, answers });
    }
    return run_id;
  }

  /** The client's history ends with a user's message that the thread has: it edits it, or wants it answered again. */
  async #again(view: ThreadView, sent: SentMessage, fields: Fields): Promise<string | undefined> {
    const user = view.messages.findLast(
      (each): each is MessageOf<"user"> => each.kind === "user" && uiId(each) === sent.id,
    );
    if (!user) return view.queue.find((entry) => clientIdsIn(entry).includes(sent.id))?.run_id;
    const edited = textIn(read(sent).content).trim() !== user.text.trim();
    if (!edited && user.run_id === currentRun(view)) return user.run_id;
    const input = {
      ...fields,
      ...this.#offer,
      ...(edited ? { messages: inputMessage(sent) } : keepingId(user)?.input),
    };
    const { confirm } = this.#request.forwardedProps ?? {};
    const params = { key: this.#key, message_id: user.id, confirm, ...(Object.keys(input).length > 0 && { input }) };
    // A request that is sent twice has used its key, for the run that made this message.
    return (await this.#thread.fork(params).catch(ignoring("conflict")))?.run_id ?? user.run_id;
  }
}

function isInstruction(role: string): boolean {
  return role === "system" || role === "developer";
}

function clientIdsIn({ input }: ThreadView["queue"][number]): unknown[] {
  return Array.isArray(input?.messages) ? (input.messages as Fields[]).map(({ client_id }) => client_id) : [];
}

function resultIn(message: SentMessage, follow_up: boolean): FrontendResult {
  const { content, error } = read(message);
  return { content: textIn(content) || (error ?? ""), ...(error !== undefined && { error: true }), follow_up };
}
