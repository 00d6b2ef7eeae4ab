import type { PendingCommand } from "threadwire/client";
import { useClient, useConnection, usePending } from "threadwire/react";
import { ignoreSecondClick } from "../parts/presses.ts";
import { usePrompts } from "../parts/prompts.tsx";
import { wordsFor } from "../parts/refusals.ts";
import { linkTo } from "../shell/route.ts";
import { useDesk } from "../shell/storage.ts";
import { wordsOf, type Sent } from "../messages/content.ts";
import { putBack, putFilesBack } from "./drafts.ts";

type Command = PendingCommand["command"];

function contentIn(command: Command): Sent | undefined {
  return "text" in command || "input" in command ? (command as Sent) : undefined;
}

function nameOf({ command, uploads }: PendingCommand): string {
  const content = contentIn(command);
  if (content)
    return `${command.type === "enqueue" ? "Message" : "Edit"}: ${wordsOf({ ...content, files: uploads?.map(({ file }) => file) })}`;
  if (command.type === "update")
    return command.archived === undefined ? "Rename" : command.archived ? "Archive" : "Restore";
  const names: Record<string, string> = {
    cancel: "Stop",
    dequeue: "Remove from the queue",
    clear: "Clear the queue",
    resume: "Your answer to the approval",
    fork: "Regenerate",
    switch: "Switch the branch",
    steer: "Send ahead of the queue",
    unschedule: "Cancel the schedule",
    delete: "Delete",
  };
  return names[command.type] ?? "New thread";
}

function sentOf({ uploads = [] }: PendingCommand): number {
  return uploads.reduce((sum, { progress }) => sum + progress / uploads.length, 0);
}

export function useWaitingWords(): string {
  return useConnection().status === "open" ? "Sending…" : "Will be sent when you are back";
}

/** Gives a function that takes a command back. Its text goes to a message box, unless an editor is waiting for it. */
export function useWithdrawal(): (pending: PendingCommand, draft: string) => void {
  const client = useClient();
  const desk = useDesk();
  const { tell } = usePrompts();
  return (pending, draft) => {
    const { key, command, error, at } = pending;
    const content = contentIn(command);
    // An edit that was made since this page loaded opens its editor again by itself.
    const editorWaits = command.type !== "enqueue" && !error && at > performance.timeOrigin;
    const left = client.pending.state.commands.filter((each) => each.command.thread_id === command.thread_id);
    // Without its first message, a thread that is still to be made would be an empty one.
    const unmade = left.length === 2 && left[0]!.command.type === "create" && left[1]!.key === key;
    if (content && !editorWaits) {
      const box = unmade ? "" : draft;
      putBack(desk, box, content);
      if (!putFilesBack(desk, box, pending)) tell({ words: "Its files are not in the box. Attach them again." });
    }
    if (unmade) {
      client.withdraw(left[0]!.key);
      location.replace(linkTo());
    }
    if (error && command.type === "enqueue") client.thread(command.thread_id).dismiss(key);
    if (!client.withdraw(key) && !error)
      tell({ words: "It had already been sent, from this tab or another, so it may still take effect." });
  };
}

/** The commands that wait for the gateway or were refused. The open thread's messages are in its transcript instead. */
export function Waiting({ thread = "" }: { thread?: string }) {
  const withdraw = useWithdrawal();
  const words = useWaitingWords();
  const online = useConnection().status === "open";
  const shown = usePending().filter(
    ({ command: { type, thread_id }, error }) =>
      (type !== "create" || error) && (type !== "enqueue" || thread_id !== thread),
  );
  if (shown.length === 0) return null;
  return (
    <ul
      className="tray pending"
      aria-label="Waiting"
      data-fleeting={online && !shown.some(({ error }) => error)}
      onClickCapture={ignoreSecondClick}
    >
      {shown.map((pending) => {
        const { key, command, error, uploading } = pending;
        return (
          <li key={key} data-place={key}>
            <span className="entry">
              <span>{nameOf(pending)}</span>
              {uploading && !error && <progress aria-label="Sending its files" value={sentOf(pending)} />}
              <small className={error && "problem"}>
                {error ? `Not done. ${wordsFor(error)}` : words}
                {command.thread_id !== thread && (
                  <>
                    {" "}
                    · <a href={linkTo(command.thread_id)}>in another thread</a>
                  </>
                )}
              </small>
            </span>
            <button onClick={() => withdraw(pending, thread)}>
              {!error ? "Withdraw" : contentIn(command) ? "Put in the box" : "Dismiss"}
            </button>
          </li>
        );
      })}
    </ul>
  );
}
