import { Client } from "@langchain/langgraph-sdk";
import { gate } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { supportAgent } from "./agent.ts";

export function clientOf(url, options) {
  return new Client({ apiUrl: `${url}/langgraph`, apiKey: null, callerOptions: { maxRetries: 0 }, ...options });
}

/** A gateway whose graph `agent` holds its slow answers until `release`. */
export async function agentGateway(options, rules) {
  const { open: release, opened } = gate();
  const { graph, prompts } = supportAgent(() => opened);
  const { url } = await startGateway({ agent: { graph, show: "all", input: ["topic"], ...rules } }, options);
  return { url, client: clientOf(url), prompts, release };
}

export function saying(content, id) {
  return { messages: [{ type: "human", content, id }] };
}
