import { join } from "node:path";
import { startServer } from "@langchain/langgraph-api/server";

await startServer({
  host: "127.0.0.1",
  port: Number(process.env.PORT),
  nWorkers: Number(process.env.WORKERS),
  cwd: process.env.DATA_FOLDER,
  graphs: Object.fromEntries(
    ["chat", "loop"].map((name) => [name, `${join(import.meta.dirname, `project/${name}.js`)}:graph`]),
  ),
});
