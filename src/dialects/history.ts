import type { Message, ThreadView } from "../protocol/view.ts";
import type { DialectChannel } from "./dialect.ts";

const PAGE_MESSAGES = 1000;

/** A view or a page with earlier messages added, until it has enough or all of them. */
export async function reachBack<Page extends Pick<ThreadView, "thread_id" | "messages" | "has_earlier">>(
  channel: DialectChannel,
  page: Page,
  enough: (page: Page) => unknown = () => false,
): Promise<Page> {
  while (page.has_earlier && !enough(page)) {
    const { thread_id, messages } = page;
    const earlier = await channel.command("history", { thread_id, before: messages[0]?.id, limit: PAGE_MESSAGES });
    page = { ...page, messages: [...earlier.messages, ...messages], has_earlier: earlier.has_earlier };
  }
  return page;
}

/** The view with every message of its branch, for clients that have no paging. */
export async function wholeView(channel: DialectChannel, threadId: string): Promise<ThreadView> {
  return reachBack(channel, await channel.view(threadId));
}

/** Every message of the latest branch that passes through the message `through`. */
export async function branchThrough(channel: DialectChannel, thread_id: string, through: string): Promise<Message[]> {
  const page = await channel.command("history", { thread_id, through, limit: PAGE_MESSAGES });
  return (await reachBack(channel, { thread_id, ...page })).messages;
}
