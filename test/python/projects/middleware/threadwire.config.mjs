import { readFileSync } from "node:fs";

const { graphs } = JSON.parse(readFileSync(new URL("langgraph.json", import.meta.url), "utf8"));
const result = { summary: (given) => given, dynamic: true };
const own = { held: { hold: true }, pii_subagent: { subagents: true } };

export default {
  graphs: Object.fromEntries(
    Object.keys(graphs).map((name) => [name, { tools: { find: result, task: result }, ...own[name] }]),
  ),
};
