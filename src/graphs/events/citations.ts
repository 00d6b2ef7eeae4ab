import type { PlainMessage } from "../../engines/messages.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Citation, Fields } from "../../protocol/view.ts";
import type { GraphRules } from "../rules.ts";
import { answerOf, blocksOf, isAnswerText } from "./content.ts";

// Each provider cites in its own way, and its clients for JavaScript and Python each have an own and a standard form.

/** A citation, and whether a provider's web search made it. Any other can quote a private document. */
interface Found extends Citation {
  web: boolean;
}

/** The `source` that JavaScript's standard form gives to Anthropic's citations. Their indexes are into the document. */
const ANTHROPIC_SOURCES: unknown[] = ["url", "char", "page", "block", "search"];

/** Gemini's sources, which its JavaScript client leaves out of the message and gives only to callbacks. */
export function groundingIn(fields: Fields | undefined): Fields | undefined {
  return [fields?.groundingMetadata, fields?.grounding_metadata].find(isFields);
}

/** The sources of a message's answer that clients may see, with the spans of it that they support. */
export function shownCitations(rules: GraphRules, message: PlainMessage, grounding?: Fields): Citation[] | undefined {
  const all = rules.citations ?? Boolean(rules.open);
  const grounded = groundingIn(message.response_metadata) ?? grounding;
  const found = grounded ? ofGemini(grounded, answerOf(message)) : ofBlocks(message);
  const shown = found.filter(({ web, url, title, quote }) => (all || web) && (url ?? title ?? quote) !== undefined);
  return shown.length > 0 ? shown.map(({ web: _, ...citation }) => citation) : undefined;
}

function ofBlocks({ content, response_metadata }: PlainMessage): Found[] {
  const provider = response_metadata?.model_provider;
  let offset = 0;
  return blocksOf(content)
    .filter(isAnswerText)
    .flatMap(({ text, citations, annotations }) => {
      const start = offset;
      const whole = { start, end: (offset += text.length) };
      return [...listOf(citations), ...listOf(annotations)].map((given): Found => {
        const [from, to] = [either(given, "start_index"), either(given, "end_index")];
        const hasSpan = typeof from === "number" && typeof to === "number" && !ANTHROPIC_SOURCES.includes(given.source);
        // OpenAI cites a file at a point of the text, which says nothing of what it supports.
        const span = hasSpan ? spanIn(text, start, from, to) : provider === "openai" ? {} : whole;
        const url = webAddress(given.url ?? (given.type === "search_result_location" ? given.source : undefined));
        const title = words(given.title ?? given.document_title ?? given.filename);
        return { url, title, quote: words(either(given, "cited_text")), ...span, web: isFromWeb(given, provider) };
      });
    });
}

/** A search result that a tool supplied has an address too, so the address alone does not tell. */
function isFromWeb({ type, source, url, extras }: Fields, provider: unknown): boolean {
  if (type === "url_citation" || type === "web_search_result_location") return true;
  if (type !== "citation" || typeof url !== "string") return false;
  if (source !== undefined) return source === "url_citation" || source === "url";
  return provider === "openai" || (isFields(extras) && "encrypted_index" in extras);
}

/** OpenAI counts characters, and a client's `slice` counts UTF-16 units. */
function spanIn(text: string, offset: number, from: number, to: number): Pick<Citation, "start" | "end"> {
  const unitsIn = (characters: number) => {
    let units = 0;
    for (; characters > 0 && units < text.length; characters--) units += text.codePointAt(units)! > 0xffff ? 2 : 1;
    return units;
  };
  const [start, end] = [offset + unitsIn(from), offset + unitsIn(to)];
  return start < end ? { start, end } : {};
}

function ofGemini(grounding: Fields, answer: string): Found[] {
  const sources = listOf(either(grounding, "grounding_chunks")).map((chunk): Found => {
    const source = [chunk.web, either(chunk, "retrieved_context"), chunk.maps].find(isFields) ?? {};
    return {
      url: webAddress(source.uri),
      title: words(source.title),
      quote: words(source.text),
      web: source === chunk.web,
    };
  });
  const supports = listOf(either(grounding, "grounding_supports"));
  if (supports.length === 0) return sources;
  const bytes = Buffer.from(answer);
  return supports.flatMap((support) => {
    const segment = isFields(support.segment) ? support.segment : {};
    const text = words(segment.text);
    // Gemini counts bytes, from the start of one part of its answer. The segment's text confirms the place, or finds it.
    const counted = bytes.toString("utf8", 0, Number(either(segment, "start_index") ?? 0)).length;
    const start = text === undefined ? -1 : answer.startsWith(text, counted) ? counted : answer.indexOf(text);
    const span = start < 0 ? {} : { start, end: start + text!.length };
    const indexes = [either(support, "grounding_chunk_indices")].flat() as number[];
    return indexes.flatMap((index) => (sources[index] ? { ...sources[index], ...span } : []));
  });
}

/** The field under its name in Python or in JavaScript. */
function either(fields: Fields, name: string): unknown {
  return fields[name] ?? fields[name.replace(/_(\w)/g, (_, letter: string) => letter.toUpperCase())];
}

function listOf(value: unknown): Fields[] {
  return Array.isArray(value) ? value.filter(isFields) : [];
}

function words(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

/** Pages make a link of it, so any other scheme is left out. */
function webAddress(value: unknown): string | undefined {
  return typeof value === "string" && /^https?:\/\//i.test(value) ? value : undefined;
}
