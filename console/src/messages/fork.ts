import { ProtocolError } from "threadwire/client";
import { useClient } from "threadwire/react";
import { usePrompts } from "../parts/prompts.tsx";
import type { Content } from "./content.ts";

/** Starts a branch at a message, asking first if that leaves a side effect behind. Resolves with whether it did. */
export function useFork(thread: string): (message: string, content?: Content) => Promise<boolean> {
  const client = useClient();
  const { confirm } = usePrompts();
  return async (message, content) => {
    try {
      await client.thread(thread).fork(message, content);
    } catch (error) {
      if (!(error instanceof ProtocolError) || error.code !== "confirmation_required") throw error;
      const names = new Set((error.details!.calls as { name: string }[]).map(({ name }) => name));
      const detail = `This branch has called ${[...names].join(", ")}. A new branch does not undo that, and may do it again.`;
      if (!(await confirm({ title: "Leave a side effect behind?", detail, action: "Branch anyway" }))) return false;
      await client.thread(thread).fork(message, { ...content, confirm: true });
    }
    return true;
  };
}
