import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";

export const ROOT = join(import.meta.dirname, "../..");

/** The program's path, if it is on PATH. */
export function which(name) {
  return (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, name))
    .find((path) => existsSync(path));
}

/** Below the ports that systems hand out themselves, and above those that browsers refuse. */
const PORTS = { first: 11_000, end: 32_000, block: 100 };

/** The server, or nothing if the port is in use. */
async function listenOn(port) {
  const server = createServer().unref().listen(port, "127.0.0.1");
  return once(server, "listening").then(
    () => server,
    () => undefined,
  );
}

/** A process owns a block of ports by listening on the first, for as long as it lives. */
async function* ownPorts(): AsyncGenerator<number, never> {
  for (let first = PORTS.first; first < PORTS.end; first += PORTS.block) {
    if (!(await listenOn(first))) continue;
    for (let port = first + 1; port < first + PORTS.block; port++) {
      const server = await listenOn(port);
      if (!server) continue;
      await once(server.close(), "close");
      yield port;
    }
  }
  throw new Error(`No port from ${PORTS.first} to ${PORTS.end} is free.`);
}

const ports = ownPorts();

/** No other test takes this port, before its server has started or while that restarts. */
export async function freePort() {
  return (await ports.next()).value;
}

export function scratchFolder() {
  const path = mkdtempSync(join(tmpdir(), "threadwire-"));
  return { path, remove: () => rmSync(path, { recursive: true, force: true }) };
}

/** Starts a program in a process group of its own, and collects what it prints. */
export function launch(command, args, { env, cwd = ROOT, uid, gid } = {}) {
  const child = spawn(command, args, { cwd, uid, gid, env: { ...process.env, ...env }, detached: true });
  const printed = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"])
    child[name].setEncoding("utf8").on("data", (text) => (printed[name] += text));
  let running = true;
  const exited = once(child, "close").then(([code]) => {
    running = false;
    return code;
  });

  return {
    child,
    printed,
    exited,
    /** Resolves with the match once the program has printed it. */
    prints: (pattern) =>
      new Promise((resolve, reject) => {
        const look = () => {
          const match = pattern.exec(printed.stdout + printed.stderr);
          if (!match) return;
          child.stdout.off("data", look);
          child.stderr.off("data", look);
          resolve(match);
        };
        child.stdout.on("data", look);
        child.stderr.on("data", look);
        look();
        void exited.then((code) =>
          reject(new Error(`${command} exited with ${code}:\n${printed.stdout}${printed.stderr}`)),
        );
      }),
    signal(name) {
      if (!running || child.exitCode !== null || child.signalCode !== null) return;
      try {
        process.kill(-Number(child.pid), name);
      } catch (error) {
        // It has just ended, and Node has not yet said so.
        if (error.code !== "ESRCH") throw error;
      }
    },
    kill() {
      this.signal("SIGKILL");
      return exited;
    },
  };
}
