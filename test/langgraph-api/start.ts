import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { launch, ROOT, scratchFolder } from "../support/programs.ts";

/**
 * `@langchain/langgraph-api` on a project's folder, as a process. It asks for an older TypeScript than ours, so it has
 * packages of its own, which the first call installs. `test:slow` does that beforehand, as its workers would install over
 * each other. The caller must `stop` it.
 */
export async function startLangGraphApi(project) {
  execFileSync(process.execPath, [join(ROOT, "scripts/install.js")], { cwd: import.meta.dirname });
  const data = scratchFolder();
  const args = ["--import", join(ROOT, "node_modules/tsx/dist/loader.mjs"), join(import.meta.dirname, "server.js")];
  const server = launch(process.execPath, [...args, project], { cwd: data.path, env: { LOG_LEVEL: "info" } });
  const [, url] = await server.prints(/"url":"([^"]+)"/);
  return Object.assign(server, { url, stop: () => server.kill().then(data.remove) });
}
