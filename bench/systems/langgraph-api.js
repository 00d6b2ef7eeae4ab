import { langgraphChat } from "./http.js";

/** Its default is ten runs at once. Idle workers poll, so more of them also start a run sooner. */
export async function langgraphApi(rig, { workers = 250, modes } = {}) {
  const server = await rig.server("servers/langgraph-api.js", {
    env: { LOG_LEVEL: "error", LANGSMITH_TRACING: "false", WORKERS: String(workers), DATA_FOLDER: rig.folder() },
    node: ["--import", "tsx"],
  });
  return { processes: [server], chat: langgraphChat(server.url, { modes }) };
}
