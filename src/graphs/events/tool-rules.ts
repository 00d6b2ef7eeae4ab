import type { PlainMessage } from "../../engines/messages.ts";
import { isFields } from "../../protocol/parse.ts";
import type { MessageOf } from "../../protocol/view.ts";
import { ruleFor, type GraphRules } from "../rules.ts";
import type { Log } from "../port.ts";
import { parsedIfJson, toJson } from "../../engines/json.ts";
import { withAttachments } from "./files.ts";
import type { Stage } from "./stage.ts";

// What a graph's rules let clients see of a tool call.

export function showsAllArgs({ tools, show }: GraphRules, name: string): boolean {
  return (ruleFor(tools, name).args ?? show) === "all";
}

export function shownArgs(rules: GraphRules, name: string, args: unknown): unknown {
  if (showsAllArgs(rules, name)) return args;
  const listed = ruleFor(rules.tools, name).args;
  if (!Array.isArray(listed) || !isFields(args)) return undefined;
  return Object.fromEntries(listed.filter((key) => Object.hasOwn(args, key)).map((key) => [key, args[key]]));
}

/** Whether clients see anything of what the tool returns. */
export function showsResults(rules: GraphRules, name: string): boolean {
  return rules.show === "all" || ruleFor(rules.tools, name).summary !== undefined || showsArtifact(rules, name);
}

/** The summary and the artifact of a result that is no error. */
export function shownOfResult({ rules, port, log }: Stage, name: string, { content, artifact }: PlainMessage) {
  if (!showsResults(rules, name)) return {};
  const isWhole = rules.show === "all" && !ruleFor(rules.tools, name).summary;
  const result = isWhole ? withAttachments(content, port) : content;
  const summary = summaryOf(rules, name, parsedIfJson(result), artifact ?? undefined, log);
  return { summary, artifact: showsArtifact(rules, name) ? (artifact ?? undefined) : undefined };
}

function showsArtifact({ tools, open }: GraphRules, name: string): boolean {
  return ruleFor(tools, name).artifact ?? Boolean(open);
}

function summaryOf({ tools, show }: GraphRules, name: string, result: unknown, artifact: unknown, log: Log): unknown {
  const { summary } = ruleFor(tools, name);
  if (!summary) return show === "all" ? result : undefined;
  const warn = (err: unknown) => log.warn({ err, tool: name }, "a tool's summary function failed");
  try {
    const made = summary(result, { artifact });
    if (!(made instanceof Promise)) return toJson(made) ?? undefined;
    made.catch(warn);
    warn(new Error("It must not be async."));
  } catch (error) {
    warn(error);
  }
  return undefined;
}

/** The arguments and the summary of a call that holds them whole. */
export function shownOfCall(rules: GraphRules, { name, args, status, summary }: MessageOf<"tool">, log: Log) {
  const shown = status === "ok" ? summaryOf(rules, name, summary, undefined, log) : undefined;
  return { args: shownArgs(rules, name, args), summary: shown };
}
