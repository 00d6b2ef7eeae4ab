import { within } from "../async/timeout.ts";
import type { Message } from "../protocol/view.ts";
import { hookedThread, type HookedThread, type Hooks } from "./hooks.ts";
import type { Draft, Threads } from "./state/draft.ts";
import type { Background } from "./background.ts";

interface TitleHost {
  hooks: Hooks;
  committer: Threads;
  background: Background;
}

/** A title usually comes from a model, so its hook gets longer than others. */
const TITLE_MS = 60_000;
/** A longer title is cut short, between two characters. */
const TITLE = /^.{0,500}/su;

/**
 * For the commit that completes a run. If the option `title` is to be asked about the thread, it marks the thread so
 * that this happens once, and returns the function that asks. Call that after the commit.
 */
export function planTitle(host: TitleHost, draft: Draft, messages: Message[]): (() => void) | undefined {
  const { thread, record } = draft;
  if (!host.hooks.title || record.title !== null || record.titled) return undefined;
  record.titled = true;
  const asked = structuredClone({ thread: hookedThread(thread, record), messages });
  return () => host.background.add("give the thread a title", thread, giveTitle(host, asked));
}

async function giveTitle(host: TitleHost, asked: { thread: HookedThread; messages: Message[] }): Promise<void> {
  const { thread_id } = asked.thread;
  const given = await within(TITLE_MS, "The option title", host.hooks.title!(asked), host.background.closing);
  const title = TITLE.exec(given?.trim() ?? "")![0];
  if (title === "") return;
  await host.committer.change(thread_id, (draft) => {
    // A title that the user has set meanwhile stays.
    if (draft.live?.title !== null) return;
    draft.live.title = title;
    draft.emit(null, "thread.updated", { title });
  });
}
