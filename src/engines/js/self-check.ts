import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { MessagesAnnotation, START, StateGraph, type LangGraphRunnableConfig } from "@langchain/langgraph";
import * as z from "zod";
import type { WireCheckpoint } from "../checkpoints.ts";
import { requester, type Visit, type VisitHost, type VisitQuestions } from "../engine.ts";
import { loadJsEngine } from "./engine.ts";
import { detached, untraced } from "./internals/tracing.ts";
import { installedVersions, testedVersions } from "./versions.ts";

/** Only bounds a graph that hangs. */
const PATIENCE_MS = 30_000;
const EXPECTED_FACTS = "task custom task.end";

let checked: Promise<void> | undefined;

/**
 * Rejects if checkpoints, callbacks, the wrapper of tools or stop do not work on the installed LangGraph. A release may
 * change what `internals/` relies on, and runs would then complete and forget their thread without any error. The answer
 * cannot change while the process lives, so the check runs once.
 */
export function checkLangGraph(): Promise<void> {
  return (checked ??= detached(check));
}

async function check(): Promise<void> {
  const fault = await findFault().catch((error: unknown) => `a small graph does not run (${String(error)})`);
  if (fault === undefined) return;
  throw new Error(
    `Threadwire cannot run on ${installedVersions()}: ${fault}. ` +
      `Upgrade Threadwire, or go back to the versions that it was tested with: npm install ${testedVersions()}`,
  );
}

/** Runs two turns of one thread. The first completes, and the second is stopped from inside its node. */
async function findFault(): Promise<string | undefined> {
  const seen: { result?: unknown; remembered?: boolean; stopped?: boolean } = {};
  const probe = tool(() => "ran", { name: "probe", schema: z.object({}) });
  const reply = async ({ messages }: typeof MessagesAnnotation.State, config: LangGraphRunnableConfig) => {
    if (messages.at(-1)?.content === "second") {
      visit.signal("stop");
      Object.assign(seen, { remembered: messages.length === 3, stopped: config.signal?.aborted === true });
    } else {
      config.writer?.("working");
      seen.result = (await probe.invoke({ type: "tool_call", id: "1", name: "probe", args: {} }, config)).content;
    }
    return { messages: [new AIMessage("reply")] };
  };
  const builder = new StateGraph(MessagesAnnotation).addNode("reply", reply).addEdge(START, "reply");
  const graphs = { check: builder.compile().withConfig({ callbacks: untraced() }) };
  const engine = await loadJsEngine({ graphs, gateway: () => Promise.reject(new Error("The check has no gateway.")) });
  const host = memoryHost();
  const about = { graph: "check", thread: "check", numbering: "check", purpose: "threads.create_run" } as const;
  const visit: Visit = engine.visit({ ...about, config: { configurable: {} } }, host);
  const turn = (content: string) => {
    const update = { values: { messages: [{ type: "human", content }] } };
    return visit.request("run", { with: { is: "input", update }, watch: [] });
  };

  const timer = setTimeout(() => visit.signal("stop"), PATIENCE_MS);
  try {
    await turn("first");
    if (!host.head) return "checkpoints are not stored, so every turn would forget the last";
    if (host.heard.join(" ") !== EXPECTED_FACTS)
      return "callbacks do not report what a node does, so clients would miss its output";
    if (seen.result !== "refused") return "a tool cannot be kept from running, so a call could take effect twice";
    await turn("second");
    if (!seen.remembered) return "checkpoints are not read back, so every turn would forget the last";
    return seen.stopped ? undefined : "stop does not reach a running node, so a cancelled run would go on";
  } finally {
    clearTimeout(timer);
  }
}

/** A gateway that keeps only the last checkpoint, and lets no tool run. */
function memoryHost() {
  const items = new Map<number, string>();
  const host: VisitHost & { head: WireCheckpoint | null; heard: string[] } = {
    head: null,
    heard: [],
    fact(fact) {
      if (fact.t === "item") items.set(fact.number, fact.text);
      else if (fact.t !== "head" && fact.t !== "writes") host.heard.push(fact.t);
    },
    ask: requester<VisitQuestions>({
      get: () => host.head,
      list: () => [],
      deltas: () => ({}),
      texts: ({ numbers }) => numbers.map((number) => items.get(number)!),
      put({ checkpoint, metadata, values: changed }) {
        const values = {
          ...host.head?.values,
          ...Object.fromEntries(Object.entries(changed).filter(([, value]) => value)),
        };
        const kept = Object.entries(values).filter(([channel]) => channel in changed);
        host.head = { checkpoint, metadata, values: Object.fromEntries(kept) as WireCheckpoint["values"], writes: [] };
        return {};
      },
      may: ({ t }) => (t === "tool" ? { does: "tell", message: "refused", status: "error", skip: [] } : undefined),
    }),
  };
  return host;
}
