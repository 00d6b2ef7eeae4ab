import type { MessageOf } from "threadwire/client";
import { useThreadState } from "threadwire/react";
import { formOf } from "../forms/fields.ts";
import { Structured } from "../forms/structured.tsx";
import { Data, FieldList, isFields, parseJson, pretty } from "../parts/data.tsx";
import { Problem, TextArea, useSaving } from "../parts/editor.tsx";
import { Fold } from "../parts/fold.tsx";
import { IconButton } from "../parts/icon.tsx";
import { useKeptFields } from "../shell/storage.ts";
import { answerDraft } from "./drafts.ts";

type Approval = MessageOf<"approval">;

interface Props {
  thread: string;
  approval: Approval;
  answer: (value: unknown) => Promise<void>;
}

/** Any interrupt that is not a review of tool calls. */
export function Question({ thread, approval, answer }: Props) {
  const { value, response_schema: schema } = approval;
  const refused = useRefusedAnswer(thread, approval);
  const form = formOf(schema);
  const plain = form?.kind === "text" && !form.nullable;
  const [{ text, json }, change] = useKeptFields(answerDraft(thread, approval.id), {
    text: plain && refused ? String(refused.answer) : pretty(refused?.answer),
    json: schema !== undefined && !plain,
  });
  const setText = (typed: string) => change({ text: typed });
  const { problem, attempt } = useSaving();
  const fields = isFields(value) ? value : {};
  const button = (label: string, given: boolean) => (
    <button
      type="button"
      className={given && !text ? "primary" : undefined}
      title={`Answers ${given}`}
      onClick={() => attempt(() => answer(given))}
    >
      {label}
    </button>
  );

  const [when, nodes] = Object.entries(fields)[0] ?? [];
  if (Object.keys(fields).length === 1 && (when === "before" || when === "after") && Array.isArray(nodes)) {
    return (
      <>
        <h2>{`Paused ${when} ${nodes.join(", ")}`}</h2>
        <Problem>{problem}</Problem>
        <div className="buttons">{button("Continue", true)}</div>
      </>
    );
  }

  const asked = ["question", "message", "prompt"].find((name) => typeof fields[name] === "string");
  const title = typeof value === "string" ? value : asked ? String(fields[asked]) : "The graph needs an answer";
  // Where the Yes button answers `true`, someone who types that word means the same.
  const isJson = json || (!schema && /^(true|false)$/.test(text.trim()));
  return (
    <>
      <h2 className="plain" dir="auto">
        {title}
      </h2>
      {isFields(value) ? (
        <FieldList fields={{ ...value, ...(asked && { [asked]: undefined }) }} />
      ) : (
        typeof value !== "string" && <Data value={value} />
      )}
      <Problem>{problem || refused?.refusal}</Problem>
      {form && !plain && form.kind !== "checkbox" ? (
        <Structured label="Answer" action="Answer" form={form} text={text} setText={setText} save={answer} />
      ) : (
        <>
          {schema && !form && (
            <Fold className="line" summary="The form of the answer">
              <Data value={schema} />
            </Fold>
          )}
          <form
            className="free-answer"
            onSubmit={(event) => {
              event.preventDefault();
              if (text.trim()) attempt(() => answer(isJson ? parseJson(text) : text.trim()));
            }}
          >
            <TextArea
              aria-label="Answer"
              placeholder={json ? "Your answer, as JSON" : "Your answer"}
              json={json}
              value={text}
              onChange={(event) => setText(event.target.value)}
            />
            <IconButton
              icon="braces"
              label="Write the answer as JSON"
              aria-pressed={json}
              onClick={() => change({ json: !json })}
            />
            {text || (schema && form?.kind !== "checkbox") ? (
              <button className="primary">Answer</button>
            ) : (
              <>
                {button("No", false)}
                {button("Yes", true)}
              </>
            )}
          </form>
        </>
      )}
    </>
  );
}

/** The approval that asked the same just before this one, if the graph did not take its answer. */
function useRefusedAnswer(thread: string, { id, run_id, value }: Approval): Approval | undefined {
  return useThreadState(thread, ({ view }) => {
    const same = (view?.messages ?? [])
      .filter((message) => message.kind === "approval")
      .filter((each) => each.run_id === run_id && pretty(each.value) === pretty(value));
    const before = same[same.findIndex((each) => each.id === id) - 1];
    return before?.refusal === undefined ? undefined : before;
  });
}
