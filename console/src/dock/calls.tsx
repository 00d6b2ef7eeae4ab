import type { Decision, Review } from "threadwire/client";
import { formOf } from "../forms/fields.ts";
import { Structured } from "../forms/structured.tsx";
import { Data, FieldList, isFields, parseFields, pretty, type Fields } from "../parts/data.tsx";
import { Editor } from "../parts/editor.tsx";
import { IconButton } from "../parts/icon.tsx";
import { usePrompts } from "../parts/prompts.tsx";
import { useKeptFields } from "../shell/storage.ts";

type Call = Review["calls"][number];
/** A decision that needs something written. */
type Step = "edit" | "reject" | "respond";

/** How far a review has got. It is kept as a draft is. */
interface Progress {
  /** The index of the call that is shown. */
  at: number;
  /** Going back keeps them, as the gateway may refuse an earlier edit only once the last call is decided. */
  decisions: Decision[];
  step?: Step | undefined;
  /** What has been written for the step. */
  text: string;
}

interface ReviewProps {
  /** The name under which the progress is kept. */
  draft: string;
  review: Review;
  answer: (value: unknown) => Promise<void>;
}

/** The review of tool calls, one at a time. The answer goes when the last is decided. */
export function Calls({ draft, review, answer }: ReviewProps) {
  const [progress, change] = useKeptFields<Progress>(draft, { at: 0, decisions: [], text: "" });
  const { at, decisions } = progress;
  const { calls } = review;
  const show = (index: number) => {
    const earlier = decisions[index];
    const edited = earlier?.type === "edit";
    change({ at: index, step: edited ? "edit" : undefined, text: edited ? pretty(earlier.args) : "" });
  };
  const decide = async (decision: Decision) => {
    const made = decisions.toSpliced(at, 1, decision);
    change({ decisions: made });
    if (at + 1 < calls.length) show(at + 1);
    else await answer(review.answer(made));
  };
  const call = calls[at]!;
  return (
    <>
      <h2>
        {at > 0 && <IconButton icon="left" label="Previous call" onClick={() => show(at - 1)} />}
        <span>
          Run <code>{call.name}</code>?
        </span>
        {calls.length > 1 && <small>{`${at + 1} of ${calls.length}`}</small>}
      </h2>
      {call.description && <p className="plain">{call.description}</p>}
      <CallDecision key={at} call={call} progress={progress} change={change} decide={decide} />
    </>
  );
}

interface Props {
  call: Call;
  progress: Progress;
  change: (change: Partial<Progress>) => void;
  decide: (decision: Decision) => Promise<void>;
}

function CallDecision({ call: { args, allowed, schema }, progress: { step, text }, change, decide }: Props) {
  const { report } = usePrompts();
  const setStep = (next: Step | undefined) => change({ step: next, text: next === "edit" ? pretty(args) : "" });
  const setText = (typed: string) => change({ text: typed });
  const cancel = () => setStep(undefined);
  if (step === "edit") {
    const labels = { label: "Arguments", action: "Run with these" };
    const run = (edited: unknown) => decide({ type: "edit", args: edited as Fields });
    const form = formOf(schema);
    return form ? (
      <Structured {...labels} form={form} text={text} setText={setText} save={run}>
        <button type="button" onClick={cancel}>
          Cancel
        </button>
      </Structured>
    ) : (
      <Editor
        json
        {...labels}
        initial={text}
        typed={setText}
        save={(typed) => run(parseFields(typed))}
        cancel={cancel}
      />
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
          initial={text}
          typed={setText}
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
