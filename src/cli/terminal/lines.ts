import {
  pendingApprovals,
  ProtocolError,
  reviewOf,
  type Decision,
  type Message,
  type MessageOf,
  type Thread,
} from "../../client/index.ts";
import type { Fields } from "../../protocol/view.ts";

export const HELP = `/input JSON   send the graph's input in place of text
/steer TEXT   tell the running agent, after its current tools; alone, it does so with your last queued message
/edit TEXT    change your last message, on a new branch
/regenerate   make the last answer again, on a new branch
/switch N     go to branch N of the last fork
/clear        empty the queue
Answer an approval with "yes", "no" (and a reason, for a tool), JSON or text. Ctrl-C stops a run. Ctrl-D leaves.`;

/** Does what a typed line asks for. Resolves with the run that it starts or answers, if any. */
export async function obey(thread: Thread, line: string): Promise<string | undefined> {
  const { view } = thread.state;
  const last = (what: string, matches: (message: Message) => unknown) => {
    const found = view?.messages.findLast(matches);
    if (!found) throw new Error(`This thread has no ${what} yet.`);
    return found;
  };
  const [, command, sure, rest = ""] = /^\/([a-z]+)(!?)(?:\s+(.*))?$/.exec(line) ?? [];
  const fork = ({ id }: Message, text?: string) =>
    thread.fork(id, { text, confirm: sure === "!" }).then(
      ({ run_id }) => run_id,
      (error: unknown) => {
        if (!(error instanceof ProtocolError) || error.code !== "confirmation_required") throw error;
        const names = (error.details!.calls as { name: string }[]).map(({ name }) => name).join(", ");
        throw new Error(`That would not undo ${names}. To go on all the same, use /${command}!`);
      },
    );

  switch (command) {
    case undefined: {
      const [approval] = pendingApprovals(view);
      if (!approval) return send(thread, { text: line });
      await thread.answer(approval.id, answerTo(approval, line));
      return approval.run_id;
    }
    case "input":
      return send(thread, { input: inputIn(rest) });
    case "steer": {
      if (rest) return send(thread, { text: rest, on_busy: "steer" });
      const queued = view?.queue.findLast(({ steer }) => !steer);
      if (!queued) throw new Error("/steer takes some text, as no message is queued.");
      await thread.steer(queued.run_id);
      return undefined;
    }
    case "edit":
      if (!rest) throw new Error("/edit takes the new text.");
      return fork(
        last("message", ({ kind }) => kind === "user"),
        rest,
      );
    case "regenerate":
      return fork(last("answer", isAnswer));
    case "switch": {
      const { ids } = last("fork", (message) => message.alternatives).alternatives!;
      const id = ids[Number(rest) - 1];
      if (!id) throw new Error(`Give a branch from 1 to ${ids.length}.`);
      await thread.switch(id);
      await thread.until(({ messages, has_earlier }) => has_earlier || messages.some((message) => message.id === id));
      return undefined;
    }
    case "clear":
      await thread.clear();
      return undefined;
    default:
      throw new Error(`There is no command /${command}.\n${HELP}`);
  }
}

function isAnswer(message: Message): boolean {
  return !message.parent_id && (message.kind === "file" || (message.kind === "text" && message.channel === "answer"));
}

function inputIn(text: string): Fields {
  try {
    return JSON.parse(text) as Fields;
  } catch (error) {
    throw new Error(`/input takes a JSON object, such as {"topic": "bees"}. ${(error as Error).message}`);
  }
}

async function send(
  thread: Thread,
  content: Exclude<Parameters<Thread["send"]>[0], string>,
): Promise<string | undefined> {
  const { key, run_id, error } = await thread.send(content);
  thread.dismiss(key);
  if (error) throw error;
  return run_id;
}

function answerTo(approval: MessageOf<"approval">, line: string): unknown {
  const review = reviewOf(approval);
  const [no, message] = /^no?\b[\s,:]*(.+)?$/i.exec(line) ?? [];
  const all = (decision: Decision) => review!.answer(review!.calls.map(() => decision));
  if (/^y(es)?$/i.test(line)) return review ? all({ type: "approve" }) : true;
  if (no && review) return all({ type: "reject", message });
  if (no && !message) return false;
  try {
    return JSON.parse(line);
  } catch {
    if (review) throw new Error('Answer "yes", "no" with any reason, or the decisions as JSON.');
    return line;
  }
}
