import { memo, useEffect, useState } from "react";
import type { Envelope, Snapshot, Thread } from "threadwire/client";
import { useDebugLog, useThreadState } from "threadwire/react";
import { brief, Data } from "../parts/data.tsx";
import { Fold } from "../parts/fold.tsx";
import { debugRefusal } from "./timeline.tsx";

type Frame = Envelope | Snapshot;
export type Recording = Frame[];

const KEPT_FRAMES = 300;

/** The thread's latest frames since it was opened. It changes in place, so recording redraws nothing. */
export function useRecording(thread: Thread): Recording {
  const [recording] = useState<Recording>([]);
  useEffect(() => {
    const frames = thread.events();
    recording.length = 0;
    const record = async () => {
      for await (const frame of frames) if (recording.push(frame) > KEPT_FRAMES) recording.shift();
    };
    // The page says why a thread has ended.
    record().catch(() => {});
    return () => void frames.return?.();
  }, [thread, recording]);
  return recording;
}

export function Events({ id, recording }: { id: string; recording: Recording }) {
  const [debug, setDebug] = useState(false);
  const [tokens, setTokens] = useState(true);
  useThreadState(id, ({ view }) => view?.seq);
  return (
    <>
      <div className="filters">
        <label>
          <input type="checkbox" checked={tokens} disabled={debug} onChange={() => setTokens(!tokens)} /> Tokens
        </label>
        <label>
          <input type="checkbox" checked={debug} onChange={() => setDebug(!debug)} /> Debug log
        </label>
        <small className="muted">Newest first</small>
      </div>
      {debug ? (
        <DebugEvents id={id} />
      ) : (
        <Frames frames={recording.filter(({ type }) => tokens || type !== "text.delta")} />
      )}
    </>
  );
}

function DebugEvents({ id }: { id: string }) {
  const { events, error } = useDebugLog(id);
  return error ? <p className="problem">{debugRefusal(error)}</p> : <Frames frames={events.slice(-KEPT_FRAMES)} />;
}

function seqOf(frame: Frame): number {
  return "view" in frame ? frame.view.seq : frame.seq;
}

function Frames({ frames }: { frames: Frame[] }) {
  return frames.toReversed().map((frame) => <FrameRow key={`${seqOf(frame)} ${frame.type}`} frame={frame} />);
}

const FrameRow = memo(function FrameRow({ frame }: { frame: Frame }) {
  const { text, label, name, status, reason } =
    "view" in frame ? ({ reason: frame.reason } as Envelope["payload"]) : frame.payload;
  const summary = (
    <>
      <span className="seq">{seqOf(frame)}</span>
      <code>{frame.type}</code>
      <span className="gist">{brief(text ?? label ?? name ?? status ?? reason)}</span>
    </>
  );
  return (
    <Fold className="event" summary={summary}>
      <Data value={frame} />
    </Fold>
  );
});
