import { useEffect, useRef } from "react";
import { Boundary, NotDrawn } from "../parts/boundary.tsx";
import { IconButton } from "../parts/icon.tsx";
import { isPress } from "../parts/presses.ts";
import { Branches } from "./branches.tsx";
import { Events, type Recording } from "./events.tsx";
import { Graph } from "./graph.tsx";
import { Memory } from "./memory.tsx";
import { State } from "./state.tsx";
import { Timeline } from "./timeline.tsx";

const TABS = ["Branches", "Timeline", "Graph", "State", "Memory", "Events"] as const;
export type Tab = (typeof TABS)[number];

interface Props {
  id: string;
  graph: string;
  tab: Tab;
  setTab: (tab?: Tab) => void;
  recording: Recording;
}

export function Inspector({ id, graph, tab, setTab, recording }: Props) {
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
      onKeyDown={(event) => isPress(event, "Escape") && setTab()}
    >
      <header>
        <div className="tabs">
          {TABS.map((name) => (
            <button key={name} className="quiet" aria-pressed={name === tab} onClick={() => setTab(name)}>
              {name}
            </button>
          ))}
        </div>
        <IconButton icon="close" label="Close the inspector" onClick={() => setTab()} />
      </header>
      <div className="inspector-body" tabIndex={0}>
        <Boundary key={tab} fallback={<NotDrawn what="This tab" />}>
          {tab === "Branches" && <Branches id={id} />}
          {tab === "Timeline" && <Timeline id={id} />}
          {tab === "Graph" && <Graph id={id} graph={graph} />}
          {tab === "State" && <State id={id} />}
          {tab === "Memory" && <Memory id={id} />}
          {tab === "Events" && <Events id={id} recording={recording} />}
        </Boundary>
      </div>
    </aside>
  );
}
