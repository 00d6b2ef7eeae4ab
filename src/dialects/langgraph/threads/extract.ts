import * as z from "zod/mini";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields } from "../../../protocol/view.ts";

const MOST_PATHS = 10;
const PATH = /^(values|metadata|config|interrupts)(\.[^.[\]]+|\[-?\d+\])*$/;
const PATH_HELP = 'must be a path into "values", "metadata", "config" or "interrupts", such as "values.messages[-1]"';

/** A search's `extract`: paths into each thread, by the name that their values get. */
export const extractSchema = z
  .record(z.string(), z.string().check(z.maxLength(1000), z.regex(PATH, PATH_HELP)))
  .check(z.refine((paths) => Object.keys(paths).length <= MOST_PATHS, `may have at most ${MOST_PATHS} paths`));

/** A path that leads nowhere gives `null`. */
export function extracted(thread: Fields, paths: Record<string, string>): Fields {
  const follow = (path: string) => path.split(/\.|(?=\[)/).reduce<unknown>(step, thread) ?? null;
  return Object.fromEntries(Object.entries(paths).map(([name, path]) => [name, follow(path)]));
}

function step(value: unknown, part: string): unknown {
  if (part.startsWith("[")) return Array.isArray(value) ? value.at(Number(part.slice(1, -1))) : undefined;
  return isFields(value) && Object.hasOwn(value, part) ? value[part] : undefined;
}
