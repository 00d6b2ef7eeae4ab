import { useEffect } from "react";
import { useClient, useThread, useThreadState } from "threadwire/react";
import { Fold } from "../parts/fold.tsx";
import { Mark } from "../parts/icon.tsx";
import { usePrompts } from "../parts/prompts.tsx";
import { useFork } from "./message.tsx";
import { isActive } from "./status-bar.tsx";

const STEPS_IN_SIGHT = 6;

/** The nodes of the run: in sight while it is active, and folded once it has ended. */
export function Progress({ id }: { id: string }) {
  const { run, busy } = useThread(id);
  const asked = useThreadState(id, ({ view }) => view?.messages.findLast(({ kind }) => kind === "user")?.id);
  const fork = useFork(id, asked ?? "");
  const { report } = usePrompts();
  useDroppedFailures(id);
  if (!run) return null;
  const { nodes, error, status } = run;
  const steps = (shown: typeof nodes) => (
    <ol className="steps" aria-label="Steps">
      {shown.map((node) => (
        <li key={node.task_id} data-status={node.status}>
          <Mark status={node.status === "running" && status === "paused" ? "paused" : node.status} />
          {node.label}
        </li>
      ))}
    </ol>
  );

  if (isActive(run)) {
    const shown = nodes.filter((node, at) => node.status === "running" || at >= nodes.length - STEPS_IN_SIGHT);
    return steps(nodes.length > 0 ? shown : [{ task_id: "", node: "", label: "Starting", status: "running" }]);
  }
  const count = `${nodes.length} ${nodes.length === 1 ? "step" : "steps"}`;
  const ending = status === "completed" ? "Finished in" : status === "failed" ? "Failed after" : "Stopped after";
  return (
    <>
      {nodes.length > 0 && (
        <Fold className="line run-end" summary={`${ending} ${count}`}>
          {steps(nodes)}
        </Fold>
      )}
      {error && (
        <div className="run-error" role="alert">
          {error.message}
          {asked && !busy && <button onClick={() => report(fork())}>Try again</button>}
        </div>
      )}
    </>
  );
}

/** A regenerate that fails before its first message leaves the view within a frame, and takes its error along. */
function useDroppedFailures(id: string): void {
  const thread = useClient().thread(id);
  const { report } = usePrompts();
  useEffect(() => {
    let last = thread.state.view?.run;
    return thread.subscribe(({ view }) => {
      const run = view?.run;
      const failed = run?.error && isActive(last ?? null) && last?.run_id === run.run_id;
      last = run;
      if (!failed || view!.messages.some(({ run_id }) => run_id === run.run_id)) return;
      report(Promise.reject(new Error(`No new answer was made. ${run.error!.message}`)));
    });
  }, [thread, report]);
}
