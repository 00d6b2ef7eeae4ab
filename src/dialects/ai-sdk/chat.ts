import { createHash } from "node:crypto";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Fields, ThreadView } from "../../protocol/view.ts";
import type { DialectChannel } from "../dialect.ts";
import { GraphThread, keepingId } from "../graph-thread.ts";
import { reachBack } from "../history.ts";
import type { Continue, Say } from "./request.ts";
import { answerTo } from "./verdicts.ts";
import { assistantId, runOfTurn, turnsIn, userId, type Turn } from "./turns.ts";

export interface Submitted {
  /** The run that the request is about. */
  run: string;
  /** The thread before the request's commands. */
  before: ThreadView;
}

/** One of the caller's threads, as a chat of one graph. It turns what `useChat` asks for into commands. */
export class Chat {
  readonly thread: GraphThread;
  readonly #channel: DialectChannel;

  constructor(channel: DialectChannel, graph: string, thread_id: string) {
    this.#channel = channel;
    this.thread = new GraphThread(channel, graph, thread_id);
  }

  async say({ wants, id, input, context, confirm }: Say): Promise<Submitted> {
    const view = (await this.thread.find()) ?? (await this.thread.create("ai-sdk"));
    // `regenerate` is also how a client retries a message that never arrived.
    const found = wants === "send" ? undefined : await this.#turn(view, (each) => userId(each) === id);
    if (!found?.turn)
      return { run: await this.thread.enqueue(view, { key: `ai-sdk:${id}`, input, context }), before: view };
    const { user } = found.turn;
    const edit = wants === "edit" ? { input } : keepingId(user);
    return { run: (await this.thread.fork({ message_id: user.id, confirm, context, ...edit })).run_id, before: view };
  }

  /** Sends the answers that are still wanted. */
  async continue({ thread_id, id, verdicts, answers: given, context }: Continue): Promise<Submitted> {
    const { turn, view } = await this.#turn(await this.thread.view(), (each) => assistantId(each) === id);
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
      await this.#channel.command("resume", { thread_id, key, run_id, answers, context });
    }
    return { run: run_id, before: view };
  }

  /** The last turn that matches, and a view that reaches back to it. */
  async #turn(recent: ThreadView, matches: (turn: Turn) => boolean) {
    const look = ({ messages }: ThreadView) => turnsIn(messages).findLast(matches);
    const view = await reachBack(this.#channel, recent, look);
    return { turn: look(view), view };
  }
}
