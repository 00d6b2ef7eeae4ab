import { createHash } from "node:crypto";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Fields, ThreadView } from "../../protocol/view.ts";
import type { DialectChannel } from "../dialect.ts";
import { GraphThread, keepingId } from "../graph-thread.ts";
import { reachBack } from "../history.ts";
import type { Continue, Say } from "./request.ts";
import { answerTo } from "./reviews.ts";
import { assistantId, runOfTurn, turnsIn, userId, type Turn } from "./turns.ts";

/** One of the caller's threads, as a chat of one graph. It turns what `useChat` asks for into commands. */
export class Chat {
  readonly thread: GraphThread;
  readonly #channel: DialectChannel;

  constructor(channel: DialectChannel, graph: string, thread_id: string) {
    this.#channel = channel;
    this.thread = new GraphThread(channel, graph, thread_id);
  }

  /** Returns the run that answers. */
  async say({ wants, id, input, context, confirm }: Say): Promise<string> {
    const view = (await this.thread.find()) ?? (await this.thread.create("ai-sdk"));
    // `regenerate` is also how a client retries a message that never arrived.
    const turn = wants === "send" ? undefined : await this.#turn(view, (each) => userId(each) === id);
    if (turn) {
      const edit = wants === "edit" ? { input } : keepingId(turn.user);
      return (await this.thread.fork({ message_id: turn.user.id, confirm, ...edit })).run_id;
    }
    return this.thread.enqueue(view, { key: `ai-sdk:${id}`, input, context });
  }

  /** Sends the answers that are still wanted, and returns the run that they are for. */
  async continue({ thread_id, id, verdicts, answers: given }: Continue): Promise<string> {
    const turn = await this.#turn(await this.thread.view(), (each) => assistantId(each) === id);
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
      await this.#channel.command("resume", { thread_id, key, run_id, answers });
    }
    return run_id;
  }

  async #turn(view: ThreadView, matches: (turn: Turn) => boolean): Promise<Turn | undefined> {
    const look = ({ messages }: ThreadView) => turnsIn(messages).findLast(matches);
    return look(await reachBack(this.#channel, view, look));
  }
}
