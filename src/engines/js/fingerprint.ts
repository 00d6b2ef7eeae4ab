import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { Session } from "node:inspector";
import { createRequire } from "node:module";
import { extname, isAbsolute, sep } from "node:path";
import { fileURLToPath } from "node:url";

/** Threadwire's own files are not the project's, though it may be installed by a link. */
const OWN_FOLDER = fileURLToPath(new URL("../../", import.meta.url));

let ofFiles: string | undefined;
/** By a graph's name, the number of each object that this process has served under that name. */
const versions = new Map<string, { count: number; numbers: WeakMap<object, number> }>();

/**
 * What tells this deploy of a graph from another. A process that is given a new object for a graph, as by a hot
 * reload, may have changed it without loading a file.
 */
export function fingerprintOf(name: string, source: object): string {
  const known = versions.get(name) ?? { count: 0, numbers: new WeakMap<object, number>() };
  versions.set(name, known);
  if (!known.numbers.has(source)) known.numbers.set(source, known.count++);
  return `${(ofFiles ??= hashOfLoadedFiles())}.${known.numbers.get(source)}`;
}

/** Paths are left out of the hash, as they can differ between the pods of one deploy. */
function hashOfLoadedFiles(): string {
  const own = loadedFiles().filter((path) => !path.split(sep).includes("node_modules") && !path.startsWith(OWN_FOLDER));
  const hashes = [...new Set(own)].flatMap((path) => {
    try {
      return digest(readFileSync(path));
    } catch {
      // Code that was evaluated from a string can name a file that does not exist.
      return [];
    }
  });
  return digest(hashes.sort().join());
}

/** Only the inspector can list the ES modules that a process has loaded. */
function loadedFiles(): string[] {
  const urls: string[] = [];
  const session = new Session();
  session.connect();
  session.on("Debugger.scriptParsed", ({ params }) => urls.push(params.url));
  session.post("Debugger.enable");
  session.disconnect();
  const paths = urls.map((url) => (url.startsWith("file:") ? fileURLToPath(url) : url));
  return [...paths, ...Object.keys(createRequire(import.meta.url).cache)].filter(
    (path) => isAbsolute(path) && extname(path),
  );
}

function digest(content: string | Buffer): string {
  return createHash("sha256").update(content).digest("base64url").slice(0, 16);
}
