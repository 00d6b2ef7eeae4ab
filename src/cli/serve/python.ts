import type { Pool, PoolHost } from "../../engines/pool/pool.ts";

export function isPython(reference: string): boolean {
  return /\.py(:|$)/.test(reference);
}

interface Given {
  manifest: string;
  graphs: Record<string, string>;
  auth?: string | undefined;
  app?: string | undefined;
  embed?: string | undefined;
  python?: string | undefined;
}

export function startPython(
  { graphs, auth, app, embed }: Given,
  _host: PoolHost,
): Promise<{ engine: Pool; langgraphAuth?: object }> {
  const file = (Object.values(graphs)[0] ?? auth ?? app ?? embed)!.split(":")[0];
  throw new Error(`The file ${file} is Python, and Threadwire runs LangGraph.js only.`);
}
