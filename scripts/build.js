import { exec } from "node:child_process";
import { chmodSync, rmSync } from "node:fs";
import { promisify } from "node:util";

// Vite would otherwise build React's development version under a test runner's NODE_ENV.
const env = { ...process.env, NODE_ENV: "production" };

async function run(command) {
  const { stdout, stderr, code } = await promisify(exec)(command, { env }).catch((failure) => failure);
  process.stderr.write(stdout + stderr);
  return !code;
}

rmSync("dist", { recursive: true, force: true });
const built = await Promise.all([run("tsc"), run("vite build console --logLevel warn")]);
if (built.includes(false)) process.exit(1);
chmodSync("dist/cli/main.js", 0o755);
