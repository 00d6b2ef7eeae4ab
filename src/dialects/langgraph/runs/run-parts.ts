import type { Payload, ThreadEvent } from "../../../protocol/events.ts";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields, ThreadView } from "../../../protocol/view.ts";
import type { GraphState } from "../../../sessions/queries/states.ts";
import { cardOf, valuesOf } from "../conversation.ts";
import { callAround, subagentIn, subagentsOf, type Subagent } from "../subagents.ts";
import { messagesIn, shownInterrupts } from "../threads/graph-states.ts";
import { Updates } from "../updates.ts";
import { DebugParts } from "./debug-parts.ts";
import { MessageParts } from "./message-parts.ts";
import { SUBGRAPHS } from "./modes.ts";
import { FromState, type Growth, type StreamPart } from "./stream-part.ts";

const CHANGES_STATE = new Set(["run.started", "run.steered", "values.changed", "message.discarded", "text.replaced"]);

/** A run's events as the parts that the SDK's `runs.stream` yields, in the modes that it asked for. */
export class RunParts {
  readonly #runId: string;
  readonly #modes: Set<string>;
  #recorded: string[] | undefined;
  readonly #updates = new Updates();
  readonly #messages: MessageParts;
  readonly #debug = new DebugParts();
  /** By the message of each one's call. */
  readonly #subagents = new Map<string, RunParts>();
  #sent: ThreadView | undefined;
  /** Whether the client has the state that a run which records it has reached. */
  #current = false;
  /**
   * `@ag-ui/langgraph` shows the tokens of `messages` until it gets one in `events`, and would show twice those that came
   * first. Recorded events come a little later than the transcript's, so the first tokens wait here for them.
   */
  #early: StreamPart[] | undefined;

