import { useEffect, useRef } from "react";
import { useMessageIds, useSubmissions, useThread } from "threadwire/react";
import { IconButton } from "../parts/icon.tsx";
import { usePrompts } from "../parts/prompts.tsx";
import { Outgoing } from "./outgoing.tsx";
import { Progress } from "./progress.tsx";
import { Rows } from "./rows.tsx";
import { useScrolling } from "./scrolling.ts";
import { Values } from "./values.tsx";

export function Transcript({ id }: { id: string }) {
  const { thread, has_earlier, busy, error } = useThread(id);
  const ids = useMessageIds(id);
  const sent = useSubmissions(id).at(-1)?.key;
  const { report } = usePrompts();
  const { scroller, content, following, onScroll, toEnd } = useScrolling(ids[0]);
  const top = useRef<HTMLDivElement>(null);

  useEffect(() => {
    if (sent) toEnd();
  }, [sent]);

  // Observed anew after each page, in case that one did not fill the screen.
  useEffect(() => {
    if (!has_earlier || error) return undefined;
    const observer = new IntersectionObserver(
      (entries) => entries.at(-1)?.isIntersecting && report(thread.loadEarlier()),
      {
        root: scroller.current,
        rootMargin: "800px 0px 0px",
      },
    );
    observer.observe(top.current!);
    return () => observer.disconnect();
  }, [thread, has_earlier, error, ids[0]]);

  return (
    <div className="transcript" data-locked={busy || error !== undefined}>
      <div
        className="scroller"
        ref={scroller}
        onScroll={onScroll}
        tabIndex={0}
        role="log"
        aria-label="Messages"
        aria-live="off"
      >
        <div className="column" ref={content}>
          <div className="earlier" ref={top}>
            {has_earlier && !error && (
              <button className="quiet" onClick={() => report(thread.loadEarlier())}>
                Earlier messages
              </button>
            )}
          </div>
          <Rows thread={id} ids={ids} />
          <Values id={id} />
          <Progress id={id} />
          <Outgoing id={id} />
        </div>
      </div>
      {!following && (
        <IconButton className="round to-end" icon="down" label="Go to the latest message" onClick={toEnd} />
      )}
    </div>
  );
}
