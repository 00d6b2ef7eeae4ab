import type { Fields, Message, MessageOf, ThreadView } from "../../protocol/view.ts";
import { fileOf } from "./files.ts";
import { partsOf } from "./parts.ts";

/**
 * A user message and what follows it, which to the client is one assistant message. A stream cannot begin
 * another, so a steer is a part of that one.
 */
export interface Turn {
  user: MessageOf<"user">;
  replies: Message[];
}

export function turnsIn(messages: Message[]): Turn[] {
  const turns: Turn[] = [];
  for (const message of messages) {
    if (message.kind === "user" && !message.merged_from) turns.push({ user: message, replies: [] });
    else turns.at(-1)?.replies.push(message);
  }
  return turns;
}

export function userId({ user }: Turn): string {
  return user.client_id ?? user.id;
}

export function assistantId({ user }: Turn): string {
  return `${user.id}-reply`;
}

/** The last run that added to the turn. */
export function runOfTurn({ user, replies }: Turn): string {
  return (replies.at(-1) ?? user).run_id;
}

/** The turn that a run adds to. One that regenerates an answer has no message of its own at first. */
export function turnOfRun({ messages, run, queue }: ThreadView, runId: string): Turn | undefined {
  if (queue.some(({ run_id }) => run_id === runId)) return undefined;
  const turns = turnsIn(messages);
  return run?.run_id === runId ? turns.at(-1) : turns.findLast((turn) => runOfTurn(turn) === runId);
}

/** As `UIMessage[]`. `attachments` is the path at which the thread's attachments are served. */
export function uiMessages(messages: Message[], attachments: string): Fields[] {
  return turnsIn(messages).flatMap((turn): Fields[] => {
    // The client would add a resumed stream to a message with such a part, and not put the stream in its place.
    const parts = [...partsOf(turn.replies, attachments).values()].filter((part) => !("rawInput" in part));
    const { origin } = turn.user;
    const user = {
      id: userId(turn),
      role: "user",
      parts: userParts(turn.user, attachments),
      ...(origin && { metadata: { origin } }),
    };
    const endings = [turn.user, ...turn.replies].flatMap((message) => message.endings ?? []);
    const ended = endings.length > 0 && { metadata: { endings } };
    return parts.length > 0
      ? [user, { id: assistantId(turn), role: "assistant", parts, ...ended }]
      : [{ ...user, ...(ended && { metadata: { origin, endings } }) }];
  });
}

function userParts({ text, input }: MessageOf<"user">, attachments: string): object[] {
  const content = (input?.messages as Fields[] | undefined)?.[0]?.content;
  const parts = (Array.isArray(content) ? (content as Fields[]) : []).flatMap((block): object[] | object =>
    typeof block.text === "string" ? { type: "text", text: block.text } : (fileOf(block, attachments) ?? []),
  );
  return parts.length > 0 ? parts : [{ type: "text", text }];
}
