import { v5 } from "uuid";

const NAMESPACE = "6ba7b821-9dad-11d1-80b4-00c04fd430c8";

/** The id that LangGraph's own server gives the assistant of a graph, which it makes from the graph's name. */
export function graphUuid(name: string): string {
  return v5(Buffer.from(name), NAMESPACE);
}
