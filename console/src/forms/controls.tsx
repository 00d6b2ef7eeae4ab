import { createContext, use, useId, useState, type ReactNode } from "react";
import { exactNumber } from "../parts/data.tsx";
import { TextArea } from "../parts/editor.tsx";
import { IconButton } from "../parts/icon.tsx";
import type { Field, FieldOf, Option } from "./fields.ts";
import {
  emptied,
  filledIn,
  formatOf,
  initialOf,
  isSame,
  memberOf,
  optionShows,
  problemOf,
  withMember,
} from "./values.ts";

/** Whether the user has tried to send the form. Until then, no field is called wrong. */
export const TriedContext = createContext(false);

interface Props<Kind extends Field["kind"] = Field["kind"]> {
  /** The field's name in its object, or its number in its list. */
  name: string;
  field: FieldOf<Kind>;
  value: unknown;
  change: (value: unknown) => void;
  /** What surrounds the field already says what it is. */
  unlabelled?: boolean;
  /** A member that a union's menu already shows. */
  tag?: string | undefined;
}

/** The words for the two ways in which a field can have no value. */
function blankOf(field: Field, value: unknown): string | undefined {
  if (value === null && field.nullable) return "None";
  return value === undefined && field.optional ? "Left out" : undefined;
}

/** One field of a form, with its label and its problem. A field that has a problem is marked `data-wrong`. */
export function Control(props: Props) {
  const { name, field, value, unlabelled } = props;
  const id = useId();
  const tried = use(TriedContext);
  const problem = problemOf(field, value);
  const label = field.title ?? name;
  const format = field.kind === "text" ? formatOf(field.schema) : undefined;
  const hint = [field.description, format && `Enter ${format}.`].filter(Boolean).join(" ");
  const notes = (
    <div id={`${id}-notes`} className="notes">
      {hint && <p>{hint}</p>}
      {tried && problem && <p className="problem">{problem}</p>}
    </div>
  );
  const marks = { className: `field ${field.kind}`, "data-name": name, "data-wrong": problem !== undefined };
  const labelClass = unlabelled ? "unseen" : undefined;

  if (field.kind === "group" || field.kind === "list") {
    return (
      <fieldset {...marks}>
        <legend className={labelClass}>{label}</legend>
        {notes}
        {field.kind === "group" ? <Group {...props} field={field} /> : <List {...props} field={field} />}
      </fieldset>
    );
  }
  const input = { id, "aria-describedby": `${id}-notes`, "aria-invalid": tried && problem !== undefined };
  return (
    <div {...marks}>
      <label htmlFor={id} className={labelClass}>
        {label}
        {field.kind === "union" && field.tag !== undefined && !unlabelled && <small> · {field.tag}</small>}
      </label>
      <Input {...props} input={input} notes={notes} />
    </div>
  );
}

type Attributes = { id: string };

function Input({ input, notes, ...props }: Props & { input: Attributes; notes: ReactNode }) {
  const { field, value, change } = props;
  if (field.kind === "union") return <Union {...props} field={field} input={input} notes={notes} />;
  const blank = blankOf(field, value);
  return (
    <>
      {field.kind === "text" && (
        <TextArea
          {...input}
          multiline={typeof value === "string" && value.includes("\n")}
          placeholder={blank}
          value={(value as string | null | undefined) ?? ""}
          onChange={({ target }) => change(target.value || emptied(field))}
        />
      )}
      {field.kind === "number" && <NumberInput {...props} input={input} />}
      {field.kind === "checkbox" && (
        <>
          <input
            {...input}
            type="checkbox"
            ref={(box) => {
              if (box) box.indeterminate = typeof value !== "boolean";
            }}
            checked={value === true}
            onChange={({ target }) => change(target.checked)}
          />
          {blank && <small className="blank">{blank}</small>}
        </>
      )}
      {field.kind === "choice" && (
        <Menu
          {...props}
          input={input}
          options={field.options}
          chosen={field.options.findIndex(({ content }) => isSame(content, value))}
          choose={(at) => change(field.options[at]!.content)}
        />
      )}
      {notes}
    </>
  );
}

