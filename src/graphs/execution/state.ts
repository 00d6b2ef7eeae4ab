import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Graph } from "../loading/graph.ts";
import { Journal } from "./journal.ts";
import type { DocumentReader, Head } from "../port.ts";
import { Saver } from "../checkpoints/saver.ts";
import { readState } from "../internals/config.ts";

/** A graph's whole state where a run would start. */
export async function stateAt(graph: Graph, threadId: string, heads: Head[], reader: DocumentReader): Promise<Fields> {
  const port = { ...reader, put() {}, async stored() {} };
  const saver = await new Saver(port, new Journal([])).startAt(heads);
  const compiled = await graph.compiled(
    { configurable: { thread_id: threadId, graph_id: graph.name } },
    "threads.read",
  );
  const values = await readState(compiled, threadId, saver);
  return isFields(values) ? values : {};
}
