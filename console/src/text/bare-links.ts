import type { Parent, Root } from "mdast";

// GitHub's Markdown lets a bare address run to the next space, and Chinese and Japanese have none. So a space of no
// width is put where such an address ends while the text is parsed, and taken out of the result.

const END = "\uFEFF";
const PUNCTUATION = "，。、；：！？（）【】《》「」『』“”…";
const WORD = "\\p{sc=Han}\\p{scx=Hiragana}\\p{scx=Katakana}\\p{sc=Hangul}\\p{sc=Thai}";
const ADDRESS = new RegExp(`(?:https?://|www\\.)[^\\s${PUNCTUATION}]{1,2000}`, "giu");
/** Words are part of an address only where they begin a segment below its first, as in /wiki/北京, or a query's value. */
const WORDS_AFTER = new RegExp(`(?<=[a-z\\d]|^(?:https?://)?[^/]+/)[${WORD}]`, "iu");

/** Gives the text to parse, and a function that finds a place of the original text in it. */
export function withLinkEnds(original: string): { text: string; placeOf: (offset: number) => number } {
  const ends: number[] = [];
  const addresses = new RegExp(ADDRESS);
  for (let found; (found = addresses.exec(original));) {
    const words = found[0].search(WORDS_AFTER);
    if (words > 0) addresses.lastIndex = found.index + words;
    if (words > 0 || /\S/.test(original[addresses.lastIndex] ?? "")) ends.push(addresses.lastIndex);
  }
  return {
    text: [0, ...ends].map((start, at) => original.slice(start, ends[at])).join(END),
    placeOf: (offset) => offset + ends.filter((end) => end < offset).length,
  };
}

/** The remark plugin for text that went through `withLinkEnds`. */
export function remarkLinkEnds(): (tree: Root) => void {
  return removeEnds;
}

function removeEnds(parent: Parent): void {
  for (let at = 0; at < parent.children.length; at++) {
    const node = parent.children[at]!;
    // An address that follows punctuation is found by a later pass, which gives no position and knows only plain spaces.
    const label = node.type === "link" && !node.position ? node.children[0] : undefined;
    if (node.type === "link" && label?.type === "text" && label.value.includes(END)) {
      parent.children.splice(at + 1, 0, { type: "text", value: label.value.slice(label.value.indexOf(END)) });
      label.value = label.value.split(END)[0]!;
      node.url = node.url.split(END)[0]!;
    }
    if ("url" in node) node.url = node.url.replaceAll(END, "");
    if ("value" in node) node.value = node.value.replaceAll(END, "");
    if ("children" in node) removeEnds(node);
  }
}
