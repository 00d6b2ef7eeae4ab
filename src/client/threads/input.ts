import type { Fields } from "../../protocol/view.ts";

type MessageContent = string | { text?: unknown }[];

/** The text of the messages in a run's input, such as a queue entry's. */
export function textOf(input: Fields | null | undefined): string {
  const messages = (Array.isArray(input?.messages) ? input.messages : []) as { content?: MessageContent }[];
  return messages
    .flatMap(({ content = [] }) => (typeof content === "string" ? content : content.map(({ text }) => text)))
    .filter((text) => typeof text === "string")
    .join("\n");
}

/** The input in which these content blocks end the user's last message, or make a message of their own. */
export function withBlocks({ text, input }: { text?: string; input?: Fields }, blocks: Fields[]): Fields {
  const given = input ? [input.messages ?? []].flat() : [{ role: "user", content: text }];
  const last = given.at(-1) as { role?: string; type?: string; content?: MessageContent } | undefined;
  const joins = /^(user|human)$/.test(last?.role ?? last?.type ?? "");
  const content = (joins && last!.content) || [];
  const before = typeof content === "string" ? [{ type: "text", text: content }] : content;
  const message = { ...(joins ? last : { role: "user" }), content: [...before, ...blocks] };
  return { ...input, messages: [...given.slice(0, joins ? -1 : undefined), message] };
}
