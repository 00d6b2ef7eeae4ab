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
    ...withoutSharedStores(given, flags, warn),
    host: local ? host : "127.0.0.1",
    noAuth: false,
    origins: Array.isArray(origins) ? [...origins, LOOPBACK_ORIGINS] : origins,
    graphs: Object.fromEntries(opened),
  };
}

/**
 * A project's env file or config file often names its deployment's Redis or Postgres. A pod that joined those would
 * finish real users' runs with code that is being edited, so `dev` takes a shared store only from a flag.
 */
function withoutSharedStores<Given extends Config>(given: Given, flags: Flags, warn: (message: string) => void): Given {
  const ignored = (["redis", "postgres"] as const).filter((name) => given[name] && flags[name] === undefined);
  for (const name of ignored)
    warn(`threadwire dev does not use the ${name} URL of a variable or the config file; to use it, pass --${name}`);
  const unflagged = ["redis", "postgres", "postgresListen", "role"].filter((name) => flags[name] === undefined);
  return { ...given, ...Object.fromEntries(unflagged.map((name) => [name, undefined])) };
}
