import { dirname, resolve } from "node:path";
import { Command } from "commander";
import { checkVersions } from "../../graphs/loading/versions.ts";
import { flagOptions, type Flags } from "./flags.ts";

export function serveCommand(): Command {
  const command = new Command("serve")
    .description("serve the graphs of a LangGraph project")
    .option("--config <path>", "the project's langgraph.json (default: the one in this folder)")
    .option("--watch", "start again when a file that the graphs load changes")
    .addHelpText("after", "\nEach flag has a variable, such as THREADWIRE_LEASE_MS. PORT and REDIS_URL count too.")
    .action(async ({ watch, ...given }: Partial<Flags>) => {
      const flags = { ...given, config: resolve(given.config ?? (process.env.THREADWIRE_CONFIG || "langgraph.json")) };
      if (watch || /^(1|true)$/i.test(process.env.THREADWIRE_WATCH ?? "")) {
        await (await import("./watch.ts")).watch(flags);
      } else await start(flags);
    });
  for (const option of flagOptions()) command.addOption(option);
  return command;
}

/** Serves the project and returns its URL. The gateway's code imports LangGraph, so it loads only after the check. */
export async function start(flags: Flags, defaults: object = {}): Promise<string> {
  const warnings = checkVersions(dirname(flags.config));
  return (await import("./serve.ts")).serve(flags, defaults, warnings);
}
