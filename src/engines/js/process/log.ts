import { inspect } from "node:util";
import type { Fields } from "../../../protocol/view.ts";
import { plainError } from "../../errors.ts";
import type { FromEngine, LogLine, ToEngine } from "../../pipe.ts";
import type { Line } from "../../pool/line.ts";

const LEVELS = ["debug", "info", "warn", "error", "fatal"] as const;

export type PipedLog = Record<LogLine["log"], (fields: object, message: string) => void>;

/** A log whose lines the gateway writes, so that they reach the option `logger` and have their secrets masked. */
export function pipedLog(line: Line<ToEngine, FromEngine>, bound: Fields = {}, lowest = "debug"): PipedLog {
  const writer = (log: LogLine["log"]) => (given: object, message: string) => {
    if (LEVELS.indexOf(log) < LEVELS.indexOf(lowest as never)) return;
    const { err, ...fields } = { ...bound, ...given } as Fields;
    const frame = { log, message, fields, error: err === undefined ? undefined : plainError(err) };
    try {
      line.send(frame);
    } catch {
      // The author's own fields may hold a cycle or a BigInt, which must not make logging throw.
      line.send({ ...frame, fields: { ...fields, data: inspect(fields.data) } });
    }
    // The next thing that the graph does may be to end the process.
    line.flush();
  };
  return {
    debug: writer("debug"),
    info: writer("info"),
    warn: writer("warn"),
    error: writer("error"),
    fatal: writer("fatal"),
  };
}
