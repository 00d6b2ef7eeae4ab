import { memo, type ReactElement, type ReactNode } from "react";
import ReactMarkdown, { type Components, type Options } from "react-markdown";
import remarkCjkFriendly from "remark-cjk-friendly";
import remarkGfm from "remark-gfm";
import { Boundary } from "../parts/boundary.tsx";
import { remarkLinkEnds, withLinkEnds } from "./bare-links.ts";
import { Code } from "./code.tsx";

/** Anything but a web or mail address stays text. */
export function Link({ href, children }: { href?: unknown; children?: ReactNode }) {
  if (typeof href !== "string" || !/^(https?:\/\/|mailto:)/i.test(href)) return <span>{children}</span>;
  return (
    <a href={href} title={href} target="_blank" rel="noreferrer noopener">
      {children}
    </a>
  );
}

// A single tilde is how a range is written in Chinese, Japanese and Korean, and "about" in English.
const plugins: Options["remarkPlugins"] = [[remarkGfm, { singleTilde: false }], remarkCjkFriendly, remarkLinkEnds];
const components: Components = {
  a: Link,
  // Loading an image would tell its host whatever a model put in the address.
  img: ({ src, alt }) => <Link href={src}>[image{alt && `: ${alt}`}]</Link>,
  pre: ({ children }) => {
    const code = (children as ReactElement<{ className?: string; children?: string }>).props;
    return <Code code={code.children?.replace(/\n$/, "") ?? ""} language={code.className?.replace("language-", "")} />;
  },
  table: ({ children }) => (
    <div className="table" tabIndex={0}>
      <table>{children}</table>
    </div>
  ),
  input: ({ checked }) => <input type="checkbox" checked={checked} disabled aria-label="Done" />,
};

const Blocks = memo(function Blocks({ text }: { text: string }) {
  return (
    <ReactMarkdown remarkPlugins={plugins} components={components}>
      {withLinkEnds(text)}
    </ReactMarkdown>
  );
});

/** Cuts the text wherever a block begins that nothing before it can take in: not in a fence, a list or an indent. */
function piecesOf(text: string): string[] {
  const starts = [0];
  let fence: string | undefined;
  for (const { index, 1: mark } of text.matchAll(/^ *(`{3,}|~{3,})|(?<=\n\n)(?=[^\s\d*+-]|\*\*)/gm)) {
    if (!fence && mark === undefined) starts.push(index);
    else if (!fence) fence = mark;
    else if (mark?.startsWith(fence)) fence = undefined;
  }
  return starts.map((start, at) => text.slice(start, starts[at + 1]));
}

/** Text that is nested too deeply for the parser is shown as it is. */
export function Markdown({ text, streaming }: { text: string; streaming: boolean }) {
  // While it streams, a token costs the parsing of one block, not of the whole answer.
  const pieces = streaming ? piecesOf(text) : [text];
  return (
    <Boundary fallback={<p className="plain">{text}</p>}>
      <div className="markdown" aria-busy={streaming}>
        {pieces.map((piece, at) => (
          <Blocks key={at} text={piece} />
        ))}
      </div>
    </Boundary>
  );
}
