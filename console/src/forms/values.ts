import { Validator, type Schema } from "@cfworker/json-schema";
import { exactNumber, isFields, type Fields } from "../parts/data.tsx";
import type { Field, FieldOf } from "./fields.ts";

// A form has no state but its value: each control draws its part of the value, and the value is what is sent. So a
// form is only drawn for a value that its controls can show whole.

/** The value that a form opens with. */
export function initialOf(field: Field): unknown {
  if (field.preset !== undefined && shows(field, field.preset, true)) return field.preset;
  // A box that is not ticked says no. Leaving it out would let an earlier yes stand.
  if (field.kind === "checkbox") return false;
  return field.optional ? undefined : field.nullable ? null : filledIn(field);
}

/** The least that a field holds once it is there at all. It never picks among several options. */
export function filledIn(field: Field): unknown {
  switch (field.kind) {
    case "text":
      return "";
    case "checkbox":
      return false;
    case "list":
      return [];
    case "choice":
      return field.options.length === 1 ? field.options[0]!.content : undefined;
    case "group":
      return field.tuple
        ? field.members.map(([, member]) => initialOf(member))
        : Object.fromEntries(field.members.map(([name, member]) => [name, initialOf(member)]));
    default:
      return undefined;
  }
}

/**
 * What a field holds once a person has emptied it. Leaving out a field that has a default would bring the default back.
 */
export function emptied(field: Field): unknown {
  if (field.optional && field.preset === undefined) return undefined;
  if (field.nullable) return null;
  return field.kind === "text" || field.kind === "list" ? filledIn(field) : undefined;
}

export function memberOf({ tuple }: FieldOf<"group">, value: unknown, name: string): unknown {
  if (tuple) return (value as unknown[])[Number(name) - 1];
  return Object.hasOwn(value as Fields, name) ? (value as Fields)[name] : undefined;
}

export function withMember({ tuple }: FieldOf<"group">, value: unknown, name: string, member: unknown): unknown {
  return tuple ? (value as unknown[]).with(Number(name) - 1, member) : { ...(value as Fields), [name]: member };
}

export function isSame(a: unknown, b: unknown): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

/** Whether the controls can show all of the value. With `finished`, nothing in it may be missing or half typed. */
export function shows(field: Field, value: unknown, finished = false): boolean {
  if (value === undefined) return field.optional || !finished;
  // An empty place in a list is null in JSON.
  if (value === null) return field.nullable || !(field.optional || finished);
  switch (field.kind) {
    case "text":
      // A browser's text box turns each carriage return into a line feed.
      return typeof value === "string" && !value.includes("\r");
    case "number":
      // What has been typed stays text until it is a number.
      if (typeof value === "string") return !finished && /^.+$/.test(value) && exactNumber(value) === undefined;
      return typeof value === "number";
    case "checkbox":
      return typeof value === "boolean";
    case "choice":
      return field.options.some(({ content }) => isSame(content, value));
    case "list":
      return Array.isArray(value) && value.every((item) => shows(field.item, item, finished));
    case "group": {
      const names = new Set(field.members.map(([name]) => name));
      const covered = field.tuple
        ? Array.isArray(value) && value.length === names.size
        : isFields(value) && Object.keys(value).every((name) => names.has(name));
      return covered && field.members.every(([name, member]) => shows(member, memberOf(field, value, name), finished));
    }
    case "union":
      return field.options.some((_, at) => optionShows(field, at, value, finished));
  }
}

/** A union's menu stands for its tag, so an option shows only a value that has that tag. */
export function optionShows({ options, tag }: FieldOf<"union">, at: number, value: unknown, finished = false): boolean {
  const { content } = options[at]!;
  if (value === undefined || value === null) return content.kind === "number";
  const tagged = tag === undefined || (isFields(value) && Object.hasOwn(value, tag) && value[tag] !== null);
  return tagged && shows(content, value, finished);
}

const EXAMPLES: Record<string, string> = {
  date: "a date, such as 2027-01-31",
  "date-time": "a date and time, such as 2027-01-31T09:30:00Z",
  time: "a time, such as 09:30:00",
  duration: "a duration, such as PT90M",
  email: "an email address",
  uri: "a web address",
  uuid: "a UUID",
};

/** What to write in a field of text that has a format. */
export function formatOf(schema: Fields): string | undefined {
  const format = String(schema.format);
  return Object.hasOwn(EXAMPLES, format) ? EXAMPLES[format] : undefined;
}

const PROBLEMS: Record<string, (bound: string, schema: Fields) => string> = {
  type: () => "Enter a whole number.",
  minimum: (bound) => `Enter ${bound} or more.`,
  maximum: (bound) => `Enter ${bound} or less.`,
  exclusiveMinimum: (bound) => `Enter more than ${bound}.`,
  exclusiveMaximum: (bound) => `Enter less than ${bound}.`,
  multipleOf: (bound) => `Enter a multiple of ${bound}.`,
  minLength: (bound) => `Write at least ${bound} characters.`,
  maxLength: (bound) => `Write at most ${bound} characters.`,
  pattern: (bound, schema) => `Enter ${formatOf(schema) ?? `text that matches ${bound}`}.`,
  minItems: (bound) => `Add at least ${bound}.`,
  maxItems: (bound) => `Keep at most ${bound}.`,
  uniqueItems: () => "Each may be listed only once.",
};

const NEEDED = "This is needed.";

/** What is wrong with the field itself, in plain words. Each field inside it answers for its own value. */
export function problemOf(field: Field, value: unknown): string | undefined {
  if (value === undefined) return field.optional ? undefined : NEEDED;
  if (value === null) return field.nullable ? undefined : NEEDED;
  if (!("schema" in field)) return undefined;
  if (field.kind === "number" && typeof value === "string")
    return Number.isNaN(Number(value)) || !/\d/.test(value)
      ? "Enter a number, such as 12.5."
      : "This number cannot be sent exactly.";
  const { schema } = field;
  const bounds = Object.fromEntries(Object.entries(schema).filter(([keyword]) => Object.hasOwn(PROBLEMS, keyword)));
  try {
    const keyword = new Validator(bounds as Schema, "2020-12").validate(value).errors[0]?.keyword;
    return keyword && (value === "" ? NEEDED : PROBLEMS[keyword]!(String(schema[keyword]), schema));
  } catch {
    // A pattern in another language's syntax cannot be applied here. The gateway or the graph checks the value too.
    return undefined;
  }
}
