import { useThread, useThreadState } from "threadwire/react";
import { Ending } from "../messages/ending.tsx";
import { Fold } from "../parts/fold.tsx";
import { Mark } from "../parts/icon.tsx";
import { isActive } from "./status-bar.tsx";

const STEPS_IN_SIGHT = 6;

/** The nodes of the run: in sight while it is active, and folded once it has ended. */
export function Progress({ id }: { id: string }) {
  const { run, outcome } = useThread(id);
  const last = useThreadState(id, ({ view }) => {
    const message = view?.messages.at(-1);
    return { id: message?.id, hasEnding: message?.endings !== undefined };
  });
  // After a regenerate that came to nothing, the steps are those of the run before it.
  if (!run || (outcome && outcome !== run.status)) return null;
  const { error, status } = run;
  // A sub-agent's card shows what it does.
  const nodes = run.nodes.filter(({ parent_id }) => parent_id === undefined);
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
      {/* A thread that an earlier release stored has no endings in its transcript. */}
      {error && !last.hasEnding && (
        <Ending thread={id} failed after={last.id}>
          {error.message}
        </Ending>
      )}
    </>
  );
}
