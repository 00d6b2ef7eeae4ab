import { useState, type ReactNode } from "react";
import { Boundary } from "../parts/boundary.tsx";
import { isFields, parseJson, pretty, type Fields } from "../parts/data.tsx";
import { Problem, TextArea, useSaving } from "../parts/editor.tsx";
import { Icon } from "../parts/icon.tsx";
import { onDemand } from "../parts/on-demand.ts";

const useForms = onDemand(() => import("./schema-form.tsx"));

/** Whether the schema says enough for a form: a field that may hold anything has no control. */
export function isDrawable(schema: unknown): schema is Fields {
  if (!isFields(schema)) return false;
  if (schema.type === "array") return isDrawable(schema.items) || schema.prefixItems !== undefined;
  if (schema.type !== "object") return ["type", "enum", "const", "anyOf", "oneOf", "$ref"].some((key) => key in schema);
  const fields = Object.values(schema.properties ?? {});
  return fields.length > 0 ? fields.every(isDrawable) : isDrawable(schema.additionalProperties);
}

interface Props {
  label: string;
  action: string;
  schema: Fields;
  /** The value as JSON, which both the form and the text box change. */
  text: string;
  setText: (text: string) => void;
  /** If it rejects, the reason is shown. */
  save: (value: unknown) => unknown;
  /** More buttons. */
  children?: ReactNode;
}

/** A form drawn from a JSON Schema, with the JSON itself one click away. */
export function Structured({ label, action, schema, text, setText, save, children }: Props) {
  const forms = useForms();
  const [asJson, setAsJson] = useState(false);
  const { saving, problem, attempt } = useSaving();
  // The text can also change from outside, as when an input that was not sent is put back ahead of it.
  const broken = !isJsonOrEmpty(text);
  if (broken && !asJson) setAsJson(true);
  if (forms === undefined) return <p className="muted">Drawing the form…</p>;

  const toggle = (json: boolean) =>
    attempt(() => {
      if (json && text.trim()) parseJson(text);
      setAsJson(!json);
    });
  const footer = (shown: "form" | "json" | "json only") => (
    <div className="form-footer">
      <Problem>{problem}</Problem>
      <div className="buttons">
        <button
          type="button"
          className="quiet"
          aria-pressed={shown !== "form"}
          disabled={shown === "json only"}
          onClick={() => toggle(shown !== "form")}
        >
          <Icon name="braces" />
          JSON
        </button>
        {children}
        <button className="primary" disabled={saving}>
          {action}
        </button>
      </div>
    </div>
  );
  const editor = (shown: "json" | "json only") => (
    <form
      className="editor"
      onSubmit={(event) => {
        event.preventDefault();
        attempt(() => save(parseJson(text)));
      }}
    >
      <TextArea autoFocus json aria-label={label} value={text} onChange={({ target }) => setText(target.value)} />
      {footer(shown)}
    </form>
  );
  if (!forms) return editor("json only");
  if (asJson || broken) return editor("json");
  // The library throws on a schema that it cannot follow, such as one with a `$ref` that leads nowhere.
  return (
    <Boundary fallback={editor("json only")}>
      <forms.SchemaForm
        label={label}
        schema={schema}
        value={text.trim() ? parseJson(text) : undefined}
        change={(value) => setText(pretty(value))}
        submit={(value) => attempt(() => save(value))}
      >
        {footer("form")}
      </forms.SchemaForm>
    </Boundary>
  );
}

function isJsonOrEmpty(text: string): boolean {
  try {
    parseJson(text.trim() || "null");
    return true;
  } catch {
    return false;
  }
}
