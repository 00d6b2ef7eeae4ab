import type { NotedResult, Speaker, Told, ToolCall } from "../journal/notes.ts";
import { ruleFor } from "../rules.ts";
import type { Stage } from "./stage.ts";
import type { Task } from "./task.ts";
import { shownArgs, showsAllArgs } from "./tool-rules.ts";

export interface ReplyIdentity {
  key: string;
  state_id: string | undefined;
}

/** Follows each tool call from the model's request to its result. */
export class ToolCalls {
  readonly #stage: Stage;
  readonly #running = new Set<ToolCall>();

  constructor(stage: Stage) {
    this.#stage = stage;
  }

  /** `reply` is the AI message that asks, if clients see one. */
  ask(
    task: Speaker,
    { id, name }: { id: string | undefined; name: string },
    reply?: ReplyIdentity,
    argsText?: string,
  ): ToolCall {
    const { shown, journal, port } = this.#stage;
    const { ns, nest, agent } = task;
    const opened = shown.open({ steps: shown.stepsOf(task), reply: reply?.key, parent: nest?.parent });
    const message = opened.message_id;
    journal.add({
      t: "call",
      message,
      id: id || message,
      name,
      ns,
      ...(nest && { nested: true, parent: nest.parent }),
    });
    const args_text = argsText && showsAllArgs(this.#stage.rules, name) ? argsText : undefined;
    port.emit({
      type: "tool.call",
      payload: { ...opened, tool_call_id: id || message, name, args_text, agent, state_id: reply?.state_id },
    });
    return journal.calls.get(message)!;
  }

  moreArgs(call: ToolCall, args_text: string): void {
    if (!showsAllArgs(this.#stage.rules, call.name)) return;
    this.#stage.port.emit({ type: "tool.call", payload: { ...identify(call), name: call.name, args_text } });
  }

  /** The call that a tool is about to answer. If no model that clients see has asked for it, it is shown now. */
  take(task: Task, id: string | undefined, name: string): ToolCall {
    const candidates = this.find(task, id).filter((call) => call.name === name);
    const idle = candidates.filter((each) => !this.#running.has(each));
    // One reply can have two calls with the same id, which then start in their order.
    const reply = (call: ToolCall | undefined) => call && this.#stage.journal.messages.get(call.message)?.reply;
    const open = idle.filter((each) => !each.result);
    const call =
      open.find((each) => each === open.at(-1) || (reply(each) !== undefined && reply(each) === reply(open.at(-1)))) ??
      idle.at(-1) ??
      this.ask(task, { id, name });
    this.#running.add(call);
    return call;
  }

  /** `runs` is false where the call gets its result without the tool running. */
  start(task: Task, call: ToolCall, args: unknown, runs: boolean): void {
    const { journal, port, rules, shown } = this.#stage;
    const { name } = call;
    journal.add({ t: "call", message: call.message, ranAt: shown.stepsOf(task).at(-1)?.checkpoint });
    const rule = ruleFor(rules.tools, name);
    port.emit({ type: "tool.start", payload: { ...identify(call), name, args: shownArgs(rules, name, args) } });
    if (rule.sideEffect && runs)
      journal.add({ t: "effect", effect: { ...identify(call), name }, tasks: task.path.map((each) => each.id) });
  }

  /** The call's tool has ended, though the call may not have its result yet. */
  ended(call: ToolCall): void {
    this.#running.delete(call);
    if (this.#stage.shown.has(call.message)) this.#cancelUnstarted(call);
  }

  note({ message }: ToolCall, result: NotedResult): void {
    this.#stage.journal.add({ t: "call", message, result });
  }

  show(call: ToolCall, told: Told): void {
    const { port, shown } = this.#stage;
    if (shown.has(call.message)) port.emit({ type: "tool.result", payload: { ...identify(call), ...told } });
  }

  /** Ends a call that no tool will be given. */
  refuse(call: ToolCall, why: string): void {
    this.note(call, { content: why, status: "error" });
    this.show(call, { status: "error", ...(this.#stage.rules.open && { summary: why }) });
  }

  /** Models reuse ids, also across parallel agents, so only calls inside the same tool count, and those of the task's own graph come first. */
  find({ ns, nest }: Task, id: string | undefined): ToolCall[] {
    const { journal, shown } = this.#stage;
    const isBeside = (call: ToolCall) => (nest ? call.nested && call.parent === nest.parent : !call.nested);
    const all = [...journal.calls.values()].filter(
      (call) => call.id === id && isBeside(call) && shown.has(call.message),
    );
    const own = all.filter((call) => call.ns === ns);
    return own.length > 0 || nest?.speaks === false ? own : all;
  }

  /** A tool has ended. Calls that a model inside the tool asked for, and that have not started, will never run. */
  #cancelUnstarted({ message }: ToolCall): void {
    const { journal, shown } = this.#stage;
    for (const call of journal.calls.values()) {
      if (call.parent !== message || call.result || this.#running.has(call) || !shown.has(call.message)) continue;
      this.note(call, { content: "", status: "error" });
      this.show(call, { status: "cancelled" });
    }
  }
}

function identify(call: ToolCall): { message_id: string; tool_call_id: string } {
  return { message_id: call.message, tool_call_id: call.id };
}
