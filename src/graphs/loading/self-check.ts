import { AIMessage } from "@langchain/core/messages";
import { MessagesAnnotation, START, StateGraph, type LangGraphRunnableConfig } from "@langchain/langgraph";
import type { EventBody } from "../../protocol/events.ts";
import { Attempt } from "../execution/attempt.ts";
import { detached, untraced } from "../internals/tracing.ts";
import type { Head, Outcome, RunPort } from "../port.ts";
import { Graph } from "./graph.ts";
import { installedVersions, testedVersions } from "./versions.ts";

/** Only bounds a graph that hangs. */
const PATIENCE_MS = 30_000;
const EXPECTED_EVENTS = "node.started custom text.start text.delta text.end node.completed";
const QUIET = { warn() {} };

let checked: Promise<void> | undefined;

/**
 * Rejects if checkpoints, callbacks or stop do not work on the installed LangGraph. A release may change what
 * `internals/` relies on, and runs would then complete and forget their thread without any error. The answer cannot
 * change while the process lives, so the check runs once.
 */
export function checkLangGraph(): Promise<void> {
  return (checked ??= detached(check));
}

async function check(): Promise<void> {
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), PATIENCE_MS);
  const fault = await findFault(stop)
    .catch((error: unknown) => `a small graph does not run (${String(error)})`)
    .finally(() => clearTimeout(timer));
  if (fault === undefined) return;
  throw new Error(
    `Threadwire cannot run on ${installedVersions()}: ${fault}. ` +
      `Upgrade Threadwire, or go back to the versions that it was tested with: npm install ${testedVersions()}`,
  );
}

/** Runs two turns of one thread. The first completes, and the second is stopped from inside its node. */
async function findFault(stop: AbortController): Promise<string | undefined> {
  let second: { remembered: boolean; stopped: boolean } | undefined;
  const reply = ({ messages }: typeof MessagesAnnotation.State, { signal, writer }: LangGraphRunnableConfig) => {
    if (messages.at(-1)?.content === "second") {
      stop.abort();
      second = { remembered: messages.length === 3, stopped: signal?.aborted === true };
    } else writer?.("working");
    return { messages: [new AIMessage("reply")] };
  };
  const source = new StateGraph(MessagesAnnotation)
    .addNode("reply", reply)
    .addEdge(START, "reply")
    .compile()
    .withConfig({ callbacks: untraced() });
  const graph = await Graph.prepare("check", source, {}, { local: true, store: undefined, log: QUIET });
  const events: EventBody[] = [];
  const port = memoryPort(events);
  const turn = (content: string, start: Head[]) => {
    const run = { threadId: "check", runId: content, input: { messages: [{ role: "user", content }] }, start };
    const job = { ...run, context: undefined, user: undefined, siblings: undefined, notes: [], messages: [] };
    return new Attempt(graph, { ...job, values: {} }, port, QUIET);
  };

  const first = turn("first", []);
  const outcome = await first.run(stop.signal);
  if (events.length > 0 && !first.head) return "checkpoints are not stored, so every turn would forget the last";
  expectStatus(outcome, "completed");
  if (events.map(({ type }) => type).join(" ") !== EXPECTED_EVENTS) {
    return "callbacks do not report what a node does, so clients would miss its output";
  }
  expectStatus(await turn("second", [{ ns: "", checkpoint: first.head! }]).run(stop.signal), "aborted");
  if (!second?.remembered) return "checkpoints are not read back, so every turn would forget the last";
  return second.stopped ? undefined : "stop does not reach a running node, so a cancelled run would go on";
}

function expectStatus(outcome: Outcome, status: Outcome["status"]): void {
  if (outcome.status === "failed") throw outcome.cause;
  if (outcome.status !== status) throw new Error(`The run was ${outcome.status}, and should have been ${status}.`);
}

function memoryPort(events: EventBody[]): RunPort {
  const documents = new Map<string, string>();
  return {
    documents: async (names) => names.map((name) => documents.get(name) ?? null),
    documentNames: async (prefix) => [...documents.keys()].filter((name) => name.startsWith(prefix)),
    put: (name, body) => void documents.set(name, body),
    emit: (event) => void events.push(event),
    debug() {},
    note() {},
    async stored() {},
    async durable() {},
  };
}