function NumberInput({ field, value, change, input }: Props & { input: Attributes }) {
  const read = (text: string) => (text.trim() === "" ? emptied(field) : (exactNumber(text) ?? text));
  // "1." and "1.0" are both 1, and must stay as they were typed.
  const [typed, setTyped] = useState("");
  const plain = typeof value === "number" || typeof value === "string" ? String(value) : "";
  return (
    <input
      {...input}
      autoComplete="off"
      placeholder={blankOf(field, value)}
      value={plain !== "" && read(typed) === value ? typed : plain}
      onChange={({ target }) => {
        setTyped(target.value);
        change(read(target.value));
      }}
    />
  );
}

interface MenuProps extends Props {
  input: Attributes;
  options: Option<unknown>[];
  /** The index of the option, or -1 for none. */
  chosen: number;
  choose: (at: number) => void;
}

function Menu({ field, value, change, input, options, chosen, choose }: MenuProps) {
  const blank = blankOf(field, value);
  return (
    <select
      {...input}
      value={chosen >= 0 ? chosen : (blank ?? "")}
      onChange={({ target: { value: picked } }) =>
        picked === "None" ? change(null) : picked === "Left out" ? change(undefined) : choose(Number(picked))
      }
    >
      {chosen < 0 && !blank && (
        <option value="" disabled>
          Choose…
        </option>
      )}
      {field.optional && <option>Left out</option>}
      {field.nullable && <option>None</option>}
      {options.map(({ label }, at) => (
        <option key={at} value={at}>
          {label}
        </option>
      ))}
    </select>
  );
}

function Union({ input, notes, ...props }: Props<"union"> & { input: Attributes; notes: ReactNode }) {
  const { name, field, value, change } = props;
  // A value can fit several options, so the one that the user picked stays for as long as it shows the value.
  const [picked, setPicked] = useState(-1);
  const first = (finished: boolean) => field.options.findIndex((_, at) => optionShows(field, at, value, finished));
  const found = value === undefined || value === null ? -1 : first(true) < 0 ? first(false) : first(true);
  const chosen = picked >= 0 && optionShows(field, picked, value) ? picked : found;
  const option = field.options[chosen]?.content;
  const pick = (at: number, next: unknown) => {
    setPicked(at);
    change(next);
  };
  return (
    <>
      <Menu
        {...props}
        input={input}
        options={field.options}
        chosen={chosen}
        change={(blank) => pick(-1, blank)}
        choose={(at) => pick(at, filledIn(field.options[at]!.content))}
      />
      {notes}
      {option && option.kind !== "choice" && (
        <Control
          key={chosen}
          unlabelled
          name={name}
          field={option}
          tag={field.tag}
          value={value}
          change={(next) => pick(chosen, next)}
        />
      )}
    </>
  );
}

function Group({ name, field, value, change, tag }: Props<"group">) {
  const label = field.title ?? name;
  if (value === undefined || value === null) {
    return (
      <div className="row">
        <IconButton icon="plus" label={`Fill in ${label}`} onClick={() => change(filledIn(field))} />
        <small className="blank">{blankOf(field, value)}</small>
      </div>
    );
  }
  return (
    <>
      {field.members.map(
        ([key, member]) =>
          key !== tag && (
            <Control
              key={key}
              name={key}
              field={member}
              value={memberOf(field, value, key)}
              change={(next) => change(withMember(field, value, key, next))}
            />
          ),
      )}
      {(field.optional || field.nullable) && (
        <button type="button" className="quiet" onClick={() => change(emptied(field))}>
          Remove {label}
        </button>
      )}
    </>
  );
}

function List({ name, field, value, change }: Props<"list">) {
  const label = field.title ?? name;
  const items = (value ?? []) as unknown[];
  return (
    <>
      {items.map((item, at) => (
        <div key={at} className="row item">
          <Control
            unlabelled
            name={`${label} ${at + 1}`}
            field={field.item}
            value={item}
            change={(next) => change(items.with(at, next))}
          />
          <IconButton
            icon="close"
            label={`Remove ${label} ${at + 1}`}
            onClick={() => change(items.length > 1 ? items.toSpliced(at, 1) : emptied(field))}
          />
        </div>
      ))}
      <div className="row">
        <IconButton icon="plus" label={`Add to ${label}`} onClick={() => change([...items, initialOf(field.item)])} />
        {items.length === 0 && <small className="blank">{value ? "Empty" : blankOf(field, value)}</small>}
      </div>
    </>
  );
}