  /** `recorded` is set for an open graph, and has the modes that the run records. */
  constructor(runId: string, modes: string[], recorded?: string[]) {
    this.#recorded = recorded;
    this.#runId = runId;
    this.#modes = new Set(modes);
    this.#messages = new MessageParts(
      runId,
      new Set(modes.filter((mode) => mode !== "events" || !this.#records(mode))),
    );
    if (this.#modes.has("events") && this.#records("events")) this.#early = [];
  }

  metadata({ thread_id }: ThreadView): StreamPart {
    return ["metadata", { run_id: this.#runId, thread_id, attempt: 1 }];
  }

  /** What the run has shown so far, with each text in one piece. */
  soFar(view: ThreadView): StreamPart[] {
    this.#heed(view);
    const messages = view.messages.filter((message) => message.run_id === this.#runId);
    const custom = messages.flatMap((message) =>
      message.kind === "custom" ? this.#in("custom", cardOf(message)) : [],
    );
    this.#sent = undefined;
    this.#current = false;
    const agents = this.#modes.has(SUBGRAPHS) ? subagentsOf(view, messages) : [];
    const nested = agents.flatMap((agent) => this.#within(agent, (own) => own.soFar(agent.view)));
    // The hook marks a sub-agent as running at each of its messages, so the results of their calls come last.
    return [...this.values(view), ...nested, ...this.#messages.soFar(view), ...custom];
  }

  /** While a client catches up, `view` is ahead of the event and no state is sent. */
  of(event: ThreadEvent, view: ThreadView): StreamPart[] {
    this.#heed(view);
    if (event.run_id !== this.#runId || (event.type === "graph.chunk" && view.holds)) return [];
    if (event.type === "graph.chunk") {
      const { mode, data } = event.payload;
      const parts = this.#ofChunk(event.payload, view);
      if (!this.#early) return parts;
      const name = mode === "events" && isFields(data) ? data.event : undefined;
      if (name === "on_chat_model_end" || name === "on_tool_end") return [...parts, ...this.#early.splice(0)];
      if (name !== "on_chat_model_stream") return parts;
      const early = this.#early;
      this.#early = undefined;
      return [...parts, ...early];
    }
    const call = callAround(event, view);
    if (call) {
      const agent = this.#modes.has(SUBGRAPHS) && subagentIn(view, call);
      return agent ? this.#within(agent, (own) => own.#ofOwn(event, agent.view)) : [];
    }
    return this.#ofOwn(event, view);
  }

  #ofChunk(chunk: Payload<"graph.chunk">, view: ThreadView): StreamPart[] {
    const { mode, namespace = [], data, checkpoint_id } = chunk;
    const debug = this.#modes.has("debug") ? this.#debug.of(chunk, view.occurred_at) : [];
    if (namespace.length > 0) {
      // A sub-agent's values and updates come from the transcript, in the namespace of its call.
      const twice = ["values", "updates"].includes(mode) && namespace.some((each) => each.startsWith("tools:"));
      const parts = this.#modes.has(SUBGRAPHS) && !twice ? [...this.#in(mode, data), ...debug] : [];
      return parts.map(([name, each]) => [[name, ...namespace].join("|"), each]);
    }
    if (mode === "values" && checkpoint_id !== undefined) return this.#state(checkpoint_id, data as Growth | undefined);
    const written = mode === "updates" && isFields(data) ? this.#messages.written(view, data) : [];
    const brief = ({ values, metadata: { source, step, parents }, next }: GraphState) => ({
      values,
      metadata: { source, step, parents },
      next,
    });
    return [
      ...written,
      ...this.#in(mode, checkpoint_id === undefined ? data : new FromState(checkpoint_id, brief)),
      ...debug,
    ];
  }

  /** The parts for one of the graph's own states, by default the latest. */
  #state(checkpoint?: string, growth?: Growth): StreamPart[] {
    this.#current = true;
    const complete = new FromState(checkpoint, (state) => this.#messages.completing(messagesIn(state)), growth);
    return [
      ...this.#in("values", new FromState(checkpoint, undefined, growth)),
      ...this.#in("messages", complete, "messages/complete"),
    ];
  }

  /** A sub-agent's parts are those of a run of its own, with its namespace after each one's name. */
  #within({ id, namespace }: Subagent, partsOf: (own: RunParts) => StreamPart[]): StreamPart[] {
    // The parts of these two modes cannot say whose they are.
    const own =
      this.#subagents.get(id) ??
      new RunParts(
        this.#runId,
        [...this.#modes].filter((mode) => mode !== "messages" && mode !== "events"),
      );
    this.#subagents.set(id, own);
    const ns = namespace.join("|");
    return partsOf(own).map(([name, data]) => {
      if (name === "messages")
        Object.assign((data as Fields[])[1]!, { checkpoint_ns: ns, langgraph_checkpoint_ns: ns });
      return [`${name}|${ns}`, data];
    });
  }

  #ofOwn(event: ThreadEvent, view: ThreadView): StreamPart[] {
    const said = this.#messages.of(event, view);
    if (this.#records("events")) this.#early?.push(...said.splice(0));
    else if (this.#early) said.unshift(...this.#early.splice(0));
    if (event.type === "text.delta") return said;
    if (event.type === "custom") return this.#in("custom", cardOf(event.payload));
    const updates = this.#updates.take(event, view);
    const changed = updates.length > 0 || CHANGES_STATE.has(event.type);
    return [
      ...said,
      ...(this.#records("updates") ? [] : updates).flatMap(({ node, values }) =>
        this.#in("updates", { [node]: values }),
      ),
      ...(changed && event.seq === view.seq && !this.#records("values") ? this.values(view) : []),
    ];
  }

  /** The state, unless the client has it. */
  values(view: ThreadView): StreamPart[] {
    if (this.#records("values")) return this.#current ? [] : this.#state();
    const sent = this.#sent;
    this.#sent = view;
    if (sent?.messages === view.messages && sent.values === view.values) return [];
    const values: StreamPart[] = this.#modes.has("values") ? [["values", valuesOf(view)]] : [];
    return [...values, ...this.#messages.complete(view)];
  }

  /** The last parts, for a run that has paused or ended. */
  rest(view: ThreadView): StreamPart[] {
    this.#heed(view);
    const status = view.run?.run_id === this.#runId ? view.run.status : undefined;
    // A run that was stopped is settled, which changes the state once more.
    if (status === "cancelled") this.#current = false;
    // The hook reads nothing else from values that hold interrupts, so the state goes first by itself.
    const state = [...(this.#early?.splice(0) ?? []), ...this.values(view)];
    if (status !== "paused") return state;
    const __interrupt__ = shownInterrupts(view, this.#recorded !== undefined);
    const values = this.#recorded ? { __interrupt__ } : { ...valuesOf(view), __interrupt__ };
    return [...state, ...this.#in("updates", { __interrupt__ }), ...this.#in("values", values)];
  }

  /** As on LangGraph's server, an open graph's stream ends with the run's status. */
  end(status: string): StreamPart[] {
    return this.#recorded ? [["end", { run_id: this.#runId, status }]] : [];
  }

  /** Once a graph holds its answers for a guard, everything is made from the transcript, which has only what has passed. */
  #heed({ holds }: ThreadView): void {
    if (!holds || !this.#recorded?.length) return;
    this.#recorded = [];
    this.#messages.modes = this.#modes;
  }

  #records(mode: string): boolean {
    return this.#recorded?.includes(mode) === true;
  }

  #in(mode: string, data: unknown, name = mode): StreamPart[] {
    return this.#modes.has(mode) ? [[name, data]] : [];
  }
}
