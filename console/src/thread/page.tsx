import { useEffect, useState, type ReactNode } from "react";
import type { ProtocolError } from "threadwire/client";
import { useSubmissions, useThread, useThreadState } from "threadwire/react";
import { Inspector, type Tab } from "../inspector/inspector.tsx";
import { useRecording } from "../inspector/events.tsx";
import { Icon } from "../parts/icon.tsx";
import { usePrompts } from "../parts/prompts.tsx";
import { linkTo } from "../shell/route.ts";
import { UNTITLED } from "../shell/sidebar.tsx";
import { holdingTab } from "../shell/tab.ts";
import { Approvals } from "./approvals.tsx";
import { Composer } from "./composer.tsx";
import { Queue } from "./queue.tsx";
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
  return <Page key={id} id={id} menu={menu} tab={tab} setTab={setTab} />;
}

function Page({ id, menu, tab, setTab }: { id: string; menu: ReactNode; tab?: Tab; setTab: (tab?: Tab) => void }) {
  const { thread, error, busy, title } = useThread(id);
  const { graph, archived } = useThreadState(id, ({ view }) => ({
    graph: view?.graph ?? "",
    archived: view?.archived,
  }));
  const submissions = useSubmissions(id);
  const { report } = usePrompts();
  const recording = useRecording(thread);
  const name = title || (graph ? UNTITLED : "");
  const debugging = tab === "Timeline" || tab === "Events";

  useEffect(() => void (document.title = name ? `${name} · Threadwire` : "Threadwire"), [name]);

  return (
    <>
      <main className="page">
        <header className="page-header">
          {menu}
          <h1>{name}</h1>
          {graph && <span className="chip">{archived ? `${graph} · archived` : graph}</span>}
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
        <Transcript id={id} />
        <div className="dock column">
          {error ? (
            <div className="ended" role="alert">
              {ENDED[error.code] ?? error.message}
              <a className="button primary" href={linkTo()}>
                Start a new thread
              </a>
            </div>
          ) : (
            <>
              <div className="waiting">
                <Approvals id={id} />
                <Queue id={id} />
              </div>
              <Composer
                draft={id}
                graph={graph}
                textless={submissions.some((each) => each.error?.details?.field === "text")}
                send={(content) => void holdingTab(thread.send(content))}
                stop={busy ? () => report(thread.stop()) : undefined}
              />
            </>
          )}
        </div>
        <ThreadStatusBar id={id} />
      </main>
      {tab && <Inspector id={id} tab={tab} setTab={setTab} recording={recording} />}
    </>
  );
}
