import type { View } from "threadwire/client";
import { useClient, useConnection, useQueue, useThreadState } from "threadwire/react";
import { IconButton } from "../parts/icon.tsx";
import { ignoreSecondClick } from "../parts/presses.ts";
import { usePrompts } from "../parts/prompts.tsx";
import { fieldsIn, wordsOf } from "../messages/content.ts";
import { EditBox, useEditing } from "../messages/edits.tsx";
import { useSender } from "../thread/people.ts";

type Entry = View["queue"][number];

function wordsOfEntry(entry: Entry): string {
  return entry.input ? wordsOf(entry) : "Regenerate";
}

export function Queue({ id }: { id: string }) {
  const thread = useClient().thread(id);
  const queue = useQueue(id);
  const { report } = usePrompts();
  const { info } = useConnection();
  const { status, graph, current, asker } = useThreadState(id, ({ view }) => {
    const asked = view?.messages.findLast((message) => message.kind === "user");
    return { status: view?.status, graph: view?.graph, current: asked && wordsOf(asked), asker: asked?.by };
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
          const active = status === "running" || status === "paused";
          // A run takes in only plain messages of the person whose run it is.
          const joins =
            info?.steerable_graphs?.includes(graph!) === true && entry.by === asker && !fieldsIn(entry.input);
          return (
            <li key={entry.run_id} data-place={entry.run_id}>
              <Row thread={id} entry={entry} follows={follows} active={active} joins={joins} />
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
  active: boolean;
  /** The active run could take it in. Otherwise, a steer only moves it to the front of the queue. */
  joins: boolean;
}

function Row({ thread: threadId, entry, follows, active, joins }: RowProps) {
  const { run_id, input, steer } = entry;
  const thread = useClient().thread(threadId);
  const { report } = usePrompts();
  const [editing, edit] = useEditing(threadId, run_id);
  const sender = useSender(entry);
  if (editing) return <EditBox thread={threadId} id={run_id} />;
  const place = follows ? `after “${follows.slice(0, 200)}”` : "first";
  const ahead = joins
    ? "goes in at the agent's next step, or else when this run ends"
    : "goes next, when this run ends";
  return (
    <>
      <span className="entry">
        <span>{wordsOfEntry(entry)}</span>
        <small>{[sender, steer ? ahead : place].filter(Boolean).join(" · ")}</small>
      </span>
      {input && active && !steer && (
        <button
          className="quiet"
          title={`It ${ahead}`}
          onClick={() => report(thread.steer(run_id), "Not moved ahead.")}
        >
          {joins ? "Send now" : "Send next"}
        </button>
      )}
      {input && <IconButton icon="edit" label="Edit" onClick={() => edit("queued", entry)} />}
      <IconButton icon="close" label="Remove" onClick={() => report(thread.dequeue(run_id), "Not removed.")} />
    </>
  );
}
