import { useState } from "react";
import type { ThreadSummary } from "threadwire/client";
import { useClient, useConnection, useThreads } from "threadwire/react";
import logo from "../logo.svg";
import { Editor } from "../parts/editor.tsx";
import { Icon, IconButton } from "../parts/icon.tsx";
import { usePrompts } from "../parts/prompts.tsx";
import { forgetDraft } from "../thread/composer.tsx";
import { goTo, linkTo } from "./route.ts";

export const UNTITLED = "Untitled thread";

const ACTIVITY = { idle: "", running: "Running", paused: "Needs an answer", stopping: "Stopping" };

interface Props {
  current: string | undefined;
  chosen: () => void;
  signOut: (() => void) | undefined;
}

export function Sidebar({ current, chosen, signOut }: Props) {
  const [archived, setArchived] = useState(false);
  const { threads, status, error, has_more, loadMore } = useThreads({ archived });
  const { info } = useConnection();
  return (
    <nav className="sidebar" aria-label="Threads">
      <div className="brand">
        <img src={logo} alt="" width="26" height="26" />
        Threadwire
      </div>
      <a className="button new-thread" href={linkTo()} onClick={chosen}>
        <Icon name="plus" />
        New thread
      </a>
      <h2>{archived ? "Archived" : "Recent"}</h2>
      <ul className="threads">
        {threads.map((thread) => (
          <Row key={thread.thread_id} summary={thread} current={thread.thread_id === current} chosen={chosen} />
        ))}
        {error && <li className="problem">{error.message}</li>}
        {status === "ready" && threads.length === 0 && (
          <li className="muted">{archived ? "Nothing is archived." : "No threads yet."}</li>
        )}
        {has_more && (
          <li>
            <button className="quiet" onClick={() => void loadMore()}>
              Show more
            </button>
          </li>
        )}
      </ul>
      <footer>
        <button className="quiet" onClick={() => setArchived(!archived)}>
          <Icon name={archived ? "left" : "archive"} />
          {archived ? "Back to recent" : "Archived"}
        </button>
        {signOut && (
          <button className="quiet" title={`Signed in as ${info?.principal}`} onClick={signOut}>
            Sign out
          </button>
        )}
      </footer>
    </nav>
  );
}

function Row({ summary, current, chosen }: { summary: ThreadSummary; current: boolean; chosen: () => void }) {
  const { thread_id, title, graph, status, archived, updated_at } = summary;
  const client = useClient();
  const { confirm, report } = usePrompts();
  const [renaming, setRenaming] = useState(false);

  const remove = async () => {
    const detail = `“${title || UNTITLED}” and all its branches will be gone for good. A run in it is stopped.`;
    if (!(await confirm({ title: "Delete this thread?", detail, action: "Delete" }))) return;
    await client.delete({ thread_id });
    forgetDraft(thread_id);
    if (current) goTo();
  };

  if (renaming) {
    const done = () => setRenaming(false);
    const save = (text: string) => client.update({ thread_id, title: text.trim() }).then(done);
    return (
      <li data-place={thread_id}>
        <Editor label="Title" action="Save" initial={title ?? ""} save={save} cancel={done} />
      </li>
    );
  }
  return (
    <li className="thread-row" data-status={status} data-place={thread_id}>
      <a href={linkTo(thread_id)} aria-current={current ? "page" : undefined} onClick={chosen}>
        <span className="title">{title || UNTITLED}</span>
        <small>
          {ACTIVITY[status] ? <b>{ACTIVITY[status]}</b> : when(updated_at)} · {graph}
        </small>
      </a>
      <span className="row-actions">
        <IconButton icon="edit" label="Rename" onClick={() => setRenaming(true)} />
        <IconButton
          icon="archive"
          label={archived ? "Restore" : "Archive"}
          onClick={() => report(client.update({ thread_id, archived: !archived }))}
        />
        <IconButton icon="trash" label="Delete" onClick={() => report(remove())} />
      </span>
    </li>
  );
}

function when(time: string): string {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, today ? { timeStyle: "short" } : { day: "numeric", month: "short" });
}
