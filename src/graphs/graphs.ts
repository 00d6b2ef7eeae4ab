import { Attempt } from "./execution/attempt.ts";
import { Journal } from "./execution/journal.ts";
import { stateAt } from "./execution/state.ts";
import { checkAnswer } from "./input/answers.ts";
import { forkedInput, userMessages } from "./input/input.ts";
import type { Graph } from "./loading/graph.ts";
import type { Graphs, Job, RunAttempt, ServedGraph } from "./port.ts";

/** The port, for graphs that run in this process. */
export function serveGraphs(loaded: Graph[]): Graphs {
  const byName = new Map(loaded.map((graph) => [graph.name, { graph, served: served(graph) }]));
  return {
    names: [...byName.keys()],
    find: (name) => byName.get(name)?.served,
    attempt(name, job, port, log, steers) {
      const graph = byName.get(name)?.graph;
      return graph ? new Attempt(graph, job, port, log, steers) : attemptWithoutGraph(job);
    },
    factsIn: (notes) => new Journal(notes).facts(),
    userMessages,
    forkedInput,
    checkAnswer: (name, approval, answer) =>
      checkAnswer(approval, answer, byName.get(name)?.graph.shape.toolSchemas ?? []),
  };
}

function served(graph: Graph): ServedGraph {
  const { rules, filter } = graph;
  return {
    hasSideEffects: graph.hasSideEffects,
    failsOnCrash: rules.recovery === "fail",
    get showsValues() {
      return graph.shown.length > 0;
    },
    open: Boolean(rules.open),
    frontendTools: Boolean(rules.frontendTools),
    takes: (field) => filter.allows(field),
    permission: typeof rules.open === "string" ? rules.open : undefined,
    checksQueuedRuns: rules.stillValid !== undefined,
    acceptInput: (command) => filter.input(command),
    acceptContext: (context) => filter.context(context),
    acceptConfig: (config) => filter.config(config),
    stillValid: async (run, start, reader) =>
      (await rules.stillValid?.(run, await stateAt(graph, run.thread_id, start, reader))) !== false,
  };
}

/** Only the graph can make a checkpoint, so the next run starts from where this one did. */
function attemptWithoutGraph({ notes, start }: Job): RunAttempt {
  const head = start[0]?.checkpoint;
  return {
    head,
    facts: () => new Journal(notes).facts(),
    run: async () => ({ status: "failed", code: "graph_missing", message: "This agent is no longer available." }),
    drain() {},
    settle: async () => head,
  };
}
