import { Attempt } from "./execution/attempt.ts";
import { Journal } from "./execution/journal.ts";
import { stateAt } from "./execution/state.ts";
import { checkAnswer } from "./input/answers.ts";
import { forkedInput, userMessages } from "./input/input.ts";
import type { Graph } from "./loading/graph.ts";
import type { Graphs, Job, RunAttempt, RunFacts, ServedGraph } from "./port.ts";

/** The port, for graphs that run in this process. */
export function serveGraphs(loaded: Graph[]): Graphs {
  const byName = new Map(loaded.map((graph) => [graph.name, { graph, served: served(graph) }]));
  return {
    names: [...byName.keys()],
    find: (name) => byName.get(name)?.served,
    attempt(name, job, port, log) {
      const graph = byName.get(name)?.graph;
      if (!graph) return attemptWithoutGraph(job);
      const attempt = new Attempt(graph, job, port, log);
      return Object.assign(attempt, { facts: () => factsOf(attempt.journal) });
    },
    factsIn: (notes) => factsOf(new Journal(notes)),
    userMessages,
    forkedInput,
    checkAnswer,
  };
}

function served(graph: Graph): ServedGraph {
  const { rules, filter } = graph;
  return {
    hasSideEffects: graph.hasSideEffects,
    failsOnCrash: rules.recovery === "fail",
    showsValues: graph.shown.length > 0,
    checksQueuedRuns: rules.stillValid !== undefined,
    acceptInput: (command) => filter.input(command),
    acceptContext: (context) => filter.context(context),
    stillValid: async (run, start, reader) =>
      (await rules.stillValid?.(run, await stateAt(graph, run.thread_id, start, reader))) !== false,
  };
}

/** Only the graph can make a checkpoint, so the next run starts from where this one did. */
function attemptWithoutGraph({ notes, start }: Job): RunAttempt {
  const head = start[0]?.checkpoint;
  return {
    head,
    facts: () => factsOf(new Journal(notes)),
    run: async () => ({ status: "failed", code: "graph_missing", message: "This agent is no longer available." }),
    drain() {},
    settle: async () => head,
  };
}

function factsOf({ effects, effectAtRisk, messages, calls }: Journal): RunFacts {
  const origins = [...messages].map(([id, { steps }]) => [id, { steps, ranAt: calls.get(id)?.ranAt }] as const);
  return { effects, effectAtRisk, origins: Object.fromEntries(origins) };
}
