import type { Engine } from "../../engines/engine.ts";
import type { Problem, Shape } from "../../engines/shape.ts";
import type { Fields } from "../../protocol/view.ts";
import { InputFilter, type KnownShape } from "../input/input.ts";
import type { Log } from "../port.ts";
import type { GraphRules } from "../rules.ts";

/** The rules that `open` implies. A rule for a single node or tool still takes precedence. */
const OPEN = { show: "all", subagents: true } as const;

const DEFAULT_RECURSION_LIMIT = 25;

export interface GraphSetting {
  /** The gateway is on loopback and has no auth. */
  local: boolean;
  log: Log;
}

/** One of the graphs that a gateway serves, with its rules and the engine that runs it. */
export class Graph {
  readonly name: string;
  readonly engine: Engine;
  readonly fingerprint: string;
  readonly rules: GraphRules;
  /** What clients may send it, and what the author's own code may: anything that an open graph takes. */
  readonly filter: InputFilter;
  readonly trustedFilter: InputFilter;
  #shape: KnownShape;

  /** Throws if a rule names something that the graph lacks. */
  constructor(name: string, engine: Engine, rules: GraphRules, setting: GraphSetting) {
    const { shape, error, fingerprint } = engine.loaded.graphs[name]!;
    if (!shape) {
      const fix = `If it is no chat, list its fields in graphs.${name}.input, or return a graph when runtime.accessContext is "assistants.read".`;
      setting.log.warn(
        { graph: name, err: error },
        `the graph's factory fails without a run, so its rules are not checked. ${fix}`,
      );
    }
    this.name = name;
    this.engine = engine;
    this.fingerprint = fingerprint;
    this.#shape = shape ?? assumedShape([...(rules.input ?? []), ...(rules.values ?? [])]);
    // Every tool that was found gets a rule, if only an empty one, so that the rules also say which tools exist.
    this.rules = { ...(rules.open && OPEN), ...rules, tools: { ...emptyRules(this.#shape.tools), ...rules.tools } };
    this.#checkRules();
    const check = (what: "input" | "context", value: Fields): Promise<Problem[]> =>
      engine.request("check", { graph: name, what, value });
    const checked = { name, shape: this.#shape, check, shown: () => this.shown };
    this.filter = new InputFilter(checked, rules, setting);
    this.trustedFilter = new InputFilter(checked, { ...rules, open: true }, setting);
  }

  get shape(): KnownShape {
    return this.#shape;
  }

  /** The state fields that clients see. Messages reach them as the transcript instead. */
  get shown(): string[] {
    const { show, open, values = [] } = this.rules;
    if (show !== "all") return values;
    const { state, untracked } = this.shape;
    return state.filter(
      (field) => field !== "messages" && !untracked.includes(field) && (open || !field.startsWith("_")),
    );
  }

  get hasSideEffects(): boolean {
    return Object.values(this.rules.tools ?? {}).some((tool) => tool.sideEffect);
  }

  /** Takes the shape of a graph that could not be made at start, once a visit has made it. */
  learn(shape: Shape): void {
    if (!this.#shape.assumed) return;
    this.#shape = shape;
    Object.assign(this.rules.tools!, { ...emptyRules(shape.tools), ...this.rules.tools });
  }

  #checkRules(): void {
    const { rules, shape } = this;
    const check = (option: string, what: string, named: string[], known: string[], hint = "") => {
      const unknown = named.find((name) => !known.includes(name));
      if (unknown === undefined) return;
      const has = known.length > 0 ? [...new Set(known)].join(", ") : "none";
      throw new Error(
        `graphs.${this.name}.${option} names the ${what} "${unknown}", but the graph has: ${has}.${hint}`,
      );
    };
    const findable = (entries: Record<string, { dynamic?: boolean }> = {}) =>
      Object.keys(entries).filter((name) => !entries[name]!.dynamic);
    const hint = " If a function invokes it, add dynamic: true to its rule.";

    if (shape.functional || shape.assumed) return;
    check("values", "field", rules.values ?? [], shape.state);
    check("input", "field", rules.input ?? [], shape.input);
    check("nodes", "node", findable(rules.nodes), shape.nodes, hint);
    check("tools", "tool", findable(rules.tools), shape.tools, hint);
    const withAgents = Array.isArray(rules.subagents) ? rules.subagents : [];
    check(
      "subagents",
      "tool",
      withAgents,
      Object.keys(rules.tools!),
      " If a function invokes it, give it a rule in tools with dynamic: true.",
    );
  }
}

function emptyRules(tools: string[]): GraphRules["tools"] {
  return Object.fromEntries(tools.map((tool) => [tool, {}]));
}

/** What is taken for a graph that cannot be looked at: a chat that also has these fields. */
function assumedShape(fields: string[]): KnownShape {
  const state = [...new Set(["messages", ...fields])];
  const lists = {
    state,
    input: state,
    untracked: [],
    contextNeeds: [],
    nodes: [],
    rootNodes: [],
    tools: [],
    directTools: [],
  };
  const flags = { functional: false, declaresInput: false, bindsContext: false, ownCheckpointer: false };
  return { ...lists, ...flags, staticInterrupts: true, recursionLimit: DEFAULT_RECURSION_LIMIT, assumed: true };
}
