import { isFields, type Fields } from "../parts/data.tsx";

// A form is drawn from a tree of fields, which this module reads from a JSON Schema. Whatever in a schema would have to
// be guessed at makes the whole of it undrawable, and the value is then written as JSON.

interface Slot {
  title?: string | undefined;
  description?: string | undefined;
  /** The schema's default. */
  preset?: unknown;
  /** It may be left out of its object. */
  optional: boolean;
  nullable: boolean;
}

/** One of a few fixed values, or one of the forms that a union can take. */
export interface Option<Content> {
  label: string;
  content: Content;
}

type Shape =
  | { kind: "text" | "number"; schema: Fields }
  | { kind: "checkbox" }
  | { kind: "choice"; options: Option<unknown>[] }
  | { kind: "list"; item: Field; schema: Fields }
  /** An object, or with `tuple` a list whose every place has a type of its own. */
  | { kind: "group"; members: [name: string, field: Field][]; tuple: boolean }
  /** `tag` is the member whose fixed value tells the objects of a discriminated union apart. */
  | { kind: "union"; options: Option<Field>[]; tag?: string | undefined };

export type Field = Slot & Shape;
export type FieldOf<Kind extends Field["kind"]> = Field & { kind: Kind };

/**
 * A schema that refers to itself never ends, and one that repeats a reference at each level soon has millions of
 * fields.
 */
const MOST_DEPTH = 30;
const MOST_STEPS = 5000;

const REQUIRED = { optional: false, nullable: false };
const KINDS = {
  text: "Text",
  number: "Number",
  checkbox: "Yes or no",
  choice: "A choice",
  list: "List",
  union: "Other",
};

class Undrawable extends Error {}

/** The form for a schema, or undefined if none can be drawn. */
export function formOf(schema: unknown): Field | undefined {
  try {
    return new Reader(schema).field(schema, false, 0);
  } catch (error) {
    if (error instanceof Undrawable) return undefined;
    throw error;
  }
}

class Reader {
  readonly #root: unknown;
  #steps = 0;

  constructor(root: unknown) {
    this.#root = root;
  }

