import type { ReactNode } from "react";
import { reviewOf, type MessageOf } from "threadwire/client";
import { useMessage } from "threadwire/react";
import { brief, Data, FieldList, gistOf, isFields } from "../parts/data.tsx";
import { Fold } from "../parts/fold.tsx";
import { Mark } from "../parts/icon.tsx";
import { useNaming } from "../thread/people.ts";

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

type Call = MessageOf<"tool">;

/** A word for a call that did not end well. */
function mishapOf({ status, rejected, interrupted, summary }: Call): string | undefined {
  if (interrupted) return "Outcome unknown";
  if (rejected) return rejected.reason ? `Rejected: ${rejected.reason}` : "Rejected";
  return status === "error"
    ? `Failed${typeof summary === "string" ? `: ${summary}` : ""}`
    : status === "cancelled"
      ? "Cancelled"
      : undefined;
}

function CallMark({ call }: { call: Call }) {
  return <Mark status={call.interrupted ? "unknown" : call.rejected ? "rejected" : call.status} />;
}

/** It stands under the folded card, because somebody may have to go and check. */
export function UnknownOutcome() {
  return (
    <p className="caution">
      This call was cut short, so it may or may not have taken effect. Check before you ask for it again.
    </p>
  );
}

export function ToolCard({ call }: { call: Call }) {
  const { name, summary, artifact, rejected, args = written(call.args_text) } = call;
  const head = (
    <>
      <CallMark call={call} />
      <code>{name}</code>
      <span className="gist">{brief(mishapOf(call) ?? summary ?? args)}</span>
    </>
  );
  return (
    <Fold className="card" summary={head}>
      <FieldList fields={{ Arguments: args, Result: summary, Artifact: artifact, Reason: rejected?.reason }} />
      {args === undefined && summary === undefined && artifact === undefined && (
        <p className="muted">
          The gateway shows no arguments or result of this call. The graph's “tools” option decides that.
        </p>
      )}
    </Fold>
  );
}

interface AgentProps {
  thread: string;
  call: Call;
  /** The ids of the messages inside the call, which `children` draws. */
  inside: string[];
  children: ReactNode;
}

/** A call in which more happened, as when a tool runs an agent. It unfolds to that transcript. */
export function AgentCard({ thread, call, inside, children }: AgentProps) {
  const { name, summary, args = written(call.args_text) } = call;
  const first = useMessage(thread, inside[0]!);
  const agent = first && "agent" in first ? first.agent : undefined;
  const head = (
    <>
      <CallMark call={call} />
      {agent && <b>{agent}</b>}
      <code>{name}</code>
      <span className="gist">{mishapOf(call) ?? <Latest thread={thread} id={inside.at(-1)!} />}</span>
    </>
  );
  return (
    <Fold className="card agent" summary={head}>
      {isFields(args) ? <FieldList fields={args} /> : <FieldList fields={{ Arguments: args }} />}
      <div className="nested">{children}</div>
      <FieldList fields={{ Result: summary, Artifact: call.artifact }} />
    </Fold>
  );
}

/** What a sub-agent is doing, or did last. */
function Latest({ thread, id }: { thread: string; id: string }) {
  const message = useMessage(thread, id);
  if (!message || message.kind === "user") return null;
  if (message.kind === "approval") return message.status === "pending" ? "Waiting for your answer" : "An approval";
  return message.kind === "text" ? gistOf(message.text) : (message.name ?? "A file");
}

export function Thought({ message }: { message: MessageOf<"text"> }) {
  const summary = (
    <>
      <b>{message.status === "streaming" ? "Thinking" : "Thought"}</b>
      <span className="gist">{gistOf(message.text)}</span>
    </>
  );
  return (
    <Fold className="line" summary={summary}>
      <p className="plain" dir="auto">
        {message.text}
      </p>
    </Fold>
  );
}

export function ApprovalCard({ approval }: { approval: MessageOf<"approval"> }) {
  const { status, value, answer, refusal } = approval;
  const name = useNaming()(approval.by);
  // The panel above the composer shows it.
  if (status === "pending") return null;
  const calls = reviewOf(approval)?.calls;
  const decided = [...new Set(calls && decisionsIn(answer).map((type) => DECIDED[type]))].join(", ");
  const word = status === "cancelled" ? "Not answered" : refusal ? "Not accepted" : decided || "Answered";
  const head = (
    <>
      <Mark status={decided === DECIDED.reject || refusal ? "rejected" : status} />
      <b>{name && status === "answered" && !refusal ? `${word} by ${name}` : word}</b>
      <span className="gist">{calls ? calls.map(({ name }) => name).join(", ") : brief(answer)}</span>
    </>
  );
  return (
    <Fold className="card" summary={head}>
      <FieldList fields={{ Question: value, Answer: answer, Reason: refusal }} />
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
