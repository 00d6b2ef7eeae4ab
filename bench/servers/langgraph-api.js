import { join } from "node:path";
import { startServer } from "@langchain/langgraph-api/server";

await startServer({
  host: "127.0.0.1",
  port: Number(process.env.PORT),
  // Its default is ten runs at once. Idle workers poll, so more of them also start a run sooner.
  nWorkers: 250,
  cwd: process.env.DATA_FOLDER,
  graphs: { chat: `${join(import.meta.dirname, "project/chat.js")}:graph` },
});
