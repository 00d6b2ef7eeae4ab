import type { Fields } from "../../protocol/view.ts";
import { ANONYMOUS } from "../auth/identity.ts";

/** Where LangGraph's server notes, with each checkpoint, the user who ran it. */
const LAST_USER = "langgraph_auth_user_id";

export interface OwnerSettings {
  /** The key of a thread's metadata that names its owner. */
  ownerKey: string | undefined;
  /** The owner of the threads for which the source names none. */
  owner: string | undefined;
}

/**
 * Whose an imported thread is. Clients can write a thread's metadata, and only the other server's own handlers know
 * which field they go by. So without `ownerKey`, a field counts only where the server's note of the last user agrees.
 */
export function ownerOf(
  { ofThread, ofCheckpoint }: { ofThread: Fields; ofCheckpoint: Fields },
  { ownerKey, owner }: OwnerSettings,
  secured: boolean,
): string {
  const lastUser = nameIn(ofCheckpoint, LAST_USER);
  const named = ownerKey === LAST_USER ? lastUser : nameIn(ofThread, ownerKey ?? "owner");
  if (ownerKey === undefined && named !== lastUser) {
    const keys = Object.keys(ofThread).join(", ").slice(0, 200);
    throw new Error(
      `It is not sure whose it is. With --owner-key, name the field that the server's auth goes by (its metadata has: ${keys}), or ${LAST_USER} for the user who last ran it.`,
    );
  }
  const found = named ?? owner ?? (secured || lastUser !== undefined ? undefined : ANONYMOUS.id);
  if (found !== undefined) return found;
  throw new Error(`It has no "${ownerKey ?? "owner"}". Name the field with --owner-key, or the owner with --owner.`);
}

function nameIn(fields: Fields, key: string): string | undefined {
  const value = fields[key];
  return (typeof value === "string" && value !== "") || typeof value === "number" ? String(value) : undefined;
}
