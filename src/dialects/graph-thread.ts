import type { Params, Result } from "../protocol/commands.ts";
import { ProtocolError } from "../protocol/errors.ts";
import type { Fields, MessageOf, ThreadView } from "../protocol/view.ts";
import type { DialectChannel } from "./dialect.ts";
import { ignoring } from "./refusals.ts";
import { stopped } from "./stop.ts";

/** One of the caller's threads, for clients whose URL names a graph and whose first message makes the thread. */
export class GraphThread {
  readonly #channel: DialectChannel;
  readonly #graph: string;
  readonly #thread: { thread_id: string };

  constructor(channel: DialectChannel, graph: string, thread_id: string) {
    if (!channel.graphs.includes(graph))
      throw new ProtocolError("not_found", `There is no graph "${graph}". There are: ${channel.graphs.join(", ")}.`);
    this.#channel = channel;
    this.#graph = graph;
    this.#thread = { thread_id };
  }

  /** Undefined before its first message. Someone else's thread looks the same. */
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

  /** With an idempotency key, two requests that both find no thread can both succeed in creating it. */
  async create(key: string): Promise<ThreadView> {
    await this.#channel.command("create", { ...this.#thread, graph: this.#graph, key });
    return this.view();
  }

  /** A new message cancels a run that waits for an answer, or it would stay queued for ever. A resent one cancels nothing. */
  async enqueue(view: ThreadView, params: Omit<Params<"enqueue">, "thread_id">): Promise<string> {
    const { run_id } = await this.#channel.command("enqueue", { ...this.#thread, ...params });
    const resent = [view.run, ...view.queue, ...view.messages].some((each) => each?.run_id === run_id);
    if (view.run?.status === "paused" && !resent)
      await this.#channel.command("cancel", { ...this.#thread, run_id: view.run.run_id });
    return run_id;
  }

  /** Rejects where `enqueue` would, and changes nothing. */
  async check(params: Omit<Params<"enqueue">, "thread_id">): Promise<void> {
    await this.#channel.command("enqueue", { ...this.#thread, ...params, dry: true });
  }

  /**
   * Forks, stopping the active run if need be. The fork is tried first, so that one refused for another reason than
   * `busy` stops nothing.
   */
  async fork(params: Omit<Params<"fork">, "thread_id">): Promise<Result<"fork">> {
    const fork = () => this.#channel.command("fork", { ...this.#thread, ...params });
    const forked = await fork().catch(ignoring("busy"));
    if (forked) return forked;
    await stopAll(this.#channel, await this.view());
    await stopped(this.#channel, this.#thread.thread_id);
    return fork();
  }
}

/** Stops the active run and drops the queued ones. */
export async function stopAll(channel: DialectChannel, view: ThreadView): Promise<{ status: string }> {
  const run_id = currentRun(view);
  if (!run_id) return { status: "idle" };
  return channel.command("cancel", { thread_id: view.thread_id, run_id, clear_queue: true });
}

/** The active run, else the next. */
export function currentRun({ status, run, queue }: ThreadView): string | undefined {
  return (status === "idle" ? queue[0] : run)?.run_id;
}

/**
 * A message that was not sent through the dialect has no `client_id`. Its copy on a new branch gets the original's id
 * as one, so that the client still recognises it.
 */
export function keepingId({ id, client_id, text, input }: MessageOf<"user">): { input: Fields } | undefined {
  const content = input ? (input.messages as Fields[] | undefined)?.[0]?.content : text;
  if (client_id !== undefined || content === undefined) return undefined;
  return { input: { messages: [{ role: "user", content, client_id: id }] } };
}
