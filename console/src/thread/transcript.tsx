import { useEffect, useRef } from "react";
import { useConnection, usePending, useSubmissions, useThread, useThreadState } from "threadwire/react";
import { Outgoing } from "../messages/outgoing.tsx";
import { Rows, rowsOf } from "../messages/rows.tsx";
import { IconButton } from "../parts/icon.tsx";
import { usePrompts } from "../parts/prompts.tsx";
import { moveInTranscript } from "./keyboard.ts";
import { Progress } from "./progress.tsx";
import { KeepInViewContext, useScrolling } from "./scrolling.ts";
import { Values } from "./values.tsx";

export function Transcript({ id }: { id: string }) {
  const { thread, has_earlier, busy, error, run } = useThread(id);
  const ids = useThreadState(id, ({ view }) => rowsOf(view));
  const sent = useSubmissions(id).at(-1)?.key;
  const { report } = usePrompts();
  const { scroller, content, following, onScroll, toEnd, keepInView } = useScrolling(thread, ids);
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
        onKeyDown={moveInTranscript}
        tabIndex={0}
        role="log"
        aria-label="Messages"
        aria-description="The up and down arrows go from message to message."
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
          <Unloaded id={id} />
          <KeepInViewContext value={keepInView}>
            <Rows thread={id} ids={ids} />
          </KeepInViewContext>
          <Values id={id} running={run?.status === "running"} />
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

function Unloaded({ id }: { id: string }) {
  const unloaded = useThreadState(id, ({ view, error }) => !view && !error);
  const unmade = usePending(id).some(({ command }) => command.type === "create");
  const online = useConnection().status === "open";
  if (!unloaded || unmade) return null;
  return (
    <p className="unloaded" data-fleeting={online}>
      {online ? "Loading…" : "This thread has not been loaded in this tab. It will appear when you are back online."}
    </p>
  );
}
