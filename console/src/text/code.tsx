import { useDeferredValue, useMemo } from "react";
import { CopyButton } from "../parts/copy.tsx";
import { onDemand } from "../parts/on-demand.ts";

const useHighlighter = onDemand(() => import("./highlight.ts"));

/** Longer code stays plain, as colouring it again for each token would make the page stutter. */
const COLOURED_CHARACTERS = 30_000;

export function Code({ code, language = "" }: { code: string; language?: string | undefined }) {
  const shown = useDeferredValue(code);
  const coloured = language !== "" && shown.length <= COLOURED_CHARACTERS;
  const highlighter = useHighlighter(coloured);
  const content = useMemo(
    () => (coloured && highlighter ? highlighter.highlighted(shown, language) : shown),
    [coloured, highlighter, shown, language],
  );
  return (
    <div className="code-block">
      <div className="code-head">
        <small>{language}</small>
        <CopyButton label="Copy the code" text={code} />
      </div>
      <pre tabIndex={0}>
        <code>{content}</code>
      </pre>
    </div>
  );
}
