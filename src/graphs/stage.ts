import type { Journal } from "./journal.ts";
import type { Log, RunPort } from "./port.ts";
import type { GraphRules } from "./rules.ts";
import type { Shown } from "./shown.ts";

/** What the parts of one attempt's translation share. */
export interface Stage {
  rules: GraphRules;
  port: RunPort;
  journal: Journal;
  shown: Shown;
  log: Log;
}
