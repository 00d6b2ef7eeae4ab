import type { View } from "threadwire/client";
import { useClient, useQueue, useThreadState } from "threadwire/react";
import { IconButton } from "../parts/icon.tsx";
import { ignoreSecondClick } from "../parts/presses.ts";
import { usePrompts } from "../parts/prompts.tsx";
import { wordsOf } from "../messages/content.ts";
import { EditBox, useEditing } from "../messages/edits.tsx";

type Entry = View["queue"][number];

function wordsOfEntry(entry: Entry): string {
  return entry.input ? wordsOf(entry) : "Regenerate";
}

export function Queue({ id }: { id: string }) {
  const thread = useClient().thread(id);
  const queue = useQueue(id);
  const { report } = usePrompts();
  const { status, current } = useThreadState(id, ({ view }) => {
    const asked = view?.messages.findLast((message) => message.kind === "user");
    return { status: view?.status, current: asked && wordsOf(asked) };
  });
  if (queue.length === 0) return null;
  return (
    <section className="tray queue" aria-label="Queue" data-fleeting={status === "idle" && queue.length === 1}>
      <header>
        <h2>Queued · {queue.length}</h2>
        <button className="quiet" onClick={() => report(thread.clear())}>
          Clear
        </button>
      </header>
      <ol onClickCapture={ignoreSecondClick}>
        {queue.map((entry) => {
          const before = queue.find(({ run_id }) => run_id === entry.after_run_id);
          const follows = before ? wordsOfEntry(before) : current;
          const steerable = status === "running" || status === "paused";
          return (
            <li key={entry.run_id} data-place={entry.run_id}>
              <Row thread={id} entry={entry} follows={follows} steerable={steerable} />
            </li>
          );
        })}
      </ol>
    </section>
  );
}

interface RowProps {
  thread: string;
  entry: Entry;
  /** The words of the message that this one comes after. */
  follows: string | undefined;
  steerable: boolean;
}

function Row({ thread: threadId, entry, follows, steerable }: RowProps) {
  const { run_id, input, steer } = entry;
  const thread = useClient().thread(threadId);
  const { report } = usePrompts();
  const [editing, edit] = useEditing(threadId, run_id);
  if (editing) return <EditBox thread={threadId} id={run_id} />;
  const place = follows ? `after “${follows.slice(0, 200)}”` : "first";
  return (
    <>
      <span className="entry">
        <span>{wordsOfEntry(entry)}</span>
        <small>{steer ? "goes in at the agent's next step" : place}</small>
      </span>
      {input && steerable && !steer && (
        <button
          className="quiet"
          title="Give it to the agent at its next step"
          onClick={() => report(thread.steer(run_id), "Not sent now.")}
        >
          Send now
        </button>
      )}
      {input && <IconButton icon="edit" label="Edit" onClick={() => edit("queued", entry)} />}
      <IconButton icon="close" label="Remove" onClick={() => report(thread.dequeue(run_id), "Not removed.")} />
    </>
  );
}
