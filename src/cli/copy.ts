import { Command } from "commander";
import type { Progress } from "../gateway/stores.ts";
import { count, progressLine } from "./progress.ts";

type Flags = Record<"from" | "to", string> &
  Partial<Record<`${"from" | "to"}${"Prefix" | "Schema"}`, string>> & { allowDataLoss?: boolean };

export function copyCommand(): Command {
  return new Command("copy")
    .description("copy every thread, and long-term memory, from one store to another")
    .requiredOption("--from <store>", "a SQLite file, a Redis URL or a Postgres URL; it is only read")
    .requiredOption("--to <store>", "the same")
    .option("--from-prefix <text>", "the source's --redis-prefix (default: threadwire:)")
    .option("--to-prefix <text>", "the target's")
    .option("--from-schema <name>", "the source's --postgres-schema (default: threadwire)")
    .option("--to-schema <name>", "the target's")
    .option("--allow-data-loss", "copy to a Redis that keeps nothing on disk, or that may evict")
    .addHelpText("after", "\nIt can be run again: what the target already has is passed over.")
    .action(copy);
}

async function copy(flags: Flags): Promise<void> {
  const { copyBetween } = await import("../gateway/stores.ts");
  const line = progressLine();
  const show = ({ threads, copied, same, later, items }: Progress) =>
    line.show(`${copied + same + later} of ${count(threads, "thread")}, ${count(items, "item")} of memory`);
  const { copied, same, later, items, removed } = await copyBetween(
    { place: flags.from, prefix: flags.fromPrefix, schema: flags.fromSchema },
    { place: flags.to, prefix: flags.toPrefix, schema: flags.toSchema },
    show,
    flags,
  ).finally(line.wipe);
  const sentences = [
    `Copied ${count(copied, "thread")} and ${count(items, "item")} of long-term memory.`,
    same > 0 && `The target already had ${count(same, "thread")}.`,
    later > 0 && `It keeps its own, later version of ${count(later, "thread")}.`,
    removed > 0 && `Removed ${count(removed, "item")} that the source has deleted since an earlier copy.`,
    copied + same + later + items === 0 && "The source is empty: is its prefix or schema the default one?",
  ];
  process.stdout.write(`${sentences.filter(Boolean).join(" ")}\n`);
}
