import type { Journal } from "../execution/journal.ts";
import type { Log, RunPort } from "../port.ts";
import type { GraphRules } from "../loading/rules.ts";
import type { Shown } from "./shown.ts";

/** What is shared by the classes that turn one attempt's callbacks into events. */
export interface Stage {
  rules: GraphRules;
  port: RunPort;
  journal: Journal;
  shown: Shown;
  log: Log;
}
