import { useEffect, useState } from "react";
import type { ThreadSummary } from "threadwire/client";
import { useClient, useConnection, useThreads } from "threadwire/react";
import logo from "../logo.svg";
import { Editor } from "../parts/editor.tsx";
import { Icon, IconButton } from "../parts/icon.tsx";
import { forgetDraft } from "../dock/drafts.ts";
import { ignoreSecondClick } from "../parts/presses.ts";
import { usePrompts } from "../parts/prompts.tsx";
import { wordsFor } from "../parts/refusals.ts";
import { goTo, linkTo } from "./route.ts";
import { useDesk } from "./storage.ts";

export const UNTITLED = "Untitled thread";

const ACTIVITY = { idle: "", running: "Running", paused: "Needs an answer", stopping: "Stopping" };

/** Each search reads the list, so it waits for a pause in the typing. */
const TYPING_MS = 200;

interface Props {
  current: string | undefined;
  chosen: () => void;
  signOut: (() => void) | undefined;
}

export function Sidebar({ current, chosen, signOut }: Props) {
  const [archived, setArchived] = useState(false);
  const [typed, setTyped] = useState("");
  const [query, setQuery] = useState("");
  const shown = useThreads({ archived, query: query || undefined });
  // A search of the recent threads looks in the archive too. Without a query, this is the same list as the first.
  const other = useThreads({ archived: archived || query !== "", query: query || undefined });
  const shelved = query && !archived ? other : undefined;
  const lists = shelved ? [shown, shelved] : [shown];
  const { info, status: link } = useConnection();
  const rowsOf = ({ threads, error, has_more, loadMore }: typeof shown) => (
    <>
      {threads.map((thread) => (
        <Row key={thread.thread_id} summary={thread} current={thread.thread_id === current} chosen={chosen} />
      ))}
      {error && <li className="problem">{wordsFor(error)}</li>}
      {has_more && (
        <li>
          <button className="quiet" onClick={() => void loadMore()}>
            Show more
          </button>
        </li>
      )}
    </>
  );
  useEffect(() => {
    const timer = setTimeout(() => setQuery(typed.trim()), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  const nothing = query ? "No thread matches." : archived ? "Nothing is archived." : "No threads yet.";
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
      <label className="search">
        <Icon name="search" />
        <input
          type="search"
          aria-label="Search the threads"
          placeholder="Search"
          maxLength={256}
          value={typed}
          onChange={({ target }) => setTyped(target.value)}
        />
      </label>
      <h2>{archived ? "Archived" : "Recent"}</h2>
      <ul className="threads" onClickCapture={ignoreSecondClick}>
        {rowsOf(shown)}
        {shelved?.threads.length ? <li className="heading">Archived</li> : null}
        {shelved && rowsOf(shelved)}
        {shown.status === "loading" && link !== "open" && (
          <li className="muted">This list will load when you are back online.</li>
        )}
        {lists.every(({ status, threads }) => status === "ready" && threads.length === 0) && (
          <li className="muted">{nothing}</li>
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
  const { thread_id, title, preview, graph, status, archived, updated_at } = summary;
  const client = useClient();
  const desk = useDesk();
  const { confirm, report, tell } = usePrompts();
  const name = title || preview || UNTITLED;
  const [renaming, setRenaming] = useState(false);

  const remove = async () => {
    const detail = `“${name}” and all its branches will be gone for good. A run in it is stopped.`;
    if (!(await confirm({ title: "Delete this thread?", detail, action: "Delete" }))) return;
    await client.thread(thread_id).delete();
    forgetDraft(desk, thread_id);
    desk.write("sessionStorage", `deleted ${thread_id}`, "yes");
    if (location.hash === linkTo(thread_id)) goTo();
  };
  const shelve = async () => {
    const thread = client.thread(thread_id);
    await thread.update({ archived: !archived });
    tell({
      words: `${archived ? "Restored" : "Archived"} “${name}”.`,
      undo: () => report(thread.update({ archived })),
    });
  };

  if (renaming) {
    const done = () => setRenaming(false);
    const save = (text: string) => client.thread(thread_id).update({ title: text.trim() }).then(done);
    return (
      <li data-place={thread_id}>
        <Editor label="Title" action="Save" initial={title || preview || ""} save={save} cancel={done} />
      </li>
    );
  }
  return (
    <li className="thread-row" data-status={status} data-place={thread_id}>
      <a href={linkTo(thread_id)} aria-current={current ? "page" : undefined} onClick={chosen}>
        <span className="title" dir="auto">
          {name}
        </span>
        <small>
          {ACTIVITY[status] ? <b>{ACTIVITY[status]}</b> : when(updated_at)} · {graph}
        </small>
      </a>
      <span className="row-actions">
        <IconButton icon="edit" label="Rename" onClick={() => setRenaming(true)} />
        <IconButton icon="archive" label={archived ? "Restore" : "Archive"} onClick={() => report(shelve())} />
        <IconButton icon="trash" label="Delete" onClick={() => report(remove(), "Not deleted.")} />
      </span>
    </li>
  );
}

function when(time: string): string {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, today ? { timeStyle: "short" } : { day: "numeric", month: "short" });
}
