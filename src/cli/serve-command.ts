import { Command } from "commander";
import { flagOptions } from "./flags.ts";

export function serveCommand(): Command {
  const command = new Command("serve")
    .description("serve the graphs of a LangGraph project")
    .option("--config <path>", "the project's langgraph.json (default: the one in this folder)")
    .addHelpText("after", "\nEach flag has a variable, such as THREADWIRE_LEASE_MS. PORT and REDIS_URL count too.")
    .action(async (flags: Record<string, string>) => (await import("./serve.ts")).serve(flags));
  for (const option of flagOptions()) command.addOption(option);
  return command;
}
