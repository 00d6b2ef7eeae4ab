import { reviewOf, type MessageOf } from "threadwire/client";
import { brief, Data, FieldList, isFields } from "../parts/data.tsx";
import { Fold } from "../parts/fold.tsx";
import { Mark } from "../parts/icon.tsx";

const DECIDED: Record<string, string> = {
  approve: "Approved",
  edit: "Edited",
  reject: "Rejected",
  respond: "Answered",
};

/** The arguments so far, which are JSON only once the model has written them all. */
function written(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? "");
  } catch {
    return text;
  }
}

function decisionsIn(answer: unknown): string[] {
  return isFields(answer) ? [answer.decisions ?? answer].flat().map((each) => String(isFields(each) && each.type)) : [];
}

export function ToolCard({ call }: { call: MessageOf<"tool"> }) {
  const { name, status, summary, args = written(call.args_text) } = call;
  const gist = summary ?? (status === "error" ? "Failed" : status === "cancelled" ? "Cancelled" : args);
  const head = (
    <>
      <Mark status={status} />
      <code>{name}</code>
      <span className="gist">{brief(gist)}</span>
    </>
  );
  return (
    <Fold className="card" summary={head}>
      {args === undefined && summary === undefined ? (
        <p className="muted">
          The gateway shows no arguments or result of this call. The graph's “tools” option decides that.
        </p>
      ) : (
        <FieldList fields={{ Arguments: args, Result: summary }} />
      )}
    </Fold>
  );
}

export function ApprovalCard({ approval }: { approval: MessageOf<"approval"> }) {
  const { status, value, answer } = approval;
  // The panel above the composer shows it.
  if (status === "pending") return null;
  const calls = reviewOf(approval)?.calls;
  const decided = [...new Set(calls && decisionsIn(answer).map((type) => DECIDED[type]))].join(", ");
  const word = status === "cancelled" ? "Not answered" : decided || "Answered";
  const head = (
    <>
      <Mark status={decided === DECIDED.reject ? "error" : status} />
      <b>{word}</b>
      <span className="gist">{calls ? calls.map(({ name }) => name).join(", ") : brief(answer)}</span>
    </>
  );
  return (
    <Fold className="card" summary={head}>
      <FieldList fields={{ Question: value, Answer: answer }} />
    </Fold>
  );
}

export function CustomCard({ event: { name, data } }: { event: MessageOf<"custom"> }) {
  // These name the event, which the line already does.
  const { id: _id, type: _type, name: _name, ...rest } = isFields(data) ? data : {};
  const head = (
    <>
      <code>{name}</code>
      <span className="gist">{brief(isFields(data) ? rest : data)}</span>
    </>
  );
  return (
    <Fold className="line" summary={head}>
      <Data value={data} />
    </Fold>
  );
}
