import { pendingApprovals, type Message, type Thread } from "../../client/index.ts";

/** Does what a line asks for, and resolves with the run that it starts or answers, if any. */
type Take = (line: string) => Promise<string | undefined>;

/** Sends piped lines one at a time. Each waits for the previous run, as it may be the answer to that run's approval. */
export async function piped(thread: Thread, lines: AsyncIterable<string>, take: Take): Promise<void> {
  const own = new Set<string>();
  /** A run can end before its command's reply arrives and leave no trace in the view, so every run seen is noted. */
  const seen = new Map<string, "failed" | "other">();
  const unsubscribe = thread.subscribe(({ view }) => {
    for (const { run_id } of view!.queue) seen.set(run_id, "other");
    if (view!.run) seen.set(view!.run.run_id, view!.run.error ? "failed" : "other");
  });
  try {
    for await (const line of lines) {
      const [asked] = pendingApprovals(await thread.until());
      const run_id = await take(line.trim());
      if (!run_id) continue;
      own.add(run_id);
      const answered = asked?.run_id === run_id ? asked.id : undefined;
      await thread.until((view) => {
        const isOwn = (message: Message) =>
          message.run_id === run_id || (message.kind === "user" && message.merged_from === run_id);
        if (!seen.has(run_id) && !view.messages.some(isOwn)) return false;
        if (view.status !== "paused") return view.status === "idle" && view.queue.length === 0;
        const pending = pendingApprovals(view);
        return pending.length > 0 && pending.every(({ id }) => id !== answered);
      });
    }
  } finally {
    unsubscribe();
    if ([...own].some((run_id) => seen.get(run_id) === "failed")) process.exitCode = 1;
  }
}
