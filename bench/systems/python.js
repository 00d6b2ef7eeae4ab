// The servers that run the Python graphs of servers/python, each from a virtual environment in bench/out.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { OUT } from "../rig.js";
import { langgraphChat } from "./http.js";
import { threadwire } from "./threadwire.js";

export const PROJECT = join(import.meta.dirname, "../servers/python");

/** `langgraph dev` and Aegra pin their own packages, so each has an environment. Threadwire uses Aegra's. */
const PACKAGES = { aegra: ["aegra-api==0.11.*", "langchain"], dev: ["langgraph-cli[inmem]", "langchain"] };
const OFFLINE = { LANGSMITH_TRACING: "false", LANGGRAPH_CLI_NO_ANALYTICS: "1", LANGGRAPH_NO_VERSION_CHECK: "1" };
const MOST_RUNS = "250";

/** A program of one of the environments, which is made if need be. */
export function programOf(environment, name) {
  const folder = join(OUT, `venv-${environment}`);
  if (!existsSync(join(folder, "bin/uvicorn"))) {
    execFileSync("uv", ["venv", "--quiet", "--clear", "--python", "3.12", folder], { stdio: "inherit" });
    execFileSync("uv", ["pip", "install", "--quiet", "--python", folder, ...PACKAGES[environment]], {
      stdio: "inherit",
    });
  }
  return join(folder, "bin", name);
}

/** A copy of the project, as both servers write into theirs. */
function projectCopy(rig) {
  const folder = rig.folder();
  cpSync(PROJECT, folder, { recursive: true });
  return folder;
}

export function pythonPod(rig, store) {
  return threadwire(rig, { store, pooled: true, project: PROJECT, args: ["--python", programOf("aegra", "python")] });
}

export async function aegra(rig, { store, modes }) {
  const [postgres, redis] = [await rig.postgres(), store === "both" ? await rig.redis() : undefined];
  const broker = redis && { REDIS_BROKER_ENABLED: "true", REDIS_URL: redis.url, N_JOBS_PER_WORKER: MOST_RUNS };
  const server = await rig.program(
    programOf("aegra", "uvicorn"),
    (port) => ["aegra_api.main:app", "--host", "127.0.0.1", "--port", port, "--no-access-log"],
    {
      cwd: projectCopy(rig),
      env: { ...OFFLINE, ...broker, DATABASE_URL: postgres.url, AEGRA_CONFIG: "langgraph.json", LOG_LEVEL: "WARNING" },
    },
  );
  return { processes: [server, postgres, redis].filter(Boolean), chat: langgraphChat(server.url, { modes }) };
}

export async function langgraphDev(rig) {
  const quiet = ["--no-browser", "--no-reload", "--allow-blocking", "--server-log-level", "ERROR"];
  const server = await rig.program(
    programOf("dev", "langgraph"),
    (port) => ["dev", "--host", "127.0.0.1", "--port", port, "--n-jobs-per-worker", MOST_RUNS, ...quiet],
    { cwd: projectCopy(rig), env: { ...OFFLINE, LOG_LEVEL: "ERROR" } },
  );
  return { processes: [server], chat: langgraphChat(server.url) };
}
