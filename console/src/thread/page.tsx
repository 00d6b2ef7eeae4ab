import { useState, type ReactNode } from "react";
import type { ProtocolError } from "threadwire/client";
import { useSubmissions, useThread, useThreads, useThreadState } from "threadwire/react";
import { Approvals } from "../dock/approvals.tsx";
import { Composer } from "../dock/composer.tsx";
import { Queue } from "../dock/queue.tsx";
import { Schedules } from "../dock/schedules.tsx";
import { Waiting } from "../dock/waiting.tsx";
import { useRecording } from "../inspector/events.tsx";
import { Inspector, type Tab } from "../inspector/inspector.tsx";
import { wordsOf } from "../messages/content.ts";
import { StrandedEdits } from "../messages/edits.tsx";
import { Outgoing } from "../messages/outgoing.tsx";
import { Boundary, NotDrawn } from "../parts/boundary.tsx";
import { Icon } from "../parts/icon.tsx";
import { usePrompts } from "../parts/prompts.tsx";
import { wordsFor } from "../parts/refusals.ts";
import { linkTo } from "../shell/route.ts";
import { UNTITLED } from "../shell/sidebar.tsx";
import { useKept } from "../shell/storage.ts";
import { useTabName } from "../shell/tab.ts";
import { ReaderContext, useReaderAmongOthers } from "./people.ts";
import { ThreadStatusBar } from "./status-bar.tsx";
import { Transcript } from "./transcript.tsx";

const ENDED: Partial<Record<ProtocolError["code"], string>> = {
  bad_request: "This link does not name a thread.",
  not_found: "This thread is gone. It was deleted, has expired or is someone else's.",
  forbidden: "You may no longer see this thread.",
};

/** The inspector stays open from one thread to the next. Everything else starts anew. */
export function ThreadPage({ id, menu }: { id: string; menu: ReactNode }) {
  const [tab, setTab] = useState<Tab>();
  const failed = (
    <main className="page">
      <header className="page-header">
        {menu}
        <NotDrawn what="This thread" />
      </header>
    </main>
  );
  return (
    <Boundary key={id} fallback={failed}>
      <Page id={id} menu={menu} tab={tab} setTab={setTab} />
    </Boundary>
  );
}

function Page({ id, menu, tab, setTab }: { id: string; menu: ReactNode; tab?: Tab; setTab: (tab?: Tab) => void }) {
  const { thread, status, error, run, busy, title } = useThread(id);
  const { graph, archived, opening } = useThreadState(id, ({ view }) => ({
    graph: view?.graph ?? "",
    archived: view?.archived,
    opening: view?.messages[0]?.kind === "user" && !view.has_earlier ? wordsOf(view.messages[0]).slice(0, 200) : "",
  }));
  const row = useThreads().threads.find(({ thread_id }) => thread_id === id);
  const submissions = useSubmissions(id);
  const { report } = usePrompts();
  const reader = useReaderAmongOthers(id);
  const recording = useRecording(thread);

  // Someone who is reading a thread as it goes may finish. Whoever comes back to it sees none of what the tab had kept.
  const [deleted] = useKept("sessionStorage", `deleted ${id}`);
  const [wasLive, setWasLive] = useState(false);
  if (status === "live" && !wasLive) setWasLive(true);
  const ended = error ? (ENDED[error.code] ?? wordsFor(error)) : deleted && !wasLive ? ENDED.not_found : undefined;
  const gone = ended !== undefined && !wasLive;

  const name = gone ? "" : title || row?.title || row?.preview || opening || (graph ? UNTITLED : "");
  const debugging = tab !== undefined && tab !== "Branches";
  useTabName(name);

  return (
    <ReaderContext value={reader}>
      <main className="page">
        <header className="page-header">
          {menu}
          <h1 dir="auto">{name || <span className="unseen">A thread</span>}</h1>
          {graph && !gone && <span className="chip">{archived ? `${graph} · archived` : graph}</span>}
          <button
            className="quiet first-tool"
            aria-pressed={tab === "Branches"}
            onClick={() => setTab(tab === "Branches" ? undefined : "Branches")}
          >
            <Icon name="branch" />
            <span>Branches</span>
          </button>
          <button className="quiet" aria-pressed={debugging} onClick={() => setTab(debugging ? undefined : "Timeline")}>
            <Icon name="pulse" />
            <span>Debug</span>
          </button>
        </header>
        {gone ? (
          <div className="transcript column">
            <Outgoing id={id} />
          </div>
        ) : (
          <Transcript id={id} />
        )}
        <div className="dock column">
          {ended ? (
            <div className="ended" role="alert">
              {ended}
              <a className="button primary" href={linkTo()}>
                Start a new thread
              </a>
            </div>
          ) : (
            <>
              <Waiting thread={id} />
              <div className="waiting">
                <Approvals id={id} />
                <StrandedEdits thread={id} />
                <Queue id={id} />
                <Schedules id={id} />
              </div>
              <Composer
                draft={id}
                graph={graph || (row?.graph ?? "")}
                textless={submissions.some((each) => each.error?.details?.field === "text")}
                send={(content) => void thread.send(content)}
                paused={run?.status === "paused"}
                stop={busy ? () => report(thread.stop(), "Not stopped.") : undefined}
              />
            </>
          )}
        </div>
        <ThreadStatusBar id={id} />
      </main>
      {tab && !gone && <Inspector id={id} graph={graph} tab={tab} setTab={setTab} recording={recording} />}
    </ReaderContext>
  );
}