  field(given: unknown, optional: boolean, depth: number): Field {
    const schema = this.#resolved(given, depth);
    const all = this.#alternatives(schema, depth);
    const others = all.filter((each) => each.const !== null);
    const nullable = others.length < all.length;
    return {
      // The title of a definition names a type, which says less than the field's own name.
      title: wordsIn((given as Fields).title),
      description: wordsIn(schema.description),
      preset: schema.default,
      optional,
      nullable,
      ...(others.length === 1 && !(nullable && others[0]!.type === "boolean")
        ? this.#shape(others[0]!, depth)
        : this.#either(others, depth)),
    };
  }

  /** The schema with the one that it refers to, or wraps, merged in. */
  #resolved(schema: unknown, depth: number): Fields {
    if (!isFields(schema) || depth > MOST_DEPTH || this.#steps++ > MOST_STEPS) throw new Undrawable();
    const { $ref, allOf, ...own } = schema;
    if ($ref === undefined && allOf === undefined) return schema;
    const parts = [allOf ?? [], $ref === undefined ? [] : [this.#target($ref)]].flat();
    if (parts.length !== 1 || "properties" in own) throw new Undrawable();
    return { ...this.#resolved(parts[0], depth + 1), ...own };
  }

  #target(reference: unknown): unknown {
    if (typeof reference !== "string" || !reference.startsWith("#/")) return undefined;
    const names = reference.split("/").slice(1);
    return names.reduce((at, name) => (isFields(at) && Object.hasOwn(at, name) ? at[name] : undefined), this.#root);
  }

  /** The schemas of which a value must fit one. Each has a single `type`, or is a `const`. */
  #alternatives(schema: Fields, depth: number): Fields[] {
    const { anyOf, oneOf, enum: values, type } = schema;
    if ("const" in schema) return [{ const: schema.const }];
    if (Array.isArray(values)) return values.map((value: unknown) => ({ const: value }));
    const union = anyOf ?? oneOf;
    if (Array.isArray(union)) {
      if ("properties" in schema || (anyOf && oneOf)) throw new Undrawable();
      return union.flatMap((each) => this.#alternatives(this.#resolved(each, depth + 1), depth + 1));
    }
    return [type].flat().map((each) => (each === "null" ? { const: null } : { ...schema, type: each }));
  }

  #shape(schema: Fields, depth: number): Shape {
    if ("const" in schema) return choiceOf([schema.const]);
    const inner = (each: unknown, optional = false) => this.field(each, optional, depth + 1);
    switch (schema.type) {
      case "string":
        return { kind: "text", schema };
      case "number":
      case "integer":
        return { kind: "number", schema };
      case "boolean":
        return { kind: "checkbox" };
      case "array": {
        const places = schema.prefixItems ?? schema.items;
        if (!Array.isArray(places)) return { kind: "list", item: inner(places), schema };
        return { kind: "group", members: places.map((each, at) => [String(at + 1), inner(each)]), tuple: true };
      }
      case "object": {
        const members = Object.entries(isFields(schema.properties) ? schema.properties : {});
        const required: unknown[] = Array.isArray(schema.required) ? schema.required : [];
        const named = required.every((name) => members.some(([each]) => each === name));
        if (members.length === 0 || !named) throw new Undrawable();
        return {
          kind: "group",
          members: members.map(([name, each]) => [name, inner(each, !required.includes(name))]),
          tuple: false,
        };
      }
      default:
        throw new Undrawable();
    }
  }

  #either(alternatives: Fields[], depth: number): Shape {
    const schemas = alternatives.flatMap((each) =>
      each.type === "boolean" ? [{ const: true }, { const: false }] : [each],
    );
    if (schemas.every((each) => "const" in each)) return choiceOf(schemas.map((each) => each.const));
    const fields = schemas.map((each): Field => ({ ...REQUIRED, ...this.#shape(each, depth) }));
    const tag = tagOf(fields);
    const options = fields.map((field, at) => ({
      label: labelOf(field, tag, wordsIn((schemas[at] as Fields).title)),
      content: tag === undefined ? field : withRequired(field as FieldOf<"group">, tag),
    }));
    if (!distinct(options)) throw new Undrawable();
    return { kind: "union", options, tag };
  }
}

function wordsIn(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

/** Whether a person can tell the options from each other, and from the words for no value. */
function distinct(options: Option<unknown>[]): boolean {
  const labels = ["", "None", "Left out", ...options.map(({ label }) => label.trim())];
  return new Set(labels).size === labels.length;
}

function choiceOf(values: unknown[]): Shape {
  const exact = [...new Map(values.map((content) => [JSON.stringify(content), content]))].map(([label, content]) => ({
    label,
    content,
  }));
  const plain = exact.map(({ label, content }) => ({
    label: typeof content === "string" ? content : content === true ? "Yes" : content === false ? "No" : label,
    content,
  }));
  return { kind: "choice", options: distinct(plain) ? plain : exact };
}

/** The one value that a member of an object can have, if it has no other. */
function fixedIn(field: Field, name: string): Option<unknown> | undefined {
  const member = field.kind === "group" && !field.tuple ? new Map(field.members).get(name) : undefined;
  return member?.kind === "choice" && member.options.length === 1 && !member.nullable ? member.options[0] : undefined;
}

function tagOf(fields: Field[]): string | undefined {
  const names = fields[0]?.kind === "group" ? fields[0].members.map(([name]) => name) : [];
  return names.find((name) => {
    const values = fields.flatMap((field) => fixedIn(field, name) ?? []);
    return values.length === fields.length && distinct(values);
  });
}

/** Pydantic leaves a tag that has a default out of `required`, and yet needs it to choose the class. */
function withRequired(group: FieldOf<"group">, tag: string): Field {
  return {
    ...group,
    members: group.members.map(([name, each]) => [
      name,
      name === tag ? { ...each, ...REQUIRED, preset: undefined } : each,
    ]),
  };
}

function labelOf(field: Field, tag: string | undefined, title: string | undefined): string {
  if (tag !== undefined) return fixedIn(field, tag)!.label;
  if (field.kind === "choice") return field.options[0]!.label;
  if (field.kind !== "group") return KINDS[field.kind];
  return (
    title ??
    (field.tuple ? `List of ${field.members.length}` : `With ${field.members.map(([name]) => name).join(", ")}`)
  );
}
