import { freePort, launch, scratchFolder, which } from "../programs.ts";

export const hasRedis = which("redis-server") !== undefined;

/** A Redis of the caller's own, on loopback. It has an append-only file, as pods with auth require, but never syncs it. */
export async function startRedis({ args = [], port, program = "redis-server" } = {}) {
  port ??= await freePort();
  const folder = scratchFolder();
  const server = launch(program, [
    "--port",
    String(port),
    "--bind",
    "127.0.0.1",
    "--save",
    "",
    "--appendonly",
    "yes",
    "--appendfsync",
    "no",
    "--dir",
    folder.path,
    ...args,
  ]);
  await server.prints(/Ready to accept connections/i);
  return { port, url: `redis://127.0.0.1:${port}`, server, stop: () => server.kill().then(folder.remove) };
}
