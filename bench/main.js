import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { register } from "tsx/esm/api";

const ROWS = [
  "relay",
  "capacity",
  "fan-out",
  "replay",
  "idle",
  "runs",
  "loop",
  "turn",
  "latency",
  "interfaces",
  "engines",
  "python",
  "python-interfaces",
  "growth",
  "neighbours",
  "heavy",
  "leaks",
  "schedules",
  "stores",
  "stored",
  "offload",
  "distant",
];

function refuse(problem) {
  console.error(`${problem}\nUsage: npm run bench -- [--quick] [--profile] [${ROWS.join(" ")}]`);
  process.exit(2);
}

function readArguments() {
  try {
    const options = { quick: { type: "boolean" }, profile: { type: "boolean" } };
    return parseArgs({ options, allowPositionals: true });
  } catch (error) {
    return refuse(error.message);
  }
}

const { values: flags, positionals } = readArguments();
for (const name of positionals) if (!ROWS.includes(name)) refuse(`There is no row "${name}".`);

// The tests' helpers for starting programs are TypeScript.
register();
const { hasRedis } = await import("../test/support/servers/redis.ts");
if (!hasRedis) refuse("The benchmark needs redis-server on PATH.");
execFileSync(process.execPath, [join(import.meta.dirname, "../scripts/install.js")], {
  cwd: import.meta.dirname,
  stdio: "inherit",
});
const { Rig } = await import("./rig.js");
const { publish } = await import("./report/publish.js");

for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
for (const name of positionals.length > 0 ? positionals : ROWS) {
  const began = performance.now();
  const rig = new Rig(name, flags);
  console.log(`\n${name}`);
  try {
    const { measure } = await import(`./rows/${name}.js`);
    console.log(await publish(name, await measure(rig), flags));
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
  }
  await rig.clear();
  console.log(`${name} took ${Math.round((performance.now() - began) / 1000)} s`);
}
process.exit();
