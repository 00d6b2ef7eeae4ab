import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, totalmem, type } from "node:os";
import { join } from "node:path";
import { format, resolveConfig } from "prettier";
import { ROOT } from "../../test/support/programs.ts";
import { OUT } from "../rig.js";
import { chart } from "./chart.js";
import { machineList, ROW_TABLES, sizingTable, targetTable } from "./tables.js";

const PAGE = join(ROOT, "docs/performance.md");
const SCORECARD = join(ROOT, "bench/README.md");
const PEERS = ["socket.io", "@socket.io/redis-streams-adapter", "ws", "@langchain/langgraph-api"];

const readJson = (file) => JSON.parse(readFileSync(file, "utf8"));

function machine() {
  const redis = /v=(\S+)/.exec(execFileSync("redis-server", ["--version"], { encoding: "utf8" }))[1];
  const version = (folder, name) =>
    `${name} ${readJson(join(ROOT, folder, "node_modules", name, "package.json")).version}`;
  const packages = [version(".", "@langchain/langgraph"), ...PEERS.map((name) => version("bench", name))];
  const hardware = `${availableParallelism()} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GB, ${type()}`;
  return `Threadwire ${readJson(join(ROOT, "package.json")).version} on ${hardware}. Node ${process.versions.node}, Redis ${redis}, ${packages.join(", ")}.`;
}

/** Replaces what lies between `<!-- name -->` and `<!-- end -->`, for each name that has something to show. */
function filled(page, results) {
  const sections = {
    ...Object.fromEntries(Object.entries(results).map(([row, { figures }]) => [row, ROW_TABLES[row](figures)])),
    chart: targetTable(results) && "![Threadwire and its peers](performance.svg)",
    targets: targetTable(results),
    machine: machineList(results),
    sizing: sizingTable(results),
  };
  return page.replace(/<!-- ([\w-]+) -->.*?<!-- end -->/gs, (section, name) =>
    sections[name] ? `<!-- ${name} -->\n\n${sections[name]}\n\n<!-- end -->` : section,
  );
}

/**
 * Puts one row's figures with those of the others, and writes the results, the page, its chart and the scorecard. Figures of a quick
 * or profiled run mean little, so they go to bench/out. Returns the row's tables.
 */
export async function publish(row, figures, { quick, profile }) {
  const [data, docs] = quick || profile ? [OUT, OUT] : [join(ROOT, "bench"), join(ROOT, "docs")];
  mkdirSync(data, { recursive: true });
  const file = join(data, "results.json");
  const results = { ...(existsSync(file) && readJson(file)), [row]: { machine: machine(), figures } };
  const rounded = (_, value) => (typeof value === "number" ? Number(value.toPrecision(5)) : value);
  writeFileSync(
    file,
    await format(JSON.stringify(results, rounded), { ...(await resolveConfig(file)), parser: "json" }),
  );
  writeFileSync(join(docs, "performance.md"), filled(readFileSync(PAGE, "utf8"), results));
  writeFileSync(join(data, "README.md"), filled(readFileSync(SCORECARD, "utf8"), results));
  writeFileSync(join(docs, "performance.svg"), chart(results));
  const tables = [ROW_TABLES[row](figures), targetTable({ [row]: results[row] })];
  return format(tables.filter(Boolean).join("\n\n"), { parser: "markdown" });
}
