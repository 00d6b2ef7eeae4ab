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
