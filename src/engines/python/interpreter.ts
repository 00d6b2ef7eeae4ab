import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";

const WINDOWS = process.platform === "win32";
const IN_ENVIRONMENT = WINDOWS ? "Scripts/python.exe" : "bin/python";
/** On 3.10, `interrupt()` fails in an async node. */
const LEAST_MINOR = 11;
const WAY_OUT = "Make the project's environment, as with `uv sync`, or name an interpreter with --python.";

/**
 * The interpreter of the project in `folder`: the one that the user has chosen, that of the activated environment, that
 * of a `.venv` or `venv` in the folder or above it, or the one on the PATH. It rejects if that cannot run the engine.
 */
export async function findPython(folder: string, chosen: string | undefined): Promise<string> {
  const environments = [process.env.VIRTUAL_ENV ?? [], ...environmentsAround(folder)].flat();
  const found = environments.map((each) => join(each, IN_ENVIRONMENT)).find((each) => existsSync(each));
  const given = chosen && /[/\\]/.test(chosen) ? resolve(chosen) : chosen;
  const python = given ?? found ?? (WINDOWS ? "python" : "python3");
  const { stdout } = await promisify(execFile)(python, ["--version"], { cwd: folder }).catch((cause: unknown) => {
    throw new Error(`This project has Python code, and the interpreter ${python} cannot be run. ${WAY_OUT}`, { cause });
  });
  const [version = "Python 2", minor = 0] = /Python 3\.(\d+)\S*/.exec(stdout) ?? [];
  if (Number(minor) < LEAST_MINOR)
    throw new Error(`${python} is ${version}, and Threadwire needs 3.${LEAST_MINOR} or later. ${WAY_OUT}`);
  return python;
}

function environmentsAround(folder: string): string[] {
  const here = [join(folder, ".venv"), join(folder, "venv")];
  return dirname(folder) === folder ? here : [...here, ...environmentsAround(dirname(folder))];
}
