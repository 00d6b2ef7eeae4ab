import { chunksOf, joinChunks, LONGEST_CHUNK } from "../../content/chunks.ts";
import type { Fields } from "../../protocol/view.ts";
import { storedSizeOf } from "../attachments/stand-in.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames } from "../state/record.ts";

/** The values that were on show when a run ended. Long ones are in chunks, or every turn would store them all again. */
export interface KeptValues {
  values: Fields;
  valueChunks?: string[];
}

/** `previous` is the run before, whose chunks the thread already has. */
export async function keepValues(draft: Draft, values: Fields, previous: string | null): Promise<KeptValues> {
  if (storedSizeOf(values) <= LONGEST_CHUNK) return { values };
  const earlier = previous === null ? undefined : await draft.read<KeptValues>(documentNames.transcript(previous));
  const stored = new Set(earlier?.valueChunks);
  const chunks = await chunksOf(JSON.stringify(values));
  for (const [name, text] of chunks) if (!stored.has(name)) draft.documents.set(name, text);
  return { values: {}, valueChunks: chunks.map(([name]) => name) };
}

export async function readValues(draft: Draft, { values, valueChunks }: KeptValues): Promise<Fields> {
  if (!valueChunks) return values;
  const read = async (names: string[]) =>
    (await draft.texts(names)).map((text, index) => text ?? draft.known(names[index]!) ?? null);
  return JSON.parse(await joinChunks(valueChunks, read)) as Fields;
}
