#!/usr/bin/env node
import { Command } from "commander";
import { flagOptions } from "./flags.ts";

const program = new Command("threadwire").description("A WebSocket gateway for LangGraph agents.");

const serve = program
  .command("serve")
  .description("serve the graphs of a LangGraph project")
  .option("--config <path>", "the project's langgraph.json (default: the one in this folder)")
  .addHelpText("after", "\nEach flag has a variable, such as THREADWIRE_LEASE_MS. PORT and REDIS_URL count too.")
  .action(async (flags: Record<string, string>) => (await import("./serve.ts")).serve(flags));
for (const option of flagOptions()) serve.addOption(option);

try {
  await program.parseAsync();
} catch (error) {
  process.stderr.write(`threadwire: ${(error as Error).message}\n`);
  process.exit(1);
}
