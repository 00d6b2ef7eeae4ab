import type { Logger } from "pino";
import type { Sessions } from "../sessions/sessions.ts";
import type { Options } from "./options.ts";

/** What every connection and route of one gateway works with. */
export interface Services {
  options: Options;
  sessions: Sessions;
  log: Logger;
}
