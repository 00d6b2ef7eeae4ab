import { pino } from "pino";

/** A logger that keeps the message of each warning and error in `lines`. */
export function warnings() {
  const lines = [];
  return { lines, logger: pino({ level: "warn" }, { write: (line) => lines.push(JSON.parse(line).msg) }) };
}
