import type { Config } from "threadwire";
import planner from "./planner/threadwire.config.ts";
import research from "./research/threadwire.config.ts";
import support from "./support/threadwire.config.ts";

export default { graphs: { ...support.graphs, ...research.graphs, ...planner.graphs } } satisfies Config;
