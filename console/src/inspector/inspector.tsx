import { useEffect, useRef } from "react";
import { IconButton } from "../parts/icon.tsx";
import { Branches } from "./branches.tsx";
import { Events, type Recording } from "./events.tsx";
import { Timeline } from "./timeline.tsx";

const TABS = ["Branches", "Timeline", "Events"] as const;
export type Tab = (typeof TABS)[number];

interface Props {
  id: string;
  tab: Tab;
  setTab: (tab?: Tab) => void;
  recording: Recording;
}

export function Inspector({ id, tab, setTab, recording }: Props) {
  const panel = useRef<HTMLElement>(null);
  // Where it covers the page, the keyboard must follow it there and back.
  useEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    if (getComputedStyle(panel.current!).position !== "fixed") return undefined;
    panel.current!.querySelector("button")!.focus();
    return () => opener?.focus();
  }, []);
  return (
    <aside
      className="inspector"
      aria-label="Inspector"
      ref={panel}
      onKeyDown={(event) => event.key === "Escape" && setTab()}
    >
      <header>
        {TABS.map((name) => (
          <button key={name} className="quiet" aria-pressed={name === tab} onClick={() => setTab(name)}>
            {name}
          </button>
        ))}
        <IconButton icon="close" label="Close the inspector" onClick={() => setTab()} />
      </header>
      <div className="inspector-body">
        {tab === "Branches" && <Branches id={id} />}
        {tab === "Timeline" && <Timeline id={id} />}
        {tab === "Events" && <Events id={id} recording={recording} />}
      </div>
    </aside>
  );
}
