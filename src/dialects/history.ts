import { ProtocolError } from "../protocol/errors.ts";
import type { Message, ThreadView } from "../protocol/view.ts";
import { sizeOf, storedSizeOf } from "../sessions/attachments/stand-in.ts";
import type { DialectChannel } from "./dialect.ts";

const PAGE_MESSAGES = 1000;
/** A page of states repeats the conversation in each. Its files cost less, as they are read only as they are sent. */
const PAGE_BYTES = { text: 8 * 1024 * 1024, withFiles: 256 * 1024 * 1024 };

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

/** Reads earlier pages for a turn. A turn must not be refused, so this stops when `answer_bytes` allows no more. */
export async function reachBackAsAllowed(channel: DialectChannel, view: ThreadView): Promise<ThreadView> {
  if (!view.has_earlier) return view;
  const kept = channel.recent?.complete(view);
  if (kept) return kept;
  let reached = view;
  const remember = (page: ThreadView) => void (reached = page);
  const whole = await reachBack(channel, view, remember).catch((error: unknown) => {
    if (error instanceof ProtocolError && error.details?.limit === "answer_bytes") return reached;
    throw error;
  });
  if (!whole.has_earlier) channel.recent?.keepBranch(whole);
  return whole;
}

/** As much of the branch as a turn may be given. */
export async function recentView(channel: DialectChannel, threadId: string): Promise<ThreadView> {
  return reachBackAsAllowed(channel, await channel.view(threadId));
}

/** Shows as many of the first items as fit one page, and always at least one item. */
export function withinAnswer<Item, Shown>(items: Item[], show: (item: Item) => Shown): Shown[] {
  const page: Shown[] = [];
  let [text, withFiles] = [0, 0];
  for (const item of items) {
    const shown = show(item);
    text += storedSizeOf(shown);
    withFiles += sizeOf(shown);
    if (page.length > 0 && (text > PAGE_BYTES.text || withFiles > PAGE_BYTES.withFiles)) break;
    page.push(shown);
  }
  return page;
}

/** Every message of the latest branch that passes through the message `through`. */
export async function branchThrough(channel: DialectChannel, thread_id: string, through: string): Promise<Message[]> {
  const page = await channel.command("history", { thread_id, through, limit: PAGE_MESSAGES });
  return (await reachBack(channel, { thread_id, ...page })).messages;
}
