import { createContext, use, useEffect, useState } from "react";
import { useConnection } from "threadwire/react";

export const TokenContext = createContext("");

export type Reading<Body> =
  | { status: "loading" }
  | { status: "read"; body: Body }
  /** The gateway's rules keep it from this caller. */
  | { status: "closed" }
  | { status: "failed" };

/**
 * Reads from LangGraph's server API, which is where a gateway serves schemas, drawings and long-term memory. It reads
 * again after a reconnect and when `version` changes, and meanwhile keeps what it had for the same request.
 */
export function useServerApi<Body>(path: string | undefined, post?: object, version?: unknown): Reading<Body> {
  const token = use(TokenContext);
  const online = useConnection().status === "open";
  const body = JSON.stringify(post);
  const request = `${path} ${body}`;
  const [last, setLast] = useState<{ request: string; reading: Reading<Body> }>();
  useEffect(() => {
    if (path === undefined || !online) return undefined;
    const leaving = new AbortController();
    const read = async (): Promise<Reading<Body>> => {
      const response = await fetch(`langgraph/${path}`, {
        ...(post && { method: "POST", body }),
        headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
        signal: leaving.signal,
      });
      if (response.ok) return { status: "read", body: (await response.json()) as Body };
      return { status: [403, 404, 501].includes(response.status) ? "closed" : "failed" };
    };
    void read()
      .catch(() => ({ status: "failed" }) as const)
      .then((reading) => leaving.signal.aborted || setLast({ request, reading }));
    return () => leaving.abort();
  }, [request, token, online, version]);
  return last?.request === request ? last.reading : { status: online ? "loading" : "failed" };
}

export function assistantPath(graph: string, part: "schemas" | "graph"): string | undefined {
  return graph ? `assistants/${encodeURIComponent(graph)}/${part}` : undefined;
}
