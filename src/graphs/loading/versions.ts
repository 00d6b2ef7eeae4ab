import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const PEERS = ["@langchain/langgraph", "@langchain/core"];

const require = createRequire(import.meta.url);
const { peerDependencies } = require("../../../package.json") as { peerDependencies: Record<string, string> };

/**
 * Throws if LangGraph is missing, or if the gateway or the project in `folder` would load an unsupported version.
 * Returns a warning for each second copy. It imports none of them, as that fails with a far worse message.
 */
export function checkVersions(folder?: string): string[] {
  // `langchain` depends on LangGraph, so it can bring a copy of its own.
  const users = folder ? [folder, locate("langchain", folder) ?? folder] : [];
  return PEERS.flatMap((name) => {
    const range = peerDependencies[name]!;
    const install = `Run: npm install "${name}@${range}"`;
    const own = locate(name, import.meta.dirname);
    if (!own) throw new Error(`${name} is not installed. ${install}`);
    const others = [...new Set(users.map((user) => locate(name, user) ?? own))].filter((copy) => copy !== own);
    for (const copy of [own, ...others]) {
      const { version } = require(join(copy, "package.json")) as { version: string };
      if (!satisfies(version, range)) throw new Error(`${name} ${version}, in ${copy}, is not supported. ${install}`);
    }
    return others.map(
      (copy) =>
        `the graphs load ${name} from ${copy}, and the gateway a second copy from ${own}; install threadwire in the project and run npm dedupe`,
    );
  });
}

function locate(name: string, from: string): string | undefined {
  try {
    return dirname(require.resolve(`${name}/package.json`, { paths: [from] }));
  } catch {
    return undefined;
  }
}

/** For a range such as ^1.2.3. */
function satisfies(version: string, range: string): boolean {
  const least = range.slice(1);
  return parseInt(version) === parseInt(least) && version.localeCompare(least, "en", { numeric: true }) >= 0;
}
