import type { List, Nodes, Parent, Root, RootContent } from "mdast";

/** The remark plugin that undoes what Markdown does to text that was not meant as Markdown. */
export function remarkAsWritten(): (tree: Root, file: { value: unknown }) => void {
  return (tree, { value }) => {
    // Each block takes its direction from its own first letter, as an answer can mix Arabic and English.
    for (const block of tree.children) if (block.type !== "code") setProperty(block, { dir: "auto" });
    restore(tree, String(value));
  };
}

function setProperty(node: Nodes, properties: Record<string, string | number>): void {
  node.data = { ...node.data, hProperties: { ...node.data?.hProperties, ...properties } };
}

function restore(parent: Parent, source: string): void {
  parent.children = parent.children.flatMap((node): RootContent | RootContent[] => {
    if ("children" in node) restore(node, source);
    if (node.type === "list" && node.ordered) keepNumbers(node, source);
    if (node.type !== "emphasis" && node.type !== "strong") return node;
    // Stars with an operand on both of their sides are arithmetic, as in 3*4*5 or 2**3 + 2**4.
    const { start, end } = node.position!;
    const operands =
      /[a-z\d)]\*$/i.test(source.slice(start.offset! - 1, start.offset! + 1)) &&
      /^[a-z\d(]/i.test(source[end.offset!] ?? "");
    const stars = () => ({ type: "text" as const, value: node.type === "strong" ? "**" : "*" });
    return operands ? [stars(), ...node.children, stars()] : node;
  });
}

/** Markdown counts on from a list's first number, which would change a list of years. */
function keepNumbers(list: List, source: string): void {
  const numbers = list.children.map(({ position }) =>
    parseInt(source.slice(position!.start.offset, position!.start.offset! + 12)),
  );
  // Writing "1." before every item is how Markdown is asked to do the counting.
  if (numbers.some((number) => number !== 1))
    for (const [at, item] of list.children.entries()) setProperty(item, { value: numbers[at]! });
  setProperty(list, { dataDigits: String(Math.max(list.children.length, ...numbers)).length });
}
