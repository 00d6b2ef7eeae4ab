/** As much of one of LangChain's messages as it takes to spell it out, so that this file need not import LangChain. */
interface GraphMessage {
  type: string;
  toDict(): { data: object };
}

/**
 * A graph's value as clients get it: plain JSON, with messages as plain objects. It takes any value, and never throws.
 * Of a text that is longer than `longest`, only the start is kept. Fields that are named in `without` are left out, apart from
 * those inside a message.
 */
export function toJson(value: unknown, longest = Infinity, without?: ReadonlySet<string>): unknown {
  // The objects that are being written, outermost first, each as it was given and as it was replaced.
  const around: { given: unknown; written: unknown }[] = [];
  function replace(this: Record<string, unknown>, key: string, item: unknown): unknown {
    while (around.length > 0 && around.at(-1)!.written !== this) around.pop();
    if (typeof item === "string" && item.length > longest) return startOf(item);
    if (typeof item !== "object" || item === null) return typeof item === "bigint" ? String(item) : item;
    const given = this[key];
    if (around.some((outer) => outer.given === given)) return "[Circular]";
    const whole = plain(given) ?? item;
    const kept = !without || isMessage(given) || around.some((outer) => isMessage(outer.given));
    const written = kept ? whole : omitting(without, key, whole);
    around.push({ given, written });
    return written;
  }
  try {
    return JSON.parse(JSON.stringify(value, replace) ?? "null");
  } catch {
    return "[Unserialisable]";
  }
}

/** A shallow copy, so that not even the `toJSON` of a value that is left out is called. */
function omitting(names: ReadonlySet<string>, key: string, value: object): object {
  // A `Command` may hold its update as pairs of a name and a value.
  if (Array.isArray(value))
    return key === "update" ? value.filter((pair) => !(Array.isArray(pair) && names.has(pair[0] as string))) : value;
  if (!Object.keys(value).some((name) => names.has(name))) return value;
  return Object.fromEntries(Object.entries(value).filter(([name]) => !names.has(name)));
}

const KEPT = { characters: 1000, items: 10, fields: 50, values: 1000 };

/** A value without the bulk: the start of long texts, the end of long lists, and only so much in all. */
export function abridged(whole: unknown): unknown {
  let left = KEPT.values;
  const cut = (given: unknown, depth: number): unknown => {
    if (left-- <= 0 || depth > 12) return "…";
    if (typeof given === "string" && given.length > KEPT.characters) return startOf(given);
    if (typeof given !== "object" || given === null || given instanceof Date) return given;
    if (ArrayBuffer.isView(given)) return `(${given.byteLength} bytes)`;
    const value = plain(given) ?? given;
    if (Array.isArray(value)) {
      const earlier = value.length > KEPT.items ? [`… (${value.length - KEPT.items} earlier items)`] : [];
      return [...earlier, ...value.slice(-KEPT.items).map((item) => cut(item, depth + 1))];
    }
    const fields = Object.entries(value);
    const kept = fields.slice(0, KEPT.fields).map(([name, item]) => [name, cut(item, depth + 1)]);
    if (fields.length > KEPT.fields) kept.push(["…", `(${fields.length - KEPT.fields} more fields)`]);
    return Object.fromEntries(kept);
  };
  return cut(whole, 0);
}

function startOf(text: string): string {
  return `${text.slice(0, KEPT.characters)}… (${text.length} characters)`;
}

function isMessage(value: unknown): value is GraphMessage {
  return typeof (value as GraphMessage | undefined)?.toDict === "function" && "content" in (value as object);
}

function plain(value: unknown): object | undefined {
  if (isMessage(value)) return { ...value.toDict().data, type: value.type };
  if (value instanceof Map) return Object.fromEntries(value as Map<string, unknown>);
  return value instanceof Set ? [...(value as Set<unknown>)] : undefined;
}

/** LangChain passes tool arguments and results as text, which is JSON unless the tool deals in plain strings. */
export function parsedIfJson(value: unknown): unknown {
  if (typeof value !== "string") return value;
  try {
    return JSON.parse(value);
  } catch {
    return value;
  }
}

export const ERROR_CHARS = 10_000;

/** What was thrown, in words. */
export function errorText(thrown: unknown): string {
  const said = thrown instanceof Error ? thrown.message : thrown;
  return (typeof said === "string" ? said : JSON.stringify(toJson(said))).slice(0, ERROR_CHARS);
}
