import type { ServedGraph, StateChange, StateCommand, StateSet } from "../../graphs/port.ts";
import type { RunConfig } from "../../protocol/commands.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Draft } from "../state/draft.ts";

// These run the author's own validators, factories and reducers, so each goes through the draft's `consult`.

/** Setting a state loads the whole of it, which takes longer than a check. */
const SET_STATE_MS = 60_000;

export function acceptInput(
  { graph, consult, asker }: Draft,
  command: Parameters<ServedGraph["acceptInput"]>[0],
): Promise<Fields> {
  return consult.once("The graph's check of the input", () => graph.acceptInput(command, asker?.authored));
}

export function acceptContext(
  { graph, consult, asker }: Draft,
  context: Fields | undefined,
): Promise<Fields | undefined> {
  return consult.once("The graph's check of the context", () => graph.acceptContext(context, asker?.authored));
}

export function acceptState({ graph, consult }: Draft, command: StateCommand, operator: boolean): Promise<Fields> {
  return consult.once("The graph's check of the values", () => graph.acceptState(command, operator));
}

export function writeState({ graph, consult, port }: Draft, change: StateChange): Promise<StateSet> {
  return consult.anew("The graph's update of its state", () => graph.setState(change, port), SET_STATE_MS);
}

export function acceptConfig({ graph, asker }: Draft, config: RunConfig | undefined): RunConfig | undefined {
  return graph.acceptConfig(config, asker?.authored);
}
