import type { PutOperation } from "@langchain/langgraph";
import { isFields } from "../protocol/parse.ts";

/** Turns texts into vectors, as LangChain's `Embeddings` do. */
export interface Embedder {
  embedDocuments(texts: string[]): Promise<number[][]>;
  embedQuery(text: string): Promise<number[]>;
}

/** How items are embedded. Without `embeddings`, they are not. */
export interface Index {
  embeddings?: Embedder | undefined;
  fields?: string[] | undefined;
}

/** The vectors of each item, as they are stored. All texts go to the embedder in one call. */
export async function embedAll(puts: PutOperation[], { embeddings, fields = ["$"] }: Index): Promise<string[]> {
  const textsByItem = puts.map(({ value, index }) => {
    const paths = !embeddings || index === false ? [] : (index ?? fields);
    // An empty text is left out, as providers refuse to embed it.
    return [...new Set(paths.flatMap((path) => textsAt(value, path)))].filter(Boolean);
  });
  const texts = [...new Set(textsByItem.flat())];
  const vectors = texts.length > 0 ? await embeddings!.embedDocuments(texts) : [];
  if (vectors.length !== texts.length)
    throw new Error(`The embedder gave ${vectors.length} vectors for ${texts.length} texts.`);
  const byText = new Map(texts.map((text, at) => [text, vectors[at]!]));
  return textsByItem.map((each) => packVectors(each.map((text) => byText.get(text)!)));
}

/** The texts to embed at a path of LangGraph's `index.fields`: `$`, `a.b`, `a[0]`, `a[-1]`, `a[*].b`, `a.*` or `{a,b.c}`. */
export function textsAt(value: unknown, path: string): string[] {
  let found = [value];
  for (const [step] of path === "$" ? [] : path.matchAll(/\[[^\]]*\]|\{[^}]*\}|[^.[{]+/g))
    found = found.flatMap((each) => follow(each, step));
  return found
    .filter((each) => each !== null && each !== undefined)
    .map((each) => (typeof each === "string" ? each : JSON.stringify(each, null, 2)));
}

function follow(value: unknown, step: string): unknown[] {
  if (!isFields(value) && !Array.isArray(value)) return [];
  const inner = step.slice(1, -1);
  if (step.startsWith("{")) return inner.split(",").flatMap((path) => textsAt(value, path.trim()));
  if (step === "*") return Object.values(value);
  if (!step.startsWith("[")) return Object.hasOwn(value, step) ? [Reflect.get(value, step)] : [];
  if (!Array.isArray(value)) return [];
  return inner === "*" ? value : [value.at(Number(inner))];
}

/** Each vector as 32-bit floats in base64, with a space between two. */
function packVectors(vectors: number[][]): string {
  return vectors.map((vector) => Buffer.from(Float32Array.from(vector).buffer).toString("base64")).join(" ");
}

/** The cosine between the query and an item's nearest vector. One of another length is another embedder's, and has none. */
export function scoreOf(packed: string, query: number[]): number | undefined {
  const scores = packed
    .split(" ")
    .map((text) => new Float32Array(new Uint8Array(Buffer.from(text, "base64")).buffer))
    .filter((vector) => vector.length === query.length)
    .map((vector) => cosine(vector, query));
  return scores.length > 0 ? scores.reduce((best, score) => Math.max(best, score)) : undefined;
}

function cosine(vector: Float32Array, query: number[]): number {
  let [product, vectorSquared, querySquared] = [0, 0, 0];
  for (let index = 0; index < query.length; index++) {
    product += vector[index]! * query[index]!;
    vectorSquared += vector[index]! ** 2;
    querySquared += query[index]! ** 2;
  }
  return product === 0 ? 0 : product / Math.sqrt(vectorSquared * querySquared);
}
