import { useState, type FormEvent, type ReactNode } from "react";
import { parseJson, pretty } from "../parts/data.tsx";
import { Problem, TextArea, useSaving } from "../parts/editor.tsx";
import { Icon } from "../parts/icon.tsx";
import { Control, TriedContext } from "./controls.tsx";
import type { Field } from "./fields.ts";
import { initialOf, shows } from "./values.ts";

interface Props {
  label: string;
  action: string;
  form: Field;
  /** The value as JSON, which both the form and the text box change. It is empty until something is filled in. */
  text: string;
  setText: (text: string) => void;
  /** If it rejects, the reason is shown. */
  save: (value: unknown) => unknown;
  /** More buttons. */
  children?: ReactNode;
}

/** A form, with its value as JSON one click away. A value that the form cannot show whole is shown only as JSON. */
export function Structured({ label, action, form, text, setText, save, children }: Props) {
  const [wantsJson, setWantsJson] = useState(false);
  const [touched, setTouched] = useState(false);
  const [tried, setTried] = useState(false);
  const { saving, problem, attempt } = useSaving();

  const drawable = () => {
    const value = text.trim() ? parseJson(text) : touched ? undefined : initialOf(form);
    if (!shows(form, value)) throw new Error("The form cannot show all of this, so it stays JSON.");
    return value;
  };
  let value: unknown;
  let asJson = wantsJson;
  try {
    if (!asJson) value = drawable();
  } catch {
    // The text can also change from outside, as when an input that was not sent is put back ahead of it.
    asJson = true;
  }

  const toggle = () =>
    attempt(() => {
      if (asJson) drawable();
      else setText(pretty(value));
      setTouched(false);
      setWantsJson(!asJson);
    });
  const change = (next: unknown) => {
    setTouched(next === undefined);
    setText(pretty(next));
  };
  const submit = (event: FormEvent<HTMLFormElement>) => {
    event.preventDefault();
    if (asJson) return attempt(() => save(parseJson(text)));
    const wrong = event.currentTarget.querySelector("[data-wrong=true]");
    setTried(wrong !== null);
    if (wrong) wrong.querySelector<HTMLElement>("textarea, input, select, button")?.focus();
    // Going through JSON drops the members that are left out.
    else attempt(() => save(JSON.parse(pretty(value))));
  };

  return (
    <form className={asJson ? "editor" : "schema-form"} onSubmit={submit}>
      {asJson ? (
        <TextArea
          autoFocus
          json
          aria-label={label}
          value={text}
          onChange={({ target }) => {
            setWantsJson(true);
            setText(target.value);
          }}
        />
      ) : (
        <TriedContext value={tried}>
          <Control unlabelled name={label} field={form} value={value} change={change} />
        </TriedContext>
      )}
      <div className="form-footer">
        <Problem>{problem}</Problem>
        <div className="buttons">
          <button type="button" className="quiet" aria-pressed={asJson} onClick={toggle}>
            <Icon name="braces" />
            JSON
          </button>
          {children}
          <button className="primary" disabled={saving}>
            {action}
          </button>
        </div>
      </div>
    </form>
  );
}
