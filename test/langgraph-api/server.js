// Serves a project with LangGraph's own server, which keeps its data in the current folder.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { startServer } from "@langchain/langgraph-api/server";

const [project] = process.argv.slice(2);
const { graphs, auth, http } = JSON.parse(readFileSync(resolve(project, "langgraph.json"), "utf8"));
const inProject = (reference) => reference && resolve(project, reference);

const { host } = await startServer({
  host: "127.0.0.1",
  port: 0,
  // An idle worker sleeps for up to a second, so many make a run start soon.
  nWorkers: 40,
  cwd: process.cwd(),
  graphs: Object.fromEntries(Object.entries(graphs).map(([name, reference]) => [name, inProject(reference)])),
  auth: auth && { path: inProject(auth.path) },
  http: http && { ...http, app: inProject(http.app) },
});
console.log(JSON.stringify({ url: `http://${host}` }));
