import { memo, useEffect, useState } from "react";
import type { Message, View } from "threadwire/client";
import { Boundary, NotDrawn } from "../parts/boundary.tsx";
import { Result } from "../thread/values.tsx";
import { Endings } from "./ending.tsx";
import { MessageRow } from "./message.tsx";

const GROUP_ROWS = 25;
const RESULT = "result of ";
const ENDINGS = "endings of ";

/**
 * A row for each message at the top, one for the endings after any message, and one for the result of each input that
 * has no messages. The latest run's result needs no row, as the thread's current values are shown at its end.
 */
export function rowsOf(view: View | null): string[] {
  const seen = new Set<string>();
  const rows = [];
  let answered: Message | undefined;
  for (const message of view?.messages ?? []) {
    const { id, run_id, parent_id, endings } = message;
    if (answered && answered.run_id !== run_id) {
      rows.push(RESULT + answered.id);
      answered = undefined;
    }
    if (message.kind === "user" && message.values) answered = message;
    // While the call that a message is inside is still being loaded, the message would look like the main agent's.
    if (parent_id === undefined || !(seen.has(parent_id) || view!.has_earlier)) rows.push(id);
    if (endings) rows.push(ENDINGS + id);
    seen.add(id);
  }
  return rows;
}

/**
 * Messages in groups, so that the browser can skip whole groups that are out of sight. A message stays in the group
 * that it was first given, whatever is added before or after it, and so is never mounted twice.
 */
export const Rows = memo(function Rows({ thread, ids }: { thread: string; ids: string[] }) {
  const [keys] = useState(() => new Map<string, string>());
  const groups = new Map<string, string[]>();
  let last: string | undefined;
  for (const id of ids) {
    const key: string = keys.get(id) ?? (last !== undefined && groups.get(last)!.length < GROUP_ROWS ? last : id);
    keys.set(id, key);
    groups.set(key, [...(groups.get(key) ?? []), id]);
    last = key;
  }
  return [...groups].map(([key, members]) => <Group key={key} thread={thread} ids={members} last={key === last} />);
});

function Group({ thread, ids, last }: { thread: string; ids: string[]; last: boolean }) {
  // It is laid out once before it may be skipped, so that the browser knows its true height.
  const [measured, setMeasured] = useState(false);
  useEffect(() => {
    let frame = requestAnimationFrame(() => (frame = requestAnimationFrame(() => setMeasured(true))));
    return () => cancelAnimationFrame(frame);
  }, []);
  return (
    <div className="rows" data-skippable={measured && !last} data-last={last}>
      {ids.map((id) =>
        id.startsWith(ENDINGS) ? (
          <Endings key={id} thread={thread} id={id.slice(ENDINGS.length)} />
        ) : id.startsWith(RESULT) ? (
          <Result key={id} thread={thread} id={id.slice(RESULT.length)} />
        ) : (
          <Boundary key={id} fallback={<NotDrawn what="This message" />}>
            <MessageRow thread={thread} id={id} />
          </Boundary>
        ),
      )}
    </div>
  );
}
