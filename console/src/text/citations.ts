import type { Element, ElementContent, Root, Text } from "hast";
import type { Citation } from "threadwire/client";

/** A page or document that an answer cites, however often. */
export interface Source {
  url: string | undefined;
  title: string;
  quotes: string[];
}

/** The part of an answer's Markdown that the source with this number supports. */
export interface Span {
  number: number;
  url: string | undefined;
  start: number;
  end: number;
}

/** Numbers the sources in the order in which they are first cited. */
export function numbered(citations: Citation[]): { sources: Source[]; spans: Span[] } {
  const sources = new Map<string, Source>();
  const spans: Span[] = [];
  for (const { url, title, quote, start, end } of citations) {
    const key = url ?? title ?? quote ?? "";
    const source = sources.get(key) ?? { url, title: title ?? url ?? "A document", quotes: [] };
    sources.set(key, source);
    if (quote && !source.quotes.includes(quote)) source.quotes.push(quote);
    if (end !== undefined) spans.push({ number: [...sources.keys()].indexOf(key) + 1, url, start: start ?? end, end });
  }
  return { sources: [...sources.values()], spans };
}

/** A piece of the page's text, with the place in the Markdown that each of its characters came from. */
interface Leaf {
  node: Text;
  parent: Root | Element;
  offsets: number[];
  /** The link that it is in, with the link's parent. A link cannot hold another, so a number goes after it. */
  link: { node: Element; parent: Root | Element } | undefined;
}

/** The rehype plugin that marks the cited words, and puts each source's number after the last of them. */
export function rehypeCitations(spans: Span[]): (tree: Root, file: { value: unknown }) => void {
  return (tree, { value }) => {
    const leaves = leavesOf(tree, String(value));
    const ends = new Map<Leaf, { index: number; span: Span }[]>();
    for (const span of spans) {
      const leaf = leaves.findLast(({ offsets }) => offsets[0]! < span.end);
      if (!leaf) continue;
      const within = leaf.offsets.findLastIndex((offset) => offset < span.end) + 1;
      const index = leaf.node.value.slice(0, within).trimEnd().length;
      const known = ends.get(leaf) ?? [];
      if (!known.some((each) => each.index === index && each.span.number === span.number))
        ends.set(leaf, [...known, { index, span }]);
    }
    for (const leaf of leaves) {
      const { node, parent, offsets, link } = leaf;
      const own = ends.get(leaf) ?? [];
      const near = spans.filter(({ start, end }) => start <= offsets.at(-1)! && end > offsets[0]!);
      const cited = offsets.map((offset) => near.some(({ start, end }) => start <= offset && offset < end));
      const changes = cited.flatMap((each, at) => (at > 0 && each !== cited[at - 1] ? [at] : []));
      const cuts = [...new Set([0, ...changes, ...own.map(({ index }) => index)])].sort((a, b) => a - b);
      const pieces = cuts.flatMap((from, at): ElementContent[] => {
        const text: Text = { type: "text", value: node.value.slice(from, cuts[at + 1]) };
        const numbers = link ? [] : own.filter(({ index }) => index === from).map(({ span }) => numberOf(span));
        return [...numbers, cited[from] ? element("span", { className: ["cited"] }, text) : text];
      });
      parent.children.splice(parent.children.indexOf(node), 1, ...pieces);
      link?.parent.children.splice(
        link.parent.children.indexOf(link.node) + 1,
        0,
        ...own.map(({ span }) => numberOf(span)),
      );
    }
  };
}

function element(tagName: string, properties: Element["properties"], child: ElementContent): Element {
  return { type: "element", tagName, properties, children: [child] };
}

function numberOf({ number, url }: Span): Element {
  return element(
    "sup",
    { className: ["citation"] },
    element("a", { href: url }, { type: "text", value: String(number) }),
  );
}

/**
 * Escapes and indents make the page's text shorter than its Markdown, so each character is looked for after the last.
 */
function leavesOf(tree: Root, markdown: string): Leaf[] {
  const leaves: Leaf[] = [];
  let cursor = 0;
  const walk = (parent: Root | Element, limit: number, link: Leaf["link"]) => {
    for (const node of parent.children) {
      cursor = node.position?.start.offset ?? cursor;
      const end = node.position?.end.offset ?? limit;
      if (node.type === "element" && node.tagName !== "pre")
        walk(node, end, node.tagName === "a" ? { node, parent } : link);
      if (node.type === "text" && node.value !== "\n" && node.value !== "") {
        const offsets = node.value.split("").map((character) => {
          const found = markdown.indexOf(character, cursor);
          return found >= 0 && found < end ? (cursor = found + 1) - 1 : cursor;
        });
        leaves.push({ node, parent, offsets, link });
      }
      cursor = node.position?.end.offset ?? cursor;
    }
  };
  walk(tree, markdown.length, undefined);
  return leaves;
}
