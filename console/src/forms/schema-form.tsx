// The package's index also imports its test helpers, which need a validator that is not installed.
import Form, { type FormProps } from "@rjsf/core/lib/components/Form.js";
import type { IconButtonProps } from "@rjsf/utils";
import { useId, type ReactNode } from "react";
import type { Fields } from "../parts/data.tsx";
import { IconButton, type IconName } from "../parts/icon.tsx";
import { validator } from "./validator.ts";

const button =
  (icon: IconName, label: string) =>
  ({ onClick, disabled }: IconButtonProps) => <IconButton {...{ icon, label, onClick, disabled }} />;

const templates: FormProps["templates"] = {
  ButtonTemplates: {
    AddButton: button("plus", "Add"),
    RemoveButton: button("close", "Remove"),
    MoveUpButton: button("up", "Move up"),
    MoveDownButton: button("down", "Move down"),
  },
};

/** An optional list or object is not sent unless somebody has put something in it. */
const defaults = { arrayMinItems: { populate: "requiredOnly" }, emptyObjectFields: "skipEmptyDefaults" } as const;

interface Props {
  label: string;
  schema: Fields;
  value: unknown;
  change: (value: unknown) => void;
  submit: (value: unknown) => void;
  /** What follows the fields. It holds the button that submits. */
  children: ReactNode;
}

export function SchemaForm({ label, schema, value, change, submit, children }: Props) {
  const id = useId();
  return (
    <Form
      className="schema-form"
      name={label}
      idPrefix={id}
      schema={schema}
      uiSchema={{ "ui:title": schema.type === "object" ? "" : label }}
      formData={value}
      validator={validator}
      templates={templates}
      experimental_defaultFormStateBehavior={defaults}
      showErrorList={false}
      noHtml5Validate
      focusOnFirstError
      onError={() => {}}
      onChange={({ formData }) => change(formData)}
      onSubmit={({ formData }) => submit(formData ?? (schema.type === "object" ? {} : null))}
    >
      {children}
    </Form>
  );
}
