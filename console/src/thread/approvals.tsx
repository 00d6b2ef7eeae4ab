import { useState } from "react";
import { reviewOf, type Decision, type MessageOf, type Review } from "threadwire/client";
import { useApprovals, useClient } from "threadwire/react";
import { ignoreSecondClick } from "../parts/clicks.ts";
import { Data, FieldList, isFields, parseFields, parseJson, pretty } from "../parts/data.tsx";
import { Editor, TextArea } from "../parts/editor.tsx";
import { Fold } from "../parts/fold.tsx";
import { IconButton } from "../parts/icon.tsx";
import { usePrompts } from "../parts/prompts.tsx";

type Call = Review["calls"][number];
type Approval = MessageOf<"approval">;
type Answer = (value: unknown) => Promise<unknown>;
/** A decision that needs something written. */
type Step = "edit" | "reject" | "respond";

export function Approvals({ id }: { id: string }) {
  return useApprovals(id).map((approval) => <Panel key={approval.id} thread={id} approval={approval} />);
}

function Panel({ thread, approval }: { thread: string; approval: Approval }) {
  const client = useClient();
  const [sending, setSending] = useState(false);
  const answer: Answer = async (value) => {
    setSending(true);
    try {
      await client.thread(thread).answer(approval.id, value);
    } catch (error) {
      setSending(false);
      throw error;
    }
  };
  const review = reviewOf(approval);
  return (
    <fieldset
      className="approval-panel"
      aria-label="Approval"
      data-place={`approval ${approval.id}`}
      disabled={sending}
      onClickCapture={ignoreSecondClick}
    >
      {review ? <Calls review={review} answer={answer} /> : <Question approval={approval} answer={answer} />}
    </fieldset>
  );
}

/** One call at a time. The answer goes when the last is decided. */
function Calls({ review, answer }: { review: Review; answer: Answer }) {
  const [decisions, setDecisions] = useState<Decision[]>([]);
  const { calls } = review;
  const at = decisions.length;
  const decide = async (decision: Decision) => {
    if (at + 1 < calls.length) setDecisions([...decisions, decision]);
    else await answer(review.answer([...decisions, decision]));
  };
  return (
    <>
      <h2>
        {at > 0 && (
          <IconButton icon="left" label="Previous call" onClick={() => setDecisions(decisions.slice(0, -1))} />
        )}
        <span>
          Run <code>{calls[at]!.name}</code>?
        </span>
        {calls.length > 1 && <small>{`${at + 1} of ${calls.length}`}</small>}
      </h2>
      <CallDecision key={at} call={calls[at]!} decide={decide} />
    </>
  );
}

function CallDecision({
  call: { args, allowed },
  decide,
}: {
  call: Call;
  decide: (decision: Decision) => Promise<void>;
}) {
  const [step, setStep] = useState<Step>();
  const { report } = usePrompts();
  const cancel = () => setStep(undefined);
  if (step === "edit") {
    const save = (text: string) => decide({ type: "edit", args: parseFields(text) });
    return <Editor json label="Arguments" action="Run with these" initial={pretty(args)} save={save} cancel={cancel} />;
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
          save={(text) => decide({ type: step, message: text.trim() || undefined })}
          cancel={cancel}
        />
      ) : (
        <div className="buttons">
          {offer("reject", "Reject")}
          {offer("respond", "Respond")}
          {offer("edit", "Edit")}
          {allowed.includes("approve") && (
            <button className="primary" onClick={() => report(decide({ type: "approve" }))}>
              Approve
            </button>
          )}
        </div>
      )}
    </>
  );
}

function Question({ approval: { value, response_schema }, answer }: { approval: Approval; answer: Answer }) {
  const [text, setText] = useState("");
  const [json, setJson] = useState(response_schema !== undefined && response_schema.type !== "string");
  const { report } = usePrompts();
  const fields = isFields(value) ? value : {};
  const button = (label: string, given: boolean) => (
    <button
      type="button"
      className={given && !text ? "primary" : undefined}
      title={`Answers ${given}`}
      onClick={() => report(answer(given))}
    >
      {label}
    </button>
  );

  const [when, nodes] = Object.entries(fields)[0] ?? [];
  if (Object.keys(fields).length === 1 && (when === "before" || when === "after") && Array.isArray(nodes)) {
    return (
      <>
        <h2>{`Paused ${when} ${nodes.join(", ")}`}</h2>
        <div className="buttons">{button("Continue", true)}</div>
      </>
    );
  }

  const asked = ["question", "message", "prompt"].find((name) => typeof fields[name] === "string");
  const title = typeof value === "string" ? value : asked ? String(fields[asked]) : "The graph needs an answer";
  const submit = async () => answer(json ? parseJson(text) : text.trim());
  return (
    <>
      <h2 className="plain">{title}</h2>
      {isFields(value) ? (
        <FieldList fields={{ ...value, ...(asked && { [asked]: undefined }) }} />
      ) : (
        typeof value !== "string" && <Data value={value} />
      )}
      {response_schema && (
        <Fold className="line" summary="The form of the answer">
          <Data value={response_schema} />
        </Fold>
      )}
      <form
        className="free-answer"
        onSubmit={(event) => {
          event.preventDefault();
          if (text.trim()) report(submit());
        }}
      >
        <TextArea
          aria-label="Answer"
          placeholder={json ? "Your answer, as JSON" : "Your answer"}
          json={json}
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
        <IconButton icon="braces" label="Write the answer as JSON" aria-pressed={json} onClick={() => setJson(!json)} />
        {text || (response_schema && response_schema.type !== "boolean") ? (
          <button className="primary">Answer</button>
        ) : (
          <>
            {button("No", false)}
            {button("Yes", true)}
          </>
        )}
      </form>
    </>
  );
}
