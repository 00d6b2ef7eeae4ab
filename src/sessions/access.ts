import { ProtocolError } from "../protocol/errors.ts";
import type { Fields } from "../protocol/view.ts";
import { noSuchThread, type Draft } from "./draft.ts";

export interface Principal {
  id: string;
  /** What graphs read as `langgraph_auth_user`. It is stored with each run. Undefined without auth. */
  user?: Fields | undefined;
}

export type Action = "read" | "write" | "debug";

/** The one place that decides who may do what with a thread. */
export async function permit(principal: Principal, { record, thread }: Draft, action: Action): Promise<void> {
  if (record.owner !== principal.id) throw noSuchThread(thread);
  if (action === "debug" && principal.user)
    throw new ProtocolError("forbidden", "The debug view has not been granted.");
}
