import { useState } from "react";
import type { Decision, Review } from "threadwire/client";
import { isDrawable, Structured } from "../forms/structured.tsx";
import { Data, FieldList, isFields, parseFields, pretty, type Fields } from "../parts/data.tsx";
import { Editor } from "../parts/editor.tsx";
import { IconButton } from "../parts/icon.tsx";
import { usePrompts } from "../parts/prompts.tsx";

type Call = Review["calls"][number];
/** A decision that needs something written. */
type Step = "edit" | "reject" | "respond";

/** The review of tool calls, one at a time. The answer goes when the last is decided. */
export function Calls({ review, answer }: { review: Review; answer: (value: unknown) => Promise<void> }) {
  const [at, setAt] = useState(0);
  // Going back keeps them, as the gateway may refuse an earlier edit only once the last call is decided.
  const [decisions, setDecisions] = useState<Decision[]>([]);
  const { calls } = review;
  const decide = async (decision: Decision) => {
    const made = decisions.toSpliced(at, 1, decision);
    setDecisions(made);
    if (at + 1 < calls.length) setAt(at + 1);
    else await answer(review.answer(made));
  };
  const call = calls[at]!;
  return (
    <>
      <h2>
        {at > 0 && <IconButton icon="left" label="Previous call" onClick={() => setAt(at - 1)} />}
        <span>
          Run <code>{call.name}</code>?
        </span>
        {calls.length > 1 && <small>{`${at + 1} of ${calls.length}`}</small>}
      </h2>
      {call.description && <p className="plain">{call.description}</p>}
      <CallDecision key={at} call={call} earlier={decisions[at]} decide={decide} />
    </>
  );
}

interface Props {
  call: Call;
  earlier: Decision | undefined;
  decide: (decision: Decision) => Promise<void>;
}

function CallDecision({ call: { args, allowed, schema }, earlier, decide }: Props) {
  const [step, setStep] = useState<Step | undefined>(earlier?.type === "edit" ? "edit" : undefined);
  const [text, setText] = useState(pretty(earlier?.type === "edit" ? earlier.args : args));
  const { report } = usePrompts();
  const cancel = () => setStep(undefined);
  if (step === "edit") {
    const labels = { label: "Arguments", action: "Run with these" };
    const run = (edited: unknown) => decide({ type: "edit", args: edited as Fields });
    return isDrawable(schema) ? (
      <Structured {...labels} schema={schema} text={text} setText={setText} save={run}>
        <button type="button" onClick={cancel}>
          Cancel
        </button>
      </Structured>
    ) : (
      <Editor json {...labels} initial={text} save={(typed) => run(parseFields(typed))} cancel={cancel} />
    );
  }
  const offer = (type: Step, label: string) =>
    allowed.includes(type) && <button onClick={() => setStep(type)}>{label}</button>;
  return (
    <>
      {isFields(args) ? <FieldList fields={args} /> : <Data value={args} />}
      {step ? (
        <Editor
          label={step === "reject" ? "Tell the model why (optional)" : "What the model gets in place of a result"}
          action={step === "reject" ? "Reject" : "Respond"}
          optional={step === "reject"}
          initial=""
          save={(typed) => decide({ type: step, message: typed.trim() || undefined })}
          cancel={cancel}
        />
      ) : (
        <div className="buttons">
          {offer("reject", "Reject")}
          {offer("respond", "Respond")}
          {offer("edit", "Edit")}
          {allowed.includes("approve") && (
            <button className="primary" onClick={() => report(decide({ type: "approve" }), "Not approved.")}>
              Approve
            </button>
          )}
        </div>
      )}
    </>
  );
}
