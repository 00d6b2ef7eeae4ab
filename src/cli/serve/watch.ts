import { fork } from "node:child_process";
import { once } from "node:events";
import { readFileSync, watchFile } from "node:fs";
import { dirname, relative, resolve, sep } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { fileURLToPath } from "node:url";
import { CONFIG_FILES } from "../../project/config.ts";
import type { Flags } from "./flags.ts";

const POLL_MS = 150;
/** A pod whose graph blocks the event loop cannot stop by itself. */
const KILL_MS = 10_000;
const OWN_FILES = resolve(import.meta.dirname, "../..") + sep;
const SETTINGS = ["tsconfig.json", ...CONFIG_FILES];

/** Serves the project in a process of its own, and replaces that whenever a file that it loaded changes. */
export async function watch(given: Flags): Promise<never> {
  const flags = { ...given };
  const watched = new Set<string>();
  let changed: (path: string) => void;
  let failed = false;

  // Polling sees what events miss: a file that an editor replaces, one yet to be made, a folder mounted in a container.
  function follow(path: string, counts = () => true): void {
    if (watched.has(path)) return;
    watched.add(path);
    watchFile(
      path,
      { interval: POLL_MS },
      (now, before) => now.ctimeMs !== before.ctimeMs && counts() && changed(path),
    );
  }

  function loaded(file: string): void {
    if (file.startsWith(OWN_FILES)) return;
    follow(file);
    // A change in this folder may add the file that an import did not find.
    follow(dirname(file), () => failed);
  }

  const stopped = new Promise<undefined>((settle) => {
    for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => settle(undefined));
  });
  for (;;) {
    const change = new Promise<string>((settle) => (changed = settle));
    for (const file of settingsOf(flags.config)) loaded(file);
    const pod = fork(new URL("watched-pod.js", import.meta.url), [JSON.stringify(flags)], {
      stdio: ["inherit", "inherit", "inherit", "pipe", "ipc"],
    });
    createInterface(pod.stdio[3] as Readable).on("line", (url) => loaded(fileURLToPath(url)));
    // Pages reconnect to the port that they know, also where the system chose it.
    pod.on("message", (url: string) => Object.assign(flags, flags.port === "0" && { port: new URL(url).port }));
    const exited = once(pod, "exit");
    failed = false;
    const wait = (code: number | null) => {
      failed = true;
      if (code !== 0) process.stderr.write("Waiting for a change.\n");
    };
    pod.on("exit", wait);

    const path = await Promise.race([change, stopped]);
    if (path) process.stderr.write(`${relative(".", path) || "The folder"} changed. Starting again.\n`);
    if (pod.off("exit", wait).connected) pod.disconnect();
    const timer = setTimeout(() => pod.kill("SIGKILL"), KILL_MS);
    await exited;
    clearTimeout(timer);
    if (!path) process.exit(0);
  }
}

/** The files that a pod reads without importing them. */
function settingsOf(manifest: string): string[] {
  const beside = (name: string) => resolve(dirname(manifest), name);
  const files = [manifest, ...SETTINGS.map(beside)];
  try {
    const { env } = JSON.parse(new TextDecoder().decode(readFileSync(manifest))) as { env?: unknown };
    return typeof env === "string" ? [...files, beside(env)] : files;
  } catch {
    // The pod says what is wrong with it.
    return files;
  }
}
