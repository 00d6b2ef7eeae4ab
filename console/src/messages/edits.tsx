import { useClient, useThreadState } from "threadwire/react";
import { AttachButton, Previews, useAttachments } from "../dock/attachments.tsx";
import { Editor, useSaving } from "../parts/editor.tsx";
import { isWithdrawal, wordsFor } from "../parts/refusals.ts";
import { useDeskText, useKept } from "../shell/storage.ts";
import { editable, edited, type Editable, type Sent } from "./content.ts";
import { useFork } from "./fork.ts";

// An edit is kept in the tab's storage and not in its editor, so that it outlives the message or queue entry that it is
// of. It is named by that one's id.

interface Edit extends Editable {
  of: "message" | "queued";
  problem?: string | undefined;
}

const prefixOf = (thread: string) => `edit ${thread} `;

/** Whether the message or queued run is being edited, and a function that begins an edit of it. */
export function useEditing(thread: string, id: string): [boolean, (of: Edit["of"], sent: Sent) => void] {
  const [kept, keep] = useKept("sessionStorage", prefixOf(thread) + id);
  return [kept !== "", (of, sent) => keep(JSON.stringify({ of, ...editable(sent) }))];
}

export function EditBox({
  thread: threadId,
  id,
  stranded = false,
}: {
  thread: string;
  id: string;
  stranded?: boolean;
}) {
  const client = useClient();
  const thread = client.thread(threadId);
  const fork = useFork(threadId);
  const [kept, keep] = useKept("sessionStorage", prefixOf(threadId) + id);
  const added = useAttachments(prefixOf(threadId) + id);
  const attaching = useSaving();
  if (!kept) return null;
  const edit = JSON.parse(kept) as Edit;
  const queued = edit.of === "queued";

  const files = [...edit.files, ...added.files];
  const remove = (at: number) =>
    at < edit.files.length
      ? keep(JSON.stringify({ ...edit, files: edit.files.toSpliced(at, 1) }))
      : added.setFiles(added.files.toSpliced(at - edit.files.length, 1));
  const close = () => {
    keep("");
    added.setFiles([]);
  };

  // While the command waits, the client holds the text and the files. If nothing comes of it, the editor opens again.
  const save = (text: string) => {
    const content = edited({ ...edit, text }, added.files);
    close();
    if (queued && stranded) return void thread.send(content);
    const reopen = (error?: unknown) => {
      keep(JSON.stringify({ ...edit, text, problem: error && !isWithdrawal(error) ? wordsFor(error) : undefined }));
      added.setFiles(added.files);
      for (const { key, command, error: refusal } of client.pending.state.commands)
        if (refusal && (command.message_id ?? command.run_id) === id) client.withdraw(key);
    };
    const saving = queued ? thread.edit(id, content) : fork(id, content);
    saving.then((done) => done || reopen(), reopen);
  };
  const editor = (
    <Editor
      label={queued ? "Edit the queued message" : "Edit the message"}
      action={queued ? (stranded ? "Too late: send as new" : "Save") : "Send"}
      initial={edit.text}
      json={edit.json}
      optional={files.length > 0}
      problem={attaching.problem || edit.problem}
      typed={(text) => keep(JSON.stringify({ ...edit, text }))}
      save={save}
      cancel={close}
      tools={!edit.json && <AttachButton attach={(picked) => attaching.attempt(() => added.add(picked))} />}
    >
      <Previews files={files} remove={remove} />
    </Editor>
  );
  if (!stranded) return editor;
  return (
    <section className="tray stranded">
      <h2>
        {queued
          ? "The message that you were editing has left the queue."
          : "The message that you were editing is no longer shown."}
      </h2>
      {editor}
    </section>
  );
}

/** The edits whose message has gone from the page, as when it started to run or another tab switched the branch. */
export function StrandedEdits({ thread }: { thread: string }) {
  const ids = useDeskText((desk) => desk.namesAfter("sessionStorage", prefixOf(thread)).join(" "));
  const stranded = useThreadState(thread, ({ view }) =>
    ids
      .split(" ")
      .filter((id) => id && view && !view.messages.some((message) => message.id === id))
      .filter((id) => !view!.queue.some(({ run_id }) => run_id === id)),
  );
  return stranded.map((id) => <EditBox key={id} thread={thread} id={id} stranded />);
}
