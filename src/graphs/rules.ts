import * as z from "zod/mini";
import type { Fields } from "../protocol/view.ts";
import type { QueuedRun } from "./port.ts";

export interface NodeRule {
  /** What events call the node, in place of its name. */
  key?: string;
  label?: string;
  text?: "answer" | "thinking" | "whole" | "hidden";
  /** Where "thinking" text is cut. The default is 200. */
  maxChars?: number;
  /** The node is in a graph that a function invokes, so it cannot be found at start. */
  dynamic?: boolean;
}

export interface ToolRule {
  /** The arguments that clients see. */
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
  /** The tool is invoked from a function, so it cannot be found at start. */
  dynamic?: boolean;
}

/** What clients of one graph may see and send. */
export interface GraphRules {
  nodes?: Record<string, NodeRule>;
  tools?: Record<string, ToolRule>;
  /** The tools whose agents' text and nodes clients see, nested in the call. `true` is every tool. */
  subagents?: boolean | string[];
  /** State fields that clients see. */
  values?: string[];
  /** State fields that clients may set, beside user messages. */
  input?: string[];
  /** Runtime context that clients may set. */
  context?: string[];
  /** `false` makes each steer wait for its own turn. `note` is an assistant's message to put between results and a steer. */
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
  /** What a crash in the middle of a step leads to. */
  recovery?: "retry" | "fail";
  /** Record the debug log. */
  debug?: boolean;
  /** Show every value, argument and result. */
  show?: "all";
  /**
   * Serve the graph as LangGraph's own server would: clients see all of it, and may set its state and context. With the
   * name of a permission, only callers who have that may use the graph at all.
   */
  open?: boolean | string;
  /** Asked before a queued run starts; `false` cancels it as stale. */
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
      "expected false or { note } with some text",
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
