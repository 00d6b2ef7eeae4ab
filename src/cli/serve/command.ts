import { resolve } from "node:path";
import { Command } from "commander";
import { flagOptions, type Flags } from "./flags.ts";

export function serveCommand(): Command {
  return serving("serve", {})
    .description("serve the graphs of a LangGraph project")
    .option("--watch", "start again when a file that the graphs load changes");
}

export function devCommand(): Command {
  return serving("dev", { watch: true, dev: true }).description(
    "serve --watch on loopback, with every graph open and its debug log on",
  );
}

function serving(name: string, fixed: Partial<Flags>): Command {
  const command = new Command(name)
    .option("--config <path>", "the project's langgraph.json (default: the one in this folder)")
    .addHelpText("after", "\nEach flag has a variable, such as THREADWIRE_LEASE_MS. PORT and REDIS_URL count too.")
    .action(async (passed: Partial<Flags>) => {
      const { watch, ...given } = { ...passed, ...fixed };
      const flags = { ...given, config: configPath(given.config) };
      if (watch || /^(1|true)$/i.test(process.env.THREADWIRE_WATCH ?? "")) {
        await (await import("./watch.ts")).watch(flags);
      } else await (await import("./serve.ts")).serve(flags);
    });
  for (const option of flagOptions()) command.addOption(option);
  return command;
}

export function configPath(given: string | undefined): string {
  return resolve(given ?? (process.env.THREADWIRE_CONFIG || "langgraph.json"));
}
