import type { Store } from "../../store/store.ts";
import { groupsOf, listDirectoriesOf, principalDirectoriesOf } from "../state/directories.ts";
import type { Draft } from "../state/draft.ts";
import type { ThreadRecord } from "../state/record.ts";

/**
 * Enters the thread in its groups' directories and in those of the principals who use it. The commit itself does so for
 * the owner's. This comes before the commit, so that no pod can die in between and leave a thread that cannot be found.
 */
export async function enlist(store: Store, { thread, record, before, by, settings }: Draft): Promise<void> {
  record.groups = groupsOf(record.metadata, settings.listBy);
  if (by !== undefined && by !== record.owner && !record.writers?.includes(by))
    record.writers = [...(record.writers ?? []), by];

  const known = directoriesOf(before);
  const isNew = (directory: string) => !known.includes(directory);
  const ofGroups = listDirectoriesOf(record).slice(1);
  const entered = [
    ...(record.activeAt === before?.activeAt ? ofGroups.filter(isNew) : ofGroups),
    ...principalDirectoriesOf(record).filter(isNew),
  ];
  await Promise.all(entered.map((directory) => store.enlist(directory, thread, record.activeAt)));
}

/** Takes a committed draft's thread out of the directories that it has left, unless a later commit has put it back. */
export async function unlist(store: Store, { thread, before, live }: Draft): Promise<void> {
  if (!before) return;
  const kept = directoriesOf(live);
  const listedBefore = live ? Math.max(live.activeAt, before.activeAt + 1) : Number.MAX_SAFE_INTEGER;
  const left = directoriesOf(before).filter((directory) => !kept.includes(directory));
  await Promise.all(left.map((directory) => store.unlist(directory, thread, listedBefore)));
}

function directoriesOf(record: ThreadRecord | undefined): string[] {
  return record ? [...listDirectoriesOf(record), ...principalDirectoriesOf(record)] : [];
}
