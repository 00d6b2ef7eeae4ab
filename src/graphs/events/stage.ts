import type { Journal } from "../journal/journal.ts";
import type { Log, RunPort } from "../port.ts";
import type { GraphRules } from "../rules.ts";
import type { Shown } from "./shown.ts";

/** What is shared by the classes that turn one attempt's facts into events. */
export interface Stage {
  rules: GraphRules;
  port: RunPort;
  journal: Journal;
  shown: Shown;
  log: Log;
}
