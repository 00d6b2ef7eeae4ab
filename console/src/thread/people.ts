import { createContext, use } from "react";
import type { View } from "threadwire/client";
import { useConnection, useThreadState } from "threadwire/react";

/** Gives the name to show for a principal, or undefined where the thread has nobody but the reader in it. */
type Naming = (principal: string | undefined) => string | undefined;

/** The reader's principal, in a thread in which somebody else has done something. */
export const ReaderContext = createContext<string | undefined>(undefined);

function hasOthers({ messages, queue, schedules = [] }: View, reader: string): boolean {
  const isOther = (deed: object) => "by" in deed && deed.by !== undefined && deed.by !== reader;
  return (
    messages.some((message) => isOther(message) || message.endings?.some(isOther)) ||
    queue.some(isOther) ||
    schedules.some(isOther)
  );
}

/** The value for `ReaderContext`. */
export function useReaderAmongOthers(thread: string): string | undefined {
  const reader = useConnection().info!.principal;
  return useThreadState(thread, ({ view }) => (view && hasOthers(view, reader) ? reader : undefined));
}

export function useNaming(): Naming {
  const reader = use(ReaderContext);
  return (principal) => (reader === undefined ? undefined : principal === reader ? "you" : principal);
}

const ORIGINS = { schedule: "Scheduled", run: "Sent by an agent" };

/** Says where a message came from, unless the reader typed it in a thread of their own. */
export function useSender({ by, origin }: Pick<View["queue"][number], "by" | "origin">): string | undefined {
  const name = useNaming()(by);
  if (!origin) return name && `From ${name}`;
  return name ? `${ORIGINS[origin]} ${origin === "run" ? "for" : "by"} ${name}` : ORIGINS[origin];
}
