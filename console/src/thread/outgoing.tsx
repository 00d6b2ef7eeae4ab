import { useClient, useConnection, useSubmissions } from "threadwire/react";
import { Data } from "../parts/data.tsx";
import { usePrompts } from "../parts/prompts.tsx";
import { holdingTab } from "../shell/tab.ts";

/** Messages of this tab that the thread does not show yet. */
export function Outgoing({ id }: { id: string }) {
  const thread = useClient().thread(id);
  const { report } = usePrompts();
  const sending = useConnection().status === "open" ? "Sending…" : "Will be sent when you are back";
  return useSubmissions(id)
    .filter(({ status }) => status !== "queued" && status !== "started")
    .map(({ key, params, status, error }) => (
      <article key={key} className="outgoing user" data-status={status}>
        <div className="bubble">
          {params.text ? <p className="plain">{params.text}</p> : <Data value={params.input} />}
        </div>
        {error ? (
          <div className="actions">
            <span className="problem" role="alert">
              Not sent. {error.message}
            </span>
            <button onClick={() => report(holdingTab(thread.retry(key)))}>Retry</button>
            <button onClick={() => thread.dismiss(key)}>Discard</button>
          </div>
        ) : (
          <small className="actions muted">{status === "sending" ? sending : "Sent"}</small>
        )}
      </article>
    ));
}
