import { format } from "node:util";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { SDK_LOGGER } from "./internals/config.ts";

type Level = "error" | "warn" | "info" | "debug";
type Line = [level: Level, fields: Fields, message: string];

/** The levels of the SDK's logger, which are Winston's, as the pod's log has them. */
const LEVELS: Record<Level, string[]> = {
  error: ["error"],
  warn: ["warn"],
  info: ["info", "help", "data"],
  debug: ["debug", "prompt", "http", "verbose", "input", "silly"],
};

let metadataOfRun = (): Fields | undefined => undefined;

/** Tells the logger how to find the run that is logging. Only LangGraph knows that, and not every process loads it. */
export function findRunsWith(find: () => Fields | undefined): void {
  metadataOfRun = find;
}

/**
 * Provides what `getLogger()` of `@langchain/langgraph-sdk/logging` returns, unless the process has one. A graph may
 * log as it is imported, before the pod has a log, so lines are held until the returned function is given one.
 */
export function provideSdkLogger(): (log: Record<Level, (fields: object, message: string) => void>) => void {
  const held: Line[] = [];
  let write = (line: Line): void => void held.push(line);
  const logger: Fields = {};
  for (const [level, methods] of Object.entries(LEVELS) as [Level, string[]][]) {
    for (const method of methods) logger[method] = (...given: unknown[]) => (write(lineOf(level, given)), logger);
  }
  (globalThis as Record<symbol, unknown>)[SDK_LOGGER] ??= logger;
  return (log) => {
    write = ([level, fields, message]) => log[level](fields, message);
    held.splice(0).forEach(write);
  };
}

/** A graph's own fields go under `data`, where they cannot replace the line's level, time or ids. */
function lineOf(level: Level, given: unknown[]): Line {
  const { thread_id, run_id, langgraph_node: node } = metadataOfRun() ?? {};
  const err = given.find((each) => each instanceof Error);
  const objects = given.filter((each) => isFields(each) && !(each instanceof Error));
  const words = given.filter((each) => !isFields(each));
  const { message = err?.message ?? "", ...data } = Object.assign({}, ...objects) as Fields;
  const fields = { thread_id, run_id, node, err, ...(Object.keys(data).length > 0 && { data }) };
  return [level, fields, format(...(words.length > 0 ? words : [message]))];
}
