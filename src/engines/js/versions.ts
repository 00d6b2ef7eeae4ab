import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { satisfies as inRange } from "semver";

const REQUIRED = ["@langchain/langgraph", "@langchain/core"];
const OPTIONAL = "langchain";
/** `langchain` is no peer dependency. The gateway does not load it, and must serve projects with an older version. */
export const LANGCHAIN_RANGE = "^1.5.10";

const require = createRequire(import.meta.url);
const { peerDependencies, devDependencies } = require("../../../package.json") as Record<
  "peerDependencies" | "devDependencies",
  Record<string, string>
>;

/**
 * Throws if LangGraph is missing, or if the gateway or the project in `folder` would load an unsupported version.
 * Returns a warning for each second copy, and for an untested `langchain`. It imports none of them, as that fails with a far worse message.
 */
export function checkVersions(folder?: string): string[] {
  const langchain = locate(OPTIONAL, folder ?? import.meta.dirname);
  // `langchain` depends on LangGraph, so it can bring a copy of its own.
  const users = folder ? [folder, langchain ?? folder] : [];
  const copies = REQUIRED.flatMap((name) => {
    const own = locate(name, import.meta.dirname);
    if (!own) throw new Error(`${name} is not installed. ${howToInstall(name)}`);
    const others = [...new Set(users.map((user) => locate(name, user) ?? own))].filter((copy) => copy !== own);
    for (const copy of [own, ...others]) checkVersion(name, copy);
    return others.map(
      (copy) =>
        `the graphs load ${name} from ${copy}, and the gateway a second copy from ${own}; install threadwire in the project and run npm dedupe`,
    );
  });
  if (!langchain || satisfies(versionOf(langchain), LANGCHAIN_RANGE)) return copies;
  const risk = "approvals and the text of its agents may be shown wrongly";
  return [
    ...copies,
    `langchain ${versionOf(langchain)} is untested, and ${risk}; run: npm install "langchain@${LANGCHAIN_RANGE}"`,
  ];
}

let loadedLangGraph: string | undefined;

export function langGraphVersion(): string {
  return (loadedLangGraph ??= versionOf(locate("@langchain/langgraph", import.meta.dirname)!));
}

/** The versions that the gateway has loaded, in words. */
export function installedVersions(): string {
  return REQUIRED.map((name) => `${name} ${versionOf(locate(name, import.meta.dirname)!)}`).join(" with ");
}

/** The versions that Threadwire is developed on, as arguments for `npm install`. */
export function testedVersions(): string {
  const names = locate(OPTIONAL, import.meta.dirname) ? [...REQUIRED, OPTIONAL] : REQUIRED;
  return names.map((name) => `${name}@${devDependencies[name]!.slice(1)}`).join(" ");
}

function checkVersion(name: string, copy: string): void {
  const version = versionOf(copy);
  if (satisfies(version, peerDependencies[name]!)) return;
  throw new Error(`${name} ${version}, in ${copy}, is not supported. ${howToInstall(name)}`);
}

function howToInstall(name: string): string {
  return `Run: npm install "${name}@${peerDependencies[name]}"`;
}

function versionOf(copy: string): string {
  return (require(join(copy, "package.json")) as { version: string }).version;
}

function locate(name: string, from: string): string | undefined {
  try {
    return dirname(require.resolve(`${name}/package.json`, { paths: [from] }));
  } catch {
    return undefined;
  }
}

function satisfies(version: string, range: string): boolean {
  return inRange(version, range, { includePrerelease: true });
}
