import { createHash } from "node:crypto";
import type { RunConfig } from "../../protocol/commands.ts";
import { frontendCallOf, OFFER, type FrontendResult } from "../../protocol/frontend-tools.ts";
import { runOf } from "../../protocol/ids.ts";
import type { Fields, MessageOf, ThreadView } from "../../protocol/view.ts";
import type { DialectChannel, GraphTerms } from "../dialect.ts";
import { currentRun, keepingId, type GraphThread } from "../graph-thread.ts";
import { reachBackAsAllowed } from "../history.ts";
import { ignoring } from "../refusals.ts";
import { isEdited, textIn } from "./content.ts";
import { answerTo, waitingIn } from "./interrupts.ts";
import { sawEnd, uiId } from "./messages.ts";
import { inputMessage, read, type RunRequest, type SentMessage } from "./request.ts";
import { changedState, isUpToDate } from "./state.ts";

export interface Submitted {
  /** The run to follow. A request with nothing new starts none, and gets the one that is under way. */
  run: string | undefined;
  /** The thread before the request's commands. It is undefined where there still is no thread. */
  before: ThreadView | undefined;
}

/** What a request has for a run that waits. */
interface Answers {
  run_id: string;
  /** By approval. `undefined` cancels the run. */
  answers: Fields;
}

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

  async submit(): Promise<Submitted> {
    const found = await this.#thread.find();
    const view = found && (await reachBackAsAllowed(this.#channel, found));
    const { messages, fresh } = this.#unknown(view);
    const answers = view && this.#answersTo(view, messages.length > 0);
    if (answers && messages.length === 0) {
      await this.#send(answers);
      return { run: answers.run_id, before: view };
    }

    const { input: given, context } = this.#request.forwardedProps;
    const changed = await changedState(this.#channel, this.#terms, this.#request, view);
    const fields = { ...changed, ...given };
    // The page's value is the whole of a field that it was shown, so a reducer must not add it to what is there.
    const overwrite = Object.keys(changed).filter(
      (field) => field in (view?.values ?? {}) && !(field in (given ?? {})),
    );
    const last = this.#request.messages.at(-1);
    if (view && !fresh && last?.role === "user")
      return { run: await this.#again(view, last, fields, overwrite), before: view };
    // The state of a client that loads or rejoins a thread must not start a run.
    const asked = !view || isUpToDate(this.#request, view) ? fields : { ...given };
    if (messages.length === 0 && Object.keys(asked).length === 0)
      return { run: view && currentRun(view), before: view };

    const before = view ?? (await this.#thread.create("ag-ui"));
    const input = { ...fields, ...this.#offer, ...(messages.length > 0 && { messages }) };
    const params = { key: this.#key, input, context, ...overwriting(overwrite) };
    if (answers) {
      await this.#thread.check(params);
      await this.#send(answers);
    }
    const queued = this.#thread.enqueue(answers ? await this.#thread.view() : before, params);
    // A client that rejoins has used its key, for a request that had a message.
    const run = messages.length > 0 ? await queued : await queued.catch(ignoring("conflict"));
    return { run: run ?? currentRun(before), before };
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

  /** The answers and the results that a paused run still waits for, with the run that the request is about. */
  #answersTo(view: ThreadView, saysMore: boolean): Answers | undefined {
    const { resume = [], messages } = this.#request;
    const waiting = waitingIn(view);
    const answers: Fields = {};
    let run_id: string | undefined;
    for (const entry of resume) {
      const approval = view.messages.find(({ id }) => id === entry.interruptId);
      if (approval?.kind !== "approval") continue;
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
    return run_id === undefined ? undefined : { run_id, answers };
  }

  async #send({ run_id, answers }: Answers): Promise<void> {
    const thread_id = this.#request.threadId;
    if (Object.values(answers).includes(undefined)) await this.#channel.command("cancel", { thread_id, run_id });
    else if (Object.keys(answers).length > 0) {
      const key = `ag-ui:${createHash("sha256").update(JSON.stringify(answers)).digest("base64url")}`;
      const { context } = this.#request.forwardedProps;
      await this.#channel.command("resume", { thread_id, run_id, key, answers, context });
    }
  }

  /**
   * The client's history ends with a user's message that the thread has. The client edits it, wants it answered again,
   * or never got its answer.
   */
  async #again(view: ThreadView, sent: SentMessage, fields: Fields, overwrite: string[]): Promise<string | undefined> {
    const user = view.messages.findLast(
      (each): each is MessageOf<"user"> => each.kind === "user" && uiId(each) === sent.id,
    );
    if (!user) return view.queue.find((entry) => clientIdsIn(entry).includes(sent.id))?.run_id;
    const { resume = [], forwardedProps } = this.#request;
    const { confirm, context, regenerate = sawEnd(sent, user.run_id) && resume.length === 0 } = forwardedProps;
    const edited = isEdited(user, read(sent).content);
    if (!edited && (!regenerate || user.run_id === currentRun(view))) return user.run_id;

    const input = {
      ...fields,
      ...this.#offer,
      ...(edited ? { messages: inputMessage(sent) } : keepingId(user)?.input),
    };
    // The new run repeats the rest of the earlier input, and a new config would take the place of the earlier one.
    const earlier = overwrite.length > 0 ? await this.#channel.runDetails(view.thread_id, user.run_id) : undefined;
    const config = overwriting([...overwrite, ...(earlier?.config.overwrite ?? [])]);
    const edit = Object.keys(input).length > 0 && { input };
    const params = { key: this.#key, message_id: user.id, confirm, context, ...config, ...edit };
    // If the request is a repeat, its key was already used for the run that made this message.
    return (await this.#thread.fork(params).catch(ignoring("conflict")))?.run_id ?? user.run_id;
  }
}

function overwriting(fields: string[]): { config?: RunConfig } {
  return fields.length > 0 ? { config: { overwrite: [...new Set(fields)] } } : {};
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
