#!/usr/bin/env node
import { Command } from "commander";
import { copyCommand } from "./copy.ts";
import { importCommand } from "./import.ts";
import { devCommand, serveCommand } from "./serve/command.ts";
import { chatCommand, tailCommand } from "./terminal/commands.ts";

const program = new Command("threadwire").description("A WebSocket gateway for LangGraph agents.");
program
  .addCommand(serveCommand())
  .addCommand(devCommand())
  .addCommand(chatCommand())
  .addCommand(tailCommand())
  .addCommand(copyCommand())
  .addCommand(importCommand());

try {
  await program.parseAsync();
} catch (error) {
  process.stderr.write(`threadwire: ${(error as Error).message}\n`);
  process.exit(1);
}
