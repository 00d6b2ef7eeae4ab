import { isLoopback, LOOPBACK_ORIGINS } from "../../gateway/auth/origin-guard.ts";
import type { Config } from "../../gateway/options.ts";
import type { Flags } from "./flags.ts";

/** The options of `threadwire dev`, which shows everything, and so is for this machine alone. */
export function forDevelopment<Given extends Config>(
  given: Given,
  flags: Flags,
  warn: (message: string) => void,
): Given {
  const { host = "127.0.0.1", origins = [], graphs = {} } = given;
  const local = isLoopback(host);
  const instead = `listens on loopback only. To serve ${host}, use threadwire serve`;
  if (!local && flags.host !== undefined) throw new Error(`threadwire dev ${instead}.`);
  if (!local) warn(`the option host is ignored, as threadwire dev ${instead}`);
  const opened = Object.entries(graphs).map(([name, rules]) => [name, { ...rules, open: true, debug: true }] as const);
  return {
    ...given,
    host: local ? host : "127.0.0.1",
    noAuth: false,
    origins: Array.isArray(origins) ? [...origins, LOOPBACK_ORIGINS] : origins,
    graphs: Object.fromEntries(opened),
  };
}
