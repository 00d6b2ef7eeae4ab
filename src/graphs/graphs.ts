import { Warm } from "../content/warm.ts";
import type { PlainMessage } from "../engines/messages.ts";
import { isFields } from "../protocol/parse.ts";
import type { Fields } from "../protocol/view.ts";
import { answerOf } from "./events/content.ts";
import type { WarmState } from "./checkpoints/checkpoints.ts";
import { Attempt } from "./execution/attempt.ts";
import { Journal } from "./journal/journal.ts";
import { checkAnswer } from "./input/answers.ts";
import { forkedInput, userMessages } from "./input/input.ts";
import { schemasOf } from "./loading/description.ts";
import type { Graph } from "./loading/graph.ts";
import { isSteerable } from "./loading/steerable.ts";
import type { Graphs, Job, Log, RunAttempt, ServedGraph } from "./port.ts";
import { setState } from "./state/set-state.ts";
import { lineageOf, statesOf, valuesAt } from "./state/snapshots.ts";

const WARM_CHARS = 16 * 1024 * 1024;

/** The port, for graphs of any engine. */
export function serveGraphs(loaded: Graph[], log: Log): Graphs {
  const byName = new Map(loaded.map((graph) => [graph.name, { graph, served: served(graph, log) }]));
  const warm = new Warm<WarmState>(WARM_CHARS);
  return {
    names: [...byName.keys()],
    find: (name) => byName.get(name)?.served,
    attempt(name, job, port, runLog, steers, meter) {
      const graph = byName.get(name)?.graph;
      return graph ? new Attempt(graph, job, { port, log: runLog, steers, meter, warm }) : attemptWithoutGraph(job);
    },
    forget(thread) {
      warm.forget(thread);
      for (const engine of new Set(loaded.map((graph) => graph.engine))) engine.forget(thread);
    },
    factsIn: (notes) => new Journal(notes).facts(),
    lineageOf,
    userMessages,
    forkedInput,
    checkAnswer: (name, approval, answer) =>
      checkAnswer(
        approval,
        answer,
        async (tool, values) =>
          (await byName.get(name)?.graph.engine.request("checkArguments", { graph: name, tool, values })) ?? [],
      ),
  };
}

function served(graph: Graph, log: Log): ServedGraph {
  const { rules, filter } = graph;
  const filterFor = (trusted = false) => (trusted ? graph.trustedFilter : filter);
  return {
    get steerable() {
      return isSteerable(graph);
    },
    schedulable: Boolean(rules.schedules ?? rules.open),
    hasSideEffects: graph.hasSideEffects,
    failsOnCrash: rules.recovery === "fail",
    get showsValues() {
      return graph.shown.length > 0;
    },
    open: Boolean(rules.open),
    takesMessages: graph.shape.state.includes("messages"),
    frontendTools: Boolean(rules.frontendTools),
    takes: (field) => filter.allows(field),
    takesContext: (field) => Boolean(rules.open) || rules.context?.includes(field) === true,
    debug: Boolean(rules.debug),
    schemas: () => schemasOf(graph),
    drawing: (xray) => graph.engine.request("drawing", { graph: graph.name, xray }),
    subgraphs: (namespace, recurse) => graph.engine.request("subgraphs", { graph: graph.name, namespace, recurse }),
    allowedLimit: (asked) => filter.allowedLimit(asked),
    permission: typeof rules.open === "string" ? rules.open : undefined,
    checksQueuedRuns: rules.stillValid !== undefined,
    acceptInput: (command, trusted) => filterFor(trusted).input(command),
    acceptContext: (context, trusted) => filterFor(trusted).context(context),
    acceptConfig: (config, trusted) => filterFor(trusted).config(config),
    acceptState: (command, operator) => filter.state(command, operator),
    setState: (change, documents) => setState(graph, change, documents, log),
    states: (point, reader, query) => statesOf(graph, point, reader, query),
    stillValid: async (run, start, reader) =>
      (await rules.stillValid?.(
        run,
        withTexts(await valuesAt(graph, { threadId: run.thread_id, start, notes: [], user: undefined }, reader)),
      )) !== false,
  };
}

/** A rule gets the state as JSON. Each message also gets the `text` that LangChain's own messages have. */
function withTexts(values: Fields): Fields {
  if (!Array.isArray(values.messages)) return values;
  const withText = (message: unknown) =>
    isFields(message) && (typeof message.content === "string" || Array.isArray(message.content))
      ? { text: answerOf(message as PlainMessage), ...message }
      : message;
  return { ...values, messages: values.messages.map(withText) };
}

/** Only the graph can make a checkpoint, so the next run starts from where this one did. */
function attemptWithoutGraph({ notes, start }: Job): RunAttempt {
  const head = start[0]?.checkpoint;
  return {
    head,
    facts: () => new Journal(notes).facts(),
    run: async () => ({ status: "failed", code: "graph_missing", message: "This agent is no longer available." }),
    drain() {},
    close() {},
    settle: async () => head,
  };
}
