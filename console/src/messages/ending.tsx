import { useClient, useMessage } from "threadwire/react";
import { ignoreSecondClick } from "../parts/presses.ts";
import { usePrompts } from "../parts/prompts.tsx";
import { useNaming } from "../thread/people.ts";
import { useFork } from "./fork.ts";

const FILE_REFUSED = "The model could not take a file. Edit the message to change its files, or go on without them.";

/** How the runs ended that failed or were stopped right after this message. */
export function Endings({ thread, id }: { thread: string; id: string }) {
  const message = useMessage(thread, id);
  const endings = message?.endings ?? [];
  const nameOf = useNaming();
  const wordsFor = (ending: (typeof endings)[number]) => {
    const refusedFile = message?.kind === "user" && message.files_left_out && ending.run_id === message.run_id;
    if (ending.status === "failed") return refusedFile ? FILE_REFUSED : ending.error.message;
    if (ending.reason === "interrupted") return "Interrupted by a later message.";
    const name = nameOf(ending.by);
    return name ? `Stopped by ${name}.` : "Stopped.";
  };
  // Of regenerates that came to nothing, only the latest still matters.
  return endings
    .filter((ending, at) => ending.run_id === message!.run_id || at === endings.length - 1)
    .map((ending, at, shown) => {
      const words = wordsFor(ending);
      return (
        <Ending
          key={ending.run_id}
          thread={thread}
          failed={ending.status === "failed"}
          after={at === shown.length - 1 ? id : undefined}
        >
          {ending.run_id === message!.run_id ? words : `No new answer was made. ${words}`}
        </Ending>
      );
    });
}

interface Props {
  thread: string;
  failed: boolean;
  /** The message that this comes after, if there is to be a way to try again. */
  after: string | undefined;
  children: string;
}

export function Ending({ thread: threadId, failed, after, children }: Props) {
  const thread = useClient().thread(threadId);
  const fork = useFork(threadId);
  const { report } = usePrompts();
  const tryAgain = async () => {
    for (;;) {
      const { messages, has_earlier } = thread.state.view!;
      const end = messages.findLastIndex(({ id }) => id === after);
      const asked = messages.findLast(({ kind }, at) => kind === "user" && at <= end);
      if (asked) return fork(asked.id);
      if (!has_earlier || end < 0) return false;
      await thread.loadEarlier();
    }
  };
  return (
    <div className="ending" data-failed={failed} onClickCapture={ignoreSecondClick}>
      {children}
      {after && (
        <button className="rewinds" onClick={() => report(tryAgain(), "Not tried again.")}>
          Try again
        </button>
      )}
    </div>
  );
}
