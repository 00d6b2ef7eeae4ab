import type { RunConfig } from "../../../protocol/commands.ts";
import type { DialectChannel } from "../../dialect.ts";
import { NotOffered, onlyOpen } from "../request.ts";

export type RecordedMode = NonNullable<RunConfig["stream_mode"]>[number];

/** Stands among the modes for a request's `stream_subgraphs`, so that the URL which resumes a stream has it too. */
export const SUBGRAPHS = "subgraphs";

/** For each stream mode, the modes in which a run records LangGraph's own chunks for it, where clients may have those. */
const RECORDS: Record<string, RecordedMode[]> = {
  values: ["values"],
  updates: ["updates"],
  messages: ["values"],
  "messages-tuple": ["updates"],
  custom: [],
  tools: [],
  events: ["events"],
  tasks: ["tasks"],
  checkpoints: ["checkpoints"],
  debug: ["tasks", "checkpoints"],
};

/** The modes that cannot be made from what the transcript shows. */
const OF_STATE = ["tasks", "checkpoints", "debug"];

export function checkModes(modes: string[]): void {
  const unknown = modes.find((mode) => !Object.hasOwn(RECORDS, mode) && mode !== SUBGRAPHS);
  if (unknown === undefined) return;
  throw new NotOffered(`the stream mode "${unknown.slice(0, 200)}"`, `It has: ${Object.keys(RECORDS).join(", ")}.`);
}

export function checkModesOf(channel: DialectChannel, graph: string, modes: string[]): void {
  const mode = channel.isOpen(graph) ? undefined : modes.find((each) => OF_STATE.includes(each));
  if (mode) throw onlyOpen(`the stream mode "${mode}"`, graph);
}

export function recordedFor(modes: string[]): RecordedMode[] {
  return [...new Set(modes.flatMap((mode) => (Object.hasOwn(RECORDS, mode) ? RECORDS[mode]! : [])))];
}
