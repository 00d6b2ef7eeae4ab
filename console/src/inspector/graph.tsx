import { useMemo } from "react";
import type { Envelope } from "threadwire/client";
import { useConnection, useDebugLog, useThread } from "threadwire/react";
import { onDemand } from "../parts/on-demand.ts";
import { assistantPath, useServerApi } from "../shell/server-api.ts";
import type { Drawing } from "./layout.ts";

const useLayout = onDemand(() => import("./layout.ts"));

const FONT = "12px Inter, system-ui, sans-serif";
const labelOf = (id: string) => ({ __start__: "start", __end__: "end" })[id] ?? id;

function widthOf(id: string): number {
  const canvas = Object.assign(document.createElement("canvas").getContext("2d")!, { font: FONT });
  return Math.ceil(canvas.measureText(labelOf(id)).width) + 24;
}

/**
 * How the last try of each of the root graph's tasks stands, by the debug log, which knows them by their real names.
 */
function statusesIn(events: Envelope[]): [string, string][] {
  const outermost = new Map(
    events
      .filter(({ type, payload }) => type === "node.started" && !payload.parent_span_id)
      .map(({ payload }) => [payload.span_id, payload.task_id]),
  );
  const spans = new Map(
    events.filter(({ payload }) => outermost.has(payload.span_id)).map((event) => [event.payload.span_id, event]),
  );
  const statuses: Record<string, string> = { "node.completed": "completed", "node.failed": "failed" };
  const tasks = new Map([...spans.values()].map((event) => [outermost.get(event.payload.span_id), event]));
  return [...tasks.values()].map(({ type, payload }) => [String(payload.name), statuses[type] ?? "running"]);
}

export function Graph({ id, graph }: { id: string; graph: string }) {
  const reading = useServerApi<Drawing>(assistantPath(graph, "graph"));
  const drawing = reading.status === "read" ? reading.body : undefined;
  const layout = useLayout(drawing !== undefined);
  const drawn = useMemo(() => drawing && layout?.laidOut(drawing, widthOf), [drawing, layout]);
  const open = useConnection().info?.open_graphs?.includes(graph);
  const { run } = useThread(id);
  const logged = useDebugLog(id).events.filter(({ run_id }) => run_id === run?.run_id);

  // For a graph whose nodes are private, the gateway draws one box with the graph's name, between a start and an end.
  const outline = !open && drawing?.nodes.length === 3 && drawing.nodes.some((node) => node.id === graph);
  if (reading.status === "closed" || outline) {
    return (
      <p className="muted">
        This gateway keeps the graph's nodes private. <code>threadwire dev</code> draws them.
      </p>
    );
  }
  if (reading.status === "failed" || layout === null) return <p className="problem">The graph could not be read.</p>;
  if (!drawn) return null;

  const shown =
    run?.nodes.filter(({ parent_id }) => !parent_id).map(({ node, status }): [string, string] => [node, status]) ?? [];
  const tasks = logged.length > 0 ? statusesIn(logged) : shown;
  const statusOf = (node: string) => {
    const own = tasks.filter(([name]) => name === node).map(([, status]) => status);
    if (!own.includes("running")) return own.at(-1);
    return run?.status === "running" || run?.status === "paused" ? run.status : "stopped";
  };
  return (
    <svg
      className="drawing"
      viewBox={`0 0 ${drawn.width} ${drawn.height}`}
      width={drawn.width}
      style={{ minWidth: drawn.width * 0.7 }}
      role="list"
      aria-label={`The nodes of ${graph}`}
    >
      <marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto">
        <path d="M0 0L8 4L0 8z" />
      </marker>
      {drawn.edges.map(({ path, conditional }, at) => (
        <path key={at} className="edge" d={path} data-conditional={conditional} markerEnd="url(#arrow)" />
      ))}
      {drawn.nodes.map(({ id: node, x, y, width, height }) => {
        const status = statusOf(node);
        return (
          <g
            key={node}
            className="node"
            role="listitem"
            data-status={status}
            aria-label={`${labelOf(node)}${status ? `, ${status}` : ""}`}
          >
            <rect
              x={x - width / 2}
              y={y - height / 2}
              width={width}
              height={height}
              rx={node.startsWith("__") ? 14 : 7}
            />
            <text x={x} y={y}>
              {labelOf(node)}
            </text>
          </g>
        );
      })}
    </svg>
  );
}
