import type { Config } from "threadwire";
import research from "./research/threadwire.config.ts";
import support from "./support/threadwire.config.ts";

export default { graphs: { ...support.graphs, ...research.graphs } } satisfies Config;
