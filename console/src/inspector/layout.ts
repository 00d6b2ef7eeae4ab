import { Graph, layout } from "@dagrejs/dagre";

/** A graph as LangGraph's server API describes it. */
export interface Drawing {
  nodes: { id: string }[];
  edges: { source: string; target: string; conditional?: boolean }[];
}

type Point = { x: number; y: number };

const HEIGHT = 28;

/** Where each node goes, and the path of each edge. `widthOf` measures a node's label. */
export function laidOut({ nodes, edges }: Drawing, widthOf: (id: string) => number) {
  const graph = new Graph().setGraph({ nodesep: 18, ranksep: 34, edgesep: 14, marginx: 4, marginy: 4 });
  for (const { id } of nodes) graph.setNode(id, { width: widthOf(id), height: HEIGHT });
  for (const { source, target } of edges) graph.setEdge(source, target, {});
  layout(graph);
  const { width, height } = graph.graph() as { width: number; height: number };
  return {
    width,
    height,
    nodes: nodes.map(({ id }) => ({ id, ...(graph.node(id) as Point & { width: number; height: number }) })),
    edges: edges.map((edge) => ({
      ...edge,
      path: curve((graph.edge(edge.source, edge.target) as { points: Point[] }).points),
    })),
  };
}

/** A line from the first point to the last that rounds off those between. */
function curve([first, ...rest]: Point[]): string {
  const bends = rest.slice(0, -1).map(({ x, y }, at) => {
    const next = rest[at + 1]!;
    return `Q${x} ${y} ${(x + next.x) / 2} ${(y + next.y) / 2}`;
  });
  return `M${first!.x} ${first!.y}${bends.join("")}L${rest.at(-1)!.x} ${rest.at(-1)!.y}`;
}
