import { Command } from "commander";
import type { ImportReport, Tally } from "../gateway/import/import.ts";
import { count, progressLine } from "./progress.ts";
import { configPath } from "./serve/command.ts";
import { flagOptions, type Flags } from "./serve/flags.ts";

interface ImportFlags {
  from: string;
  header: string[];
  ownerKey?: string;
  owner?: string;
  config?: string;
}

export function importCommand(): Command {
  const command = new Command("import")
    .description("bring the threads and long-term memory of another LangGraph server into this project's store")
    .requiredOption("--from <url>", "that server's API; it is only read")
    .option(
      "--header <name: value>",
      "sent to it; may be repeated, or set as THREADWIRE_HEADER",
      (one, all: string[]) => [...all, one],
      [],
    )
    .option("--owner-key <key>", "the field of a thread's metadata that the server's auth takes for its owner")
    .option("--owner <principal>", "the owner of threads for which the server names none")
    .option("--config <path>", "the project's langgraph.json (default: the one in this folder)")
    .addHelpText("after", "\nIt can be run again: it brings what is new, and leaves alone what has changed here.")
    .action(run);
  for (const option of flagOptions().filter((each) => /^(redis|postgres|data|allow-data|jwt|jwks)/.test(each.name())))
    command.addOption(option);
  return command;
}

async function run({ from, header, ownerKey, owner, ...rest }: ImportFlags): Promise<void> {
  const flags: Flags = { ...rest, config: configPath(rest.config) };
  const [{ openProject }, { importFrom }] = await Promise.all([
    import("./serve/open.ts"),
    import("../gateway/import/import.ts"),
  ]);
  const { options, log, pools } = await openProject(flags, { defaults: { logLevel: "warn" }, inProcess: true });
  const headers = headersOf([process.env.THREADWIRE_HEADER ?? "", ...header].filter(Boolean));
  const line = progressLine();
  const report: ImportReport = {
    progress: ({ imported, same, kept, items, knownItems }) =>
      line.show(`${count(imported + same + kept, "thread")}, ${count(items + knownItems, "item")} of memory`),
    failed(what, why) {
      line.wipe();
      process.stderr.write(`Not imported: ${what}. ${why}\n`);
    },
  };
  const tally = await importFrom({ from, headers, ownerKey, owner }, options, log, report, pools).finally(line.wipe);
  // The project's graphs may have opened connections that would keep the process alive.
  process.stdout.write(`${summaryOf(tally)}\n`, () => process.exit(tally.failures > 0 ? 1 : 0));
}

function headersOf(given: string[]): Headers {
  const headers = new Headers();
  for (const each of given) {
    const [, name, value] = /^([\w-]+):\s*([ -~]+)$/.exec(each.trim()) ?? [];
    if (!name || !value) throw new Error('A header is written as in --header "x-api-key: KEY".');
    headers.set(name, value);
  }
  return headers;
}

function summaryOf({
  imported,
  same,
  kept,
  waiting,
  unseen,
  items,
  knownItems,
  removedItems,
  failures,
}: Tally): string {
  return [
    `Imported ${count(imported, "thread")} and ${count(items, "item")} of long-term memory.`,
    same + knownItems > 0 && `Already here: ${count(same, "thread")} and ${count(knownItems, "item")}.`,
    removedItems > 0 && `Deleted, as they were there: ${count(removedItems, "item")}.`,
    kept > 0 && `Left as they are, having changed or been deleted here: ${count(kept, "thread")}.`,
    waiting > 0 && `Waiting for an answer there, and idle here: ${count(waiting, "thread")}.`,
    unseen > 0 && `Hidden until auth is set up and their owners sign in: ${count(unseen, "thread")}.`,
    failures > 0 && `${count(failures, "failure")}, listed above.`,
  ]
    .filter(Boolean)
    .join(" ");
}
