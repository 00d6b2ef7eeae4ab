import { Command, Option } from "commander";
import type { ChatFlags } from "./chat.ts";
import type { TailFlags } from "./tail.ts";

function clientCommand(name: string): Command {
  return new Command(name)
    .addOption(new Option("--url <url>", "the gateway").env("THREADWIRE_URL").default("http://127.0.0.1:8787"))
    .addOption(new Option("--token <token>", "where auth is on").env("THREADWIRE_TOKEN"));
}

export function chatCommand(): Command {
  return clientCommand("chat")
    .description("talk to a graph: Ctrl-C stops a run, and Ctrl-D leaves it running")
    .argument("[graph]", "the graph of a new thread (default: the gateway's first)")
    .option("--thread <id>", "go on with this thread")
    .action(async (graph: string | undefined, flags: ChatFlags) => (await import("./chat.ts")).chat(graph, flags));
}

export function tailCommand(): Command {
  return clientCommand("tail")
    .description("print a thread, and follow it")
    .argument("<thread>", "its id")
    .option("--json", "print a snapshot and then each event, as lines of JSON")
    .action(async (thread: string, flags: TailFlags) => (await import("./tail.ts")).tail(thread, flags));
}
