import type { Parent, Root } from "mdast";

// GitHub's Markdown lets a bare address run to the next space, and Chinese and Japanese have none. So a space of no
// width is put before their punctuation while the text is parsed, and taken out of the result.

const END = "\uFEFF";
const ADDRESS_BEFORE_PUNCTUATION =
  /(?:https?:\/\/|www\.)[^\s，。、；：！？（）【】《》「」『』“”…]{1,2000}(?=[，。、；：！？（）【】《》「」『』“”…])/gi;

export function withLinkEnds(text: string): string {
  return text.replace(ADDRESS_BEFORE_PUNCTUATION, `$&${END}`);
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
