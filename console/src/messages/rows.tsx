import { memo, useEffect, useState } from "react";
import type { Message } from "threadwire/client";
import { Boundary, NotDrawn } from "../parts/boundary.tsx";
import { Endings } from "./ending.tsx";
import { MessageRow } from "./message.tsx";

const GROUP_ROWS = 25;
const ENDINGS = "endings of ";

/** A row for each message at the top, and one for the endings after any message, also one inside a call. */
export function rowsOf(messages: Message[]): string[] {
  const seen = new Set<string | undefined>();
  const rows = [];
  for (const { id, parent_id, endings } of messages) {
    if (!seen.has(parent_id)) rows.push(id);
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
        ) : (
          <Boundary key={id} fallback={<NotDrawn what="This message" />}>
            <MessageRow thread={thread} id={id} />
          </Boundary>
        ),
      )}
    </div>
  );
}
