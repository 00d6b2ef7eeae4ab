import * as z from "zod/mini";
import type { Fields } from "../protocol/view.ts";
import type { QueuedRun } from "./port.ts";

/** How clients see one node. It applies to every node of that name, in subgraphs too. */
export interface NodeRule {
  /** What events call the node. The default is its name. */
  key?: string;
  /** A caption for people, such as "Finding sources". The default is the key. */
  label?: string;
  /**
   * How the node's text is shown. "answer", the default, streams it. "thinking" streams it on the thinking channel, cut at
   * `maxChars`. "whole" sends it when the model has finished. "hidden" does not send it.
   */
  text?: "answer" | "thinking" | "whole" | "hidden";
  /** Where the text of each model call of a "thinking" node is cut. The default is 200. */
  maxChars?: number;
  /** The node is in a graph that a function invokes, so its name cannot be checked at start. */
  dynamic?: boolean;
}

/** What clients see of one tool's calls, and whether a call may be repeated. With no rule they see its name and status. */
export interface ToolRule {
  /** The names of the arguments that clients see. "all" shows every argument, and streams them as the model writes them. */
  args?: string[] | "all";
  /** Makes what clients see of a result. A result that is JSON arrives parsed. The function must not be async. */
  // oxlint-disable-next-line no-explicit-any -- each tool has its own types of result and artifact
  summary?: (result: any, extras: { artifact: any }) => unknown;
  /** Clients see the artifact that the tool returns beside its content. The default is `false`, except on an open graph. */
  artifact?: boolean;
  /**
   * The tool's effect cannot be undone. A call that is cut short fails its run, no retry repeats a call that threw, and
   * a fork that leaves a call behind needs confirming.
   */
  sideEffect?: boolean;
  /**
   * The tool is safe to run twice, so a call that a crash or a drain cut short runs again. Otherwise the model is told
   * that the call's outcome is unknown. The default is the graph's `repeatable`, or else what an MCP tool says of itself.
   */
  repeatable?: boolean;
  /** A function invokes the tool, so its name cannot be checked at start. */
  dynamic?: boolean;
}

/** What clients of one graph may see and send. */
export interface GraphRules {
  /** A rule for each node, by its name. For example: `{ route: { text: "hidden" } }`. */
  nodes?: Record<string, NodeRule>;
  /** A rule for each tool, by its name. For example: `{ find_order: { args: ["order_id"] } }`. */
  tools?: Record<string, ToolRule>;
  /** The tools whose agents' text and nodes clients see, nested in the call. `true` means every tool. The default is none. */
  subagents?: boolean | string[];
  /** The state fields that clients see. By default they see none. */
  values?: string[];
  /** The state fields that clients may set. By default they may send only user messages. */
  input?: string[];
  /** The fields of the runtime context that clients may set. By default they may set none. */
  context?: string[];
  /**
   * Whether a run takes steers, which are messages that reach the model between two rounds of tools. By default it does,
   * unless it has hooks or nodes before its loop, which a steer would not pass. `false` makes each steer wait for its own
   * turn. `note` is an assistant's message to put between the tools' results and the steer.
   */
  steering?: boolean | { note: string };
  /** Clients may offer tools that they run themselves: any, or those with these names. */
  frontendTools?: boolean | string[];
  /**
   * `true` holds each answer and each shown result back until the graph's hooks, or the nodes that follow, have run.
   * `false` always streams. By default text is held only for LangChain's middleware that redacts or moderates it.
   */
  hold?: boolean;
  /**
   * Clients see every citation of an answer, which can quote a private document. By default they see only those of a
   * provider's web search, except on an open graph.
   */
  citations?: boolean;
  /** Clients may schedule runs of the graph. The default is `false`, except on an open graph. */
  schedules?: boolean;
  /** The `repeatable` of every tool that has neither that rule nor `sideEffect`. */
  repeatable?: boolean;
  /** After a crash in the middle of a step, "retry" goes on with the run, which is the default, and "fail" fails it. */
  recovery?: "retry" | "fail";
  /** Records the debug log, which has every prompt, argument, result and error. The default is `false`. */
  debug?: boolean;
  /** Shows every state value, and the arguments and the result of every tool that has no rule for them. */
  show?: "all";
  /**
   * Serve the graph as LangGraph's own server would: clients see all of it, and may set its state and context. With the
   * name of a permission, only callers who have that may use the graph at all.
   */
  open?: boolean | string;
  /** Is asked before a queued run starts, with the graph's state at that moment. `false` cancels the run as stale. */
  stillValid?: (run: QueuedRun, values: Fields) => boolean | Promise<boolean>;
}

export const callback = z.custom<never>((value) => typeof value === "function", "expected a function");
const names = z.array(z.string());

const nodeRule = z.strictObject({
  key: z.string(),
  label: z.string(),
  text: z.enum(["answer", "thinking", "whole", "hidden"]),
  maxChars: z.int().check(z.gte(1)),
  dynamic: z.boolean(),
});

const toolRule = z.strictObject({
  args: z.union([names, z.literal("all")], 'expected a list of names or "all"'),
  summary: callback,
  artifact: z.boolean(),
  sideEffect: z.boolean(),
  repeatable: z.boolean(),
  dynamic: z.boolean(),
});

export const rulesSchema: z.ZodMiniType<GraphRules> = z.partial(
  z.strictObject({
    nodes: z.record(z.string(), z.partial(nodeRule)),
    tools: z.record(
      z.string(),
      z
        .partial(toolRule)
        .check(
          z.refine((rule) => !(rule.sideEffect && rule.repeatable), "a tool with sideEffect cannot be repeatable"),
        ),
    ),
    subagents: z.union([z.boolean(), names], "expected true or a list of tool names"),
    values: names,
    input: names,
    context: names,
    steering: z.union(
      [z.boolean(), z.strictObject({ note: z.string().check(z.regex(/\S/)) })],
      "expected true, false or { note } with some text",
    ),
    frontendTools: z.union([z.boolean(), names], "expected true or a list of names"),
    repeatable: z.boolean(),
    hold: z.boolean(),
    citations: z.boolean(),
    schedules: z.boolean(),
    recovery: z.enum(["retry", "fail"]),
    debug: z.boolean(),
    show: z.literal("all"),
    open: z.union([z.boolean(), z.string().check(z.minLength(1))], "expected true or the name of a permission"),
    stillValid: callback,
  }),
);

/** Each tool decides for what it runs itself, so an unlisted tool stays private inside a listed one. */
export function showsAgentsIn({ subagents = false }: GraphRules, tool: string): boolean {
  return typeof subagents === "boolean" ? subagents : subagents.includes(tool);
}

/** A model picks tool names, so a name like "constructor" must not find anything. */
export function ruleFor<Rule>(rules: Record<string, Rule> | undefined, name: string): Partial<Rule> {
  return rules && Object.hasOwn(rules, name) ? rules[name]! : {};
}
