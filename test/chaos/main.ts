import { randomInt } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { hasPostgres } from "../support/servers/postgres.ts";
import { ROOT, which } from "../support/programs.ts";
import { runChaos } from "./chaos.ts";
import { check, COUNTS, FAILOVER_COST } from "./checker.ts";
import { STORES } from "./cluster.ts";
import { FAULT_KINDS, kindsOn } from "./faults.ts";

function whole(text) {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("It must be a whole number above 0.");
  return Number(text);
}

const program = new Command("npm run chaos --")
  .description(
    "Drives three pods through nginx while they and the connections to their store fail, and checks what clients saw.",
  )
  .option("--seed <number>", "decides the faults and what each user does", whole, randomInt(1, 1e6))
  .addOption(
    new Option("--store <store>", "with both, threads leave Redis after a second").choices(STORES).default("redis"),
  )
  .option("--threads <count>", "threads in use at any time", whole, 30)
  .option("--faults <count>", "faults to inject", whole, 100)
  .addOption(new Option("--kinds <kind...>", "kinds of fault").choices(FAULT_KINDS).default(FAULT_KINDS))
  .option("--gap-ms <ms>", "mean time between faults", whole, 300)
  .option("--think-ms <ms>", "mean time between one user's moves", whole, 2500)
  .option("--lease-ms <ms>", "the pods' lease time", whole, 1500)
  .option("--pace-ms <ms>", "the pods' pace of text", whole)
  .option("--countdown <words>", "so many more words in each answer, 10 ms apart", whole)
  .option("--store-delay-ms <ms>", "added to each round trip between a pod and its stores", whole)
  .option("--engines <count>", "run the graph in so many processes of each pod, which get faults of their own", whole)
  .addOption(new Option("--python <path>", "run the graph in Python, with this interpreter").implies({ engines: 1 }))
  .option("--repeatable", "mark the counted tool as repeatable, to see the checker fail")
  .option("--break-fence", "run pods that ignore leases, to see the checker fail")
  .option("--save <file>", "write all that clients saw, and the pods' logs, as JSON")
  .parse();
const settings = program.opts();
for (const name of settings.store === "postgres" ? ["nginx"] : ["redis-server", "nginx"])
  if (!which(name)) program.error(`There is no ${name} on PATH.`);
if (["postgres", "both"].includes(settings.store) && !hasPostgres) program.error("There is no initdb on PATH.");
if (settings.store === "postgres" && settings.breakFence) program.error("--break-fence breaks the fence in Redis.");
if (settings.engines && !existsSync(join(ROOT, "dist/cli/main.js"))) program.error("Run npm run build first.");
if (settings.engines && settings.breakFence) program.error("--break-fence needs pods without engines.");
if (settings.store === "cluster" && settings.storeDelayMs)
  program.error("--store-delay-ms cannot delay a Cluster, whose nodes tell the pods their own addresses.");
if (kindsOn(settings, settings.kinds).length === 0) program.error("That set-up has none of these faults.");

const stop = new AbortController();
for (const name of ["SIGINT", "SIGTERM"]) process.on(name, () => stop.abort(new Error(`Stopped by ${name}.`)));
const limit = 660_000 + settings.faults * (10_000 + 2 * settings.gapMs + 3 * settings.leaseMs);
setTimeout(() => stop.abort(new Error(`The run was not over after ${limit / 1000} s.`)), Math.min(limit, 2 ** 31 - 1));

console.log(`Seed ${settings.seed}: ${settings.threads} threads, ${settings.faults} faults.`);
const result = await runChaos(settings, stop.signal);
if (settings.save) writeFileSync(settings.save, JSON.stringify(result));

const { faults, faultsMs, records, logs } = result;
const events = records.flatMap((record) => record.log ?? []);
const accepted = records.flatMap((record) => record.commands).filter(({ reply }) => reply.ok);
const runs = events.filter(({ type }) => /^run\.(completed|failed|cancelled|recovered)$/.test(type));
console.log(`Faults, one every ${(faultsMs / faults.length / 1000).toFixed(2)} s: ${tally(faults)}.`);
console.log(`Commands accepted: ${tally(accepted.map(({ command }) => command.type))}.`);
console.log(
  `Runs: ${tally(runs.map(({ type, payload }) => [type.slice(4), payload.reason ?? payload.code].filter(Boolean).join("/")))}.`,
);
const unknown = events.filter(
  ({ type, payload }) => type === "tool.result" && payload.interrupted && payload.status === "error",
);
console.log(
  `Tools: ${records.flatMap(({ effects }) => effects).length} effects, ${unknown.length} calls of unknown outcome.`,
);
const calls = (name) => records.reduce((sum, { ledger }) => sum + ledger[name], 0);
console.log(`Model: ${calls("finished")} calls finished, ${calls("charged")} of them charged.`);
console.log(
  `Schedules: ${events.filter(({ type, payload }) => type === "run.queued" && !payload.key).length} firings.`,
);
console.log(`${records.length} threads and ${events.length} events in ${Math.round(performance.now() / 1000)} s.\n`);

const findings = check(records);
for (const [name, found] of Object.entries(findings)) {
  console.log(`${String(found.length).padStart(6)}  ${name}`);
  const kindOf = (finding) => finding.replace(/^\S+ | after \d+,| #\d+$| [\da-f-]{36}$/g, "");
  const lines = name === FAILOVER_COST && found.length > 0 ? [tally(found.map(kindOf))] : found.slice(0, 5);
  for (const line of lines) console.log(" ".repeat(9), line);
}
const failed = COUNTS.some((name) => findings[name].length > 0);
if (failed) {
  const errors = (logs.join("\n").match(/^\{"level":[56]0,.*\}$/gm) ?? []).map((line) => JSON.parse(line));
  console.log("\nThe pods' errors:");
  for (const { thread_id, msg, code, err } of errors) console.log(`  ${thread_id}: ${msg}: ${err?.message ?? code}`);
}
process.exit(failed ? 1 : 0);

function tally(names) {
  return [...new Set(names)]
    .sort((a, b) => a.localeCompare(b))
    .map((name) => [names.filter((each) => each === name).length, name].join(" "))
    .join(", ");
}
