import { withFlags } from "../../src/cli/serve/flags.ts";

/** Those of the variables that are named like the product's, but that it never reads. */
export function unreadVariables(names) {
  const read = new Set();
  withFlags({}, {}, new Proxy({}, { get: (_, name) => void read.add(name) }));
  return names.filter((name) => /^THREADWIRE|^REDIS_(?!PASSWORD$)/.test(name) && !read.has(name));
}
