import { useClient, usePending, useSubmissions, useThread } from "threadwire/react";
import { Previews } from "../dock/attachments.tsx";
import { useWaitingWords, useWithdrawal } from "../dock/waiting.tsx";
import { ignoreSecondClick } from "../parts/presses.ts";
import { wordsFor } from "../parts/refusals.ts";
import { Bubble } from "./bubble.tsx";

/** Messages of this tab that the thread does not show yet. */
export function Outgoing({ id }: { id: string }) {
  const thread = useClient().thread(id);
  const pending = usePending(id);
  const withdraw = useWithdrawal();
  const gone = useThread(id).error !== undefined;
  const waiting = useWaitingWords();
  return useSubmissions(id)
    .filter(({ status }) => status !== "queued" && status !== "started")
    .map(({ key, params, status, error }) => {
      const command = pending.find((each) => each.key === key);
      const back = (label: string) =>
        command && <button onClick={() => withdraw(command, gone ? "" : id)}>{label}</button>;
      return (
        <article key={key} className="outgoing user" data-status={status} onClickCapture={ignoreSecondClick}>
          <Previews
            files={params.files ?? []}
            progress={error ? undefined : command?.uploads?.map(({ progress }) => progress)}
          />
          <Bubble thread={id} sent={params} />
          {error ? (
            <div className="actions">
              <span className="problem" role="alert">
                Not sent. {wordsFor(error)}
              </span>
              {!error.details?.files_lost && <button onClick={() => void thread.retry(key)}>Retry</button>}
              {back("Put in the box")}
              <button onClick={() => thread.dismiss(key)}>Discard</button>
            </div>
          ) : (
            <small className="actions muted">
              {status === "sending" ? waiting : "Sent"}
              {back("Withdraw")}
            </small>
          )}
        </article>
      );
    });
}
