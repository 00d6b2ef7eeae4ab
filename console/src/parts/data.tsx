export type Fields = Record<string, unknown>;

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function pretty(value: unknown): string {
  return JSON.stringify(value, null, 2) ?? "";
}

/** A value in one line. */
export function brief(value: unknown): string {
  const line = (each: unknown) => (typeof each === "string" ? each : (JSON.stringify(each) ?? ""));
  const fields = isFields(value) && Object.entries(value).map(([name, each]) => `${name}: ${line(each)}`);
  return (fields ? fields.join(" · ") : line(value)).slice(0, 200);
}

/** The start of a Markdown text in one line, without the commonest marks. */
export function gistOf(markdown: string): string {
  return brief(markdown).replace(/\*\*|`|^#+ /gm, "");
}

/** The number that a text spells, unless it is too large, or a whole number with more digits than JavaScript keeps. */
export function exactNumber(text: string): number | undefined {
  const number = /^\s*[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*$/i.test(text) ? Number(text) : NaN;
  const rounded = /^\s*-?\d{16,}\s*$/.test(text) && String(number) !== text.trim();
  return Number.isFinite(number) && !rounded ? number : undefined;
}

export function parseJson(text: string): unknown {
  let inexact: string | undefined;
  let value: unknown;
  try {
    value = JSON.parse(text, (_, each: unknown, context?: { source?: string }) => {
      if (typeof each === "number" && context?.source && exactNumber(context.source) === undefined)
        inexact = context.source;
      return each;
    });
  } catch (error) {
    throw new Error(`That is not JSON: ${(error as Error).message}`);
  }
  if (inexact) throw new Error(`The number ${inexact} cannot be sent exactly. Write it as text, in quotes.`);
  return value;
}

export function parseFields(text: string): Fields {
  const value = parseJson(text);
  if (!isFields(value)) throw new Error('That must be a JSON object, such as {"topic": "bees"}.');
  return value;
}

export function Data({ value }: { value: unknown }) {
  const text = typeof value === "string" ? value : pretty(value);
  // What is long enough to scroll must be within the keyboard's reach.
  const scrolls = text.length > 400 || text.split("\n").length > 15;
  return (
    <pre className="data" tabIndex={scrolls ? 0 : undefined}>
      {text}
    </pre>
  );
}

export function FieldList({ fields }: { fields: Fields }) {
  return (
    <dl className="fields">
      {Object.entries(fields).map(
        ([name, value]) =>
          value !== undefined && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>
                <Data value={value} />
              </dd>
            </div>
          ),
      )}
    </dl>
  );
}
