import { useState } from "react";
import { textOf, type View } from "threadwire/client";
import { useClient, useQueue, useThreadState } from "threadwire/react";
import { ignoreSecondClick } from "../parts/clicks.ts";
import { brief, parseFields, pretty, type Fields } from "../parts/data.tsx";
import { Editor } from "../parts/editor.tsx";
import { IconButton } from "../parts/icon.tsx";
import { usePrompts } from "../parts/prompts.tsx";
import { holdingTab } from "../shell/tab.ts";
import { contentOf } from "./composer.tsx";

type Entry = View["queue"][number];

function wordsOf(input: Fields | null | undefined): string {
  return input ? textOf(input) || brief(input) : "Regenerate";
}

/** Whether an edit as text would lose nothing. */
function isText({ messages, ...others }: Fields): boolean {
  const [first, ...rest] = (messages ?? []) as Fields[];
  return typeof first?.content === "string" && rest.length === 0 && Object.keys(others).length === 0;
}

export function Queue({ id }: { id: string }) {
  const thread = useClient().thread(id);
  const queue = useQueue(id);
  const { report } = usePrompts();
  const [editing, setEditing] = useState<Entry>();
  const { idle, current } = useThreadState(id, ({ view }) => {
    const asked = view?.messages.findLast((message) => message.kind === "user");
    return { idle: view?.status === "idle", current: asked && (asked.text || brief(asked.input)) };
  });
  // An entry that starts while it is being edited stays, so that what was typed is not lost.
  const left = editing && !queue.some(({ run_id }) => run_id === editing.run_id) ? [editing] : [];
  if (queue.length + left.length === 0) return null;

  const row = (entry: Entry) => {
    const { run_id, input, after_run_id } = entry;
    if (input && editing?.run_id === run_id) {
      const json = !isText(input);
      const started = left.length > 0;
      const done = () => setEditing(undefined);
      const save = (text: string) =>
        (started
          ? holdingTab(thread.send(contentOf(text, json)))
          : thread.edit(run_id, json ? { input: parseFields(text) } : text.trim())
        ).then(done);
      return (
        <Editor
          label="Edit the queued message"
          action={started ? "Too late: send as new" : "Save"}
          json={json}
          initial={json ? pretty(input) : textOf(input)}
          save={save}
          cancel={done}
        />
      );
    }
    const before = queue.find((each) => each.run_id === after_run_id);
    const follows = before ? wordsOf(before.input) : current;
    return (
      <>
        <span className="entry">
          <span>{wordsOf(input)}</span>
          <small>{follows ? `after “${follows.slice(0, 200)}”` : "first"}</small>
        </span>
        {input && <IconButton icon="edit" label="Edit" onClick={() => setEditing(entry)} />}
        <IconButton icon="close" label="Remove" onClick={() => report(thread.dequeue(run_id))} />
      </>
    );
  };
  return (
    <section className="queue" aria-label="Queue" data-fleeting={idle && queue.length === 1 && !editing}>
      <header>
        <h2>Queued · {queue.length}</h2>
        <button className="quiet" onClick={() => report(thread.clear())}>
          Clear
        </button>
      </header>
      <ol onClickCapture={ignoreSecondClick}>
        {[...left, ...queue].map((entry) => (
          <li key={entry.run_id} data-place={entry.run_id}>
            {row(entry)}
          </li>
        ))}
      </ol>
    </section>
  );
}
