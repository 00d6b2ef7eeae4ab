import { canonicalJson, type ListScope } from "../../protocol/list.ts";
import { badField, isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { HookedThread } from "../hooks.ts";
import { directoryOf, groupDirectory, groupKey } from "../state/directories.ts";
import type { ThreadRecord } from "../state/record.ts";

/** The threads of one list: an owner's, or a group's. It says nothing of who may see them. */
export interface Scope {
  /** Where changes to its threads are announced. */
  topic: string;
  directory(archived: boolean): string;
  has(thread: Pick<HookedThread, "owner" | "metadata">): boolean;
}

export function scopeOf({ group, owner }: ListScope, caller: string, listBy: readonly string[]): Scope {
  if (!group) return ownerScope(owner ?? caller);
  if (owner !== undefined) throw badField("owner", 'A list takes "group" or "owner", but not both.');
  const [field = "", ...more] = Object.keys(group);
  if (more.length > 0 || !listBy.includes(field)) {
    const known = listBy.length > 0 ? `: ${listBy.join(", ")}` : ", which is not set";
    throw badField("group", `The field "group" must name exactly one field of the option listBy${known}.`);
  }
  const value = group[field];
  const key = groupKey(field, value);
  if (key === undefined)
    throw badField(`group.${field}`, `The field "group.${field}" must be a text, a number or a boolean.`);
  return {
    topic: groupTopic(key),
    directory: (archived) => groupDirectory(key, archived),
    has: ({ metadata }) => canonicalJson(metadata[field]) === canonicalJson(value),
  };
}

/** The group that holds every thread which passes an `Auth` handler's filter, if the filter names a field of `listBy`. */
export function groupNamedBy(filter: Fields | undefined, listBy: readonly string[]): Fields | undefined {
  for (const field of listBy) {
    const condition = filter?.[field];
    const value = isFields(condition) ? condition.$eq : condition;
    if (groupKey(field, value) !== undefined) return { [field]: value };
  }
  return undefined;
}

/** The topics of all lists that show the thread. */
export function topicsOf({ owner, groups = [], hidden }: ThreadRecord): string[] {
  return hidden ? [] : [ownerTopic(owner), ...groups.map(groupTopic)];
}

function ownerScope(owner: string): Scope {
  return {
    topic: ownerTopic(owner),
    directory: (archived) => directoryOf({ owner, archived }),
    has: (thread) => thread.owner === owner,
  };
}

const ownerTopic = (owner: string) => `list:${owner}`;
const groupTopic = (key: string) => `group:${key}`;
