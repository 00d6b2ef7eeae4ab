import { createHash } from "node:crypto";
import type { Params, Result } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Fields, MessageOf, ThreadView } from "../../protocol/view.ts";
import type { DialectChannel } from "../dialect.ts";
import { reachBack } from "../history.ts";
import { ignoring } from "../refusals.ts";
import { stopped } from "../stop.ts";
import type { Continue, Say } from "./request.ts";
import { answerTo } from "./reviews.ts";
import { assistantId, runOfTurn, turnsIn, userId, type Turn } from "./turns.ts";

/** One of the caller's threads, as a chat of one graph. It turns what `useChat` asks for into commands. */
export class Chat {
  readonly #channel: DialectChannel;
  readonly #graph: string;
  readonly #thread: { thread_id: string };

  constructor(channel: DialectChannel, graph: string, thread_id: string) {
    this.#channel = channel;
    this.#graph = graph;
    this.#thread = { thread_id };
  }

  /** Undefined before its first message. Someone else's chat looks the same. */
  find(): Promise<ThreadView | undefined> {
    return this.view().catch(ignoring("not_found"));
  }

  async view(): Promise<ThreadView> {
    const view = await this.#channel.view(this.#thread.thread_id);
    if (view.graph === this.#graph) return view;
    throw new ProtocolError(
      "conflict",
      `Thread ${view.thread_id} is of the graph "${view.graph}", not "${this.#graph}".`,
    );
  }

  /** Returns the run that answers. */
  async say({ wants, id, input, context, confirm }: Say): Promise<string> {
    const view = await this.#open();
    // `regenerate` is also how a client retries a message that never arrived.
    const turn = wants === "send" ? undefined : await this.#turn(view, (each) => userId(each) === id);
    if (turn) {
      const edit = wants === "edit" ? { input } : keepingId(turn.user);
      return (await this.#fork({ message_id: turn.user.id, confirm, ...edit })).run_id;
    }
    const { run_id } = await this.#channel.command("enqueue", { ...this.#thread, key: `ai-sdk:${id}`, input, context });
    // A new message cancels a run that waits for an answer, or it would stay queued for ever. A resent message cancels
    // nothing.
    const resent = [view.run, ...view.queue, ...view.messages].some((each) => each?.run_id === run_id);
    if (view.run?.status === "paused" && !resent)
      await this.#channel.command("cancel", { ...this.#thread, run_id: view.run.run_id });
    return run_id;
  }

  /** Sends the answers that are still wanted, and returns the run that they are for. */
  async continue({ id, verdicts, answers: given }: Continue): Promise<string> {
    const turn = await this.#turn(await this.view(), (each) => assistantId(each) === id);
    if (!turn)
      throw new ProtocolError("not_found", `The thread has no assistant message ${id}. Load its history again.`);
    const answers: Fields = { ...given };
    for (const approval of turn.replies.filter((message) => message.kind === "approval")) {
      const answer = approval.status === "pending" && !(approval.id in given) && answerTo(approval, verdicts);
      if (answer) answers[approval.id] = answer;
      if (approval.status !== "pending") delete answers[approval.id];
    }
    const run_id = runOfTurn(turn);
    if (Object.keys(answers).length > 0) {
      const key = `ai-sdk:${createHash("sha256").update(JSON.stringify(answers)).digest("base64url")}`;
      await this.#channel.command("resume", { ...this.#thread, key, run_id, answers });
    }
    return run_id;
  }

  /** Stops the active run and drops the queued ones. */
  async stop(view: ThreadView): Promise<{ status: string }> {
    const run_id = currentRun(view);
    return run_id
      ? this.#channel.command("cancel", { ...this.#thread, run_id, clear_queue: true })
      : { status: "idle" };
  }

  async #open(): Promise<ThreadView> {
    const view = await this.find();
    if (view) return view;
    // With an idempotency key, two requests that both find no thread can both succeed in creating it.
    await this.#channel.command("create", { ...this.#thread, graph: this.#graph, key: "ai-sdk" });
    return this.view();
  }

  async #turn(view: ThreadView, matches: (turn: Turn) => boolean): Promise<Turn | undefined> {
    const look = ({ messages }: ThreadView) => turnsIn(messages).findLast(matches);
    return look(await reachBack(this.#channel, view, look));
  }

  /**
   * Forks, stopping the active run if need be. The fork is tried first, so that one refused for another reason than
   * `busy` stops nothing.
   */
  async #fork(params: Omit<Params<"fork">, "thread_id">): Promise<Result<"fork">> {
    const fork = () => this.#channel.command("fork", { ...this.#thread, ...params });
    const forked = await fork().catch(ignoring("busy"));
    if (forked) return forked;
    await this.stop(await this.view());
    await stopped(this.#channel, this.#thread.thread_id);
    return fork();
  }
}

/** The active run, else the next. */
export function currentRun({ status, run, queue }: ThreadView): string | undefined {
  return (status === "idle" ? queue[0] : run)?.run_id;
}

/**
 * A message that was not sent through this dialect has no `client_id`. Its copy on a new branch gets the original's id
 * as one, so that the client still recognises it.
 */
function keepingId({ id, client_id, text, input }: MessageOf<"user">): { input: Fields } | undefined {
  const content = input ? (input.messages as Fields[] | undefined)?.[0]?.content : text;
  if (client_id !== undefined || content === undefined) return undefined;
  return { input: { messages: [{ role: "user", content, client_id: id }] } };
}
