import { memo, useMemo, type ReactElement, type ReactNode } from "react";
import ReactMarkdown, { type Components, type Options } from "react-markdown";
import remarkBreaks from "remark-breaks";
import remarkCjkFriendly from "remark-cjk-friendly";
import remarkGfm from "remark-gfm";
import type { Citation } from "threadwire/client";
import { Boundary } from "../parts/boundary.tsx";
import { remarkAsWritten } from "./as-written.ts";
import { remarkLinkEnds, withLinkEnds } from "./bare-links.ts";
import { numbered, rehypeCitations, type Source, type Span } from "./citations.ts";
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
const plugins: Options["remarkPlugins"] = [
  [remarkGfm, { singleTilde: false }],
  remarkCjkFriendly,
  remarkLinkEnds,
  remarkAsWritten,
  remarkBreaks,
];
const components: Components = {
  a: Link,
  // Loading an image would tell its host whatever a model put in the address.
  img: ({ src, alt }) => <Link href={src}>[image{alt && `: ${alt}`}]</Link>,
  pre: ({ children }) => {
    const code = (children as ReactElement<{ className?: string; children?: string }>).props;
    return <Code code={code.children?.replace(/\n$/, "") ?? ""} language={code.className?.replace("language-", "")} />;
  },
  table: ({ children }) => (
    <div className="table" dir="auto" tabIndex={0}>
      <table>{children}</table>
    </div>
  ),
  input: ({ checked }) => <input type="checkbox" checked={checked} disabled aria-label="Done" />,
};

const Blocks = memo(function Blocks({ text, spans }: { text: string; spans: Span[] | undefined }) {
  const { text: parsed, placeOf } = withLinkEnds(text);
  const cited = spans?.map((span) => ({ ...span, start: placeOf(span.start), end: placeOf(span.end) }));
  return (
    <ReactMarkdown remarkPlugins={plugins} rehypePlugins={cited && [[rehypeCitations, cited]]} components={components}>
      {parsed}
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

interface Props {
  text: string;
  streaming: boolean;
  citations?: Citation[] | undefined;
}

/** Text that is nested too deeply for the parser is shown as it is. */
export function Markdown({ text, streaming, citations }: Props) {
  const cited = useMemo(() => (citations?.length ? numbered(citations) : undefined), [citations]);
  // While it streams, a token costs the parsing of one block, not of the whole answer.
  const pieces = streaming && !cited ? piecesOf(text) : [text];
  return (
    <>
      <Boundary fallback={<p className="plain">{text}</p>}>
        <div className="markdown" aria-busy={streaming}>
          {pieces.map((piece, at) => (
            <Blocks key={at} text={piece} spans={cited?.spans} />
          ))}
        </div>
      </Boundary>
      {cited && <Sources sources={cited.sources} />}
    </>
  );
}

function Sources({ sources }: { sources: Source[] }) {
  return (
    <ol className="sources cited-sources" aria-label="Sources">
      {sources.map(({ url, title, quotes }, at) => (
        <li key={at}>
          <Link href={url}>{title}</Link>
          {quotes.map((quote) => (
            <p key={quote} dir="auto" title={quote}>
              “{quote}”
            </p>
          ))}
        </li>
      ))}
    </ol>
  );
}
