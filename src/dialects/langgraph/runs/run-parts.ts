import type { Payload, ThreadEvent } from "../../../protocol/events.ts";
import type { Fields, MessageOf, ThreadView } from "../../../protocol/view.ts";
import type { GraphState } from "../../../sessions/queries/states.ts";
import { argsOf } from "../../calls.ts";
import { aiMessage, blockOf, callsOf, cardOf, entriesOf, hasThinking } from "../conversation.ts";
import { locate, toolMessage, valuesOf, wireIdOf, type ReplyPart, type ModelTurn } from "../conversation.ts";
import { NotOffered } from "../request.ts";
import { callAround, subagentIn, subagentsOf, type Subagent } from "../subagents.ts";
import { shownInterrupts } from "../threads/graph-states.ts";
import { Updates } from "../updates.ts";

/** The modes that can be made from what the transcript shows. */
export const TRANSCRIPT_MODES = ["values", "messages-tuple", "messages", "updates", "custom", "tools"];
/** The modes in which a run of an open graph can be asked to record LangGraph's own chunks. */
export const RECORDED_MODES = ["values", "updates", "tasks", "checkpoints", "events"];
const MODES = [...new Set([...TRANSCRIPT_MODES, ...RECORDED_MODES])];

/** Stands among the modes for a request's `stream_subgraphs`, so that the URL which resumes a stream has it too. */
export const SUBGRAPHS = "subgraphs";

const CHANGES_STATE = new Set(["run.started", "run.steered", "values.changed", "message.discarded", "text.replaced"]);

/** One server-sent event of a run's stream. */
export type StreamPart = [event: string, data: unknown];

/** Stands for a part's data until one of the graph's states has been read. With no id, that is the latest. */
export class FromState {
  readonly checkpoint: string | undefined;
  readonly data: (state: GraphState) => unknown;

  constructor(checkpoint?: string, data = (state: GraphState) => state.values) {
    this.checkpoint = checkpoint;
    this.data = data;
  }
}

/** A run's events as the parts that the SDK's `runs.stream` yields, in the modes that it asked for. */
export class RunParts {
  readonly #runId: string;
  readonly #modes: Set<string>;
  readonly #updates = new Updates();
  /** By the message of each one's call. */
  readonly #subagents = new Map<string, RunParts>();
  readonly #recorded: string[] | undefined;
  /** The calls whose id and name the client has. */
  readonly #named = new Set<string>();
  /** For each text, call and result that was sent as a message, that message's id. */
  readonly #streamed = new Map<string, string>();
  /** The node that started last. Only text names its own. */
  #node: string | undefined;
  #sent: ThreadView | undefined;
  /** Whether the client has the state that a run which records it has reached. */
  #current = false;

  static checkModes(modes: string[]): void {
    const unknown = modes.find((mode) => !MODES.includes(mode) && mode !== SUBGRAPHS);
    if (unknown === undefined) return;
    throw new NotOffered(`the stream mode "${unknown.slice(0, 200)}"`, `It has: ${MODES.join(", ")}.`);
  }

  /** `recorded` is set for an open graph, and has the modes that the run records. */
  constructor(runId: string, modes: string[], recorded?: string[]) {
    this.#recorded = recorded;
    this.#runId = runId;
    this.#modes = new Set(modes);
  }

  metadata({ thread_id }: ThreadView): StreamPart {
    return ["metadata", { run_id: this.#runId, thread_id, attempt: 1 }];
  }

  /** What the run has shown so far, with each text in one piece. */
  soFar(view: ThreadView): StreamPart[] {
    const messages = view.messages.filter((message) => message.run_id === this.#runId);
    this.#named.clear();
    this.#streamed.clear();
    const parts = entriesOf(messages).flatMap((entry) => (entry.kind === "user" ? [] : this.#whole(view, entry)));
    const custom = messages.flatMap((message) =>
      message.kind === "custom" ? this.#in("custom", cardOf(message)) : [],
    );
    this.#sent = undefined;
    this.#current = false;
    const agents = this.#modes.has(SUBGRAPHS) ? subagentsOf(view, messages) : [];
    const nested = agents.flatMap((agent) => this.#within(agent, (own) => own.soFar(agent.view)));
    // The hook marks a sub-agent as running at each of its messages, so the results of their calls come last.
    return [...this.values(view), ...nested, ...parts, ...custom];
  }

  /** While a client catches up, `view` is ahead of the event and no state is sent. */
  of(event: ThreadEvent, view: ThreadView): StreamPart[] {
    if (event.run_id !== this.#runId) return [];
    if (event.type === "graph.chunk") return this.#ofChunk(event.payload);
    const call = callAround(event, view);
    if (call) {
      const agent = this.#modes.has(SUBGRAPHS) && subagentIn(view, call);
      return agent ? this.#within(agent, (own) => own.#ofOwn(event, agent.view)) : [];
    }
    return this.#ofOwn(event, view);
  }

  #ofChunk({ mode, namespace, data, checkpoint_id }: Payload<"graph.chunk">): StreamPart[] {
    if (!this.#modes.has(mode)) return [];
    if (namespace) {
      // A sub-agent's values and updates come from the transcript, in the namespace of its call.
      const twice = ["values", "updates"].includes(mode) && namespace.some((each) => each.startsWith("tools:"));
      return this.#modes.has(SUBGRAPHS) && !twice ? [[[mode, ...namespace].join("|"), data]] : [];
    }
    if (checkpoint_id === undefined) return [[mode, data]];
    if (mode === "checkpoints")
      return [[mode, new FromState(checkpoint_id, ({ values, metadata, next }) => ({ values, metadata, next }))]];
    this.#current = true;
    return [[mode, new FromState(checkpoint_id)]];
  }

  /** A sub-agent's parts are those of a run of its own, with its namespace after each one's name. */
  #within({ id, namespace }: Subagent, partsOf: (own: RunParts) => StreamPart[]): StreamPart[] {
    // The parts of the mode "messages" cannot say whose they are.
    const own =
      this.#subagents.get(id) ??
      new RunParts(
        this.#runId,
        [...this.#modes].filter((mode) => mode !== "messages"),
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
    if (event.type === "node.started") this.#node = event.payload.node;
    const updates = this.#updates.take(event, view);
    const changed = updates.length > 0 || CHANGES_STATE.has(event.type);
    return [
      ...this.#takeBack(event, view),
      ...(this.#records("updates") ? [] : updates).flatMap(({ node, values }) =>
        this.#in("updates", { [node]: values }),
      ),
      ...(changed && event.seq === view.seq && !this.#records("values") ? this.values(view) : []),
      ...this.#progress(event, view),
    ];
  }

  /** The state, unless the client has it. */
  values(view: ThreadView): StreamPart[] {
    if (this.#records("values")) {
      const parts = this.#current ? [] : this.#in("values", new FromState());
      this.#current = true;
      return parts;
    }
    const sent = this.#sent;
    this.#sent = view;
    if (!this.#modes.has("values") || (sent?.messages === view.messages && sent.values === view.values)) return [];
    return [["values", valuesOf(view)]];
  }

  /** The last parts, for a run that has paused or ended. */
  rest(view: ThreadView): StreamPart[] {
    const status = view.run?.run_id === this.#runId ? view.run.status : undefined;
    // A run that was stopped is settled, which changes the state once more.
    if (status === "cancelled") this.#current = false;
    // The hook reads nothing else from values that hold interrupts, so the state goes first by itself.
    const state = this.values(view);
    if (status !== "paused") return state;
    const __interrupt__ = shownInterrupts(view, this.#recorded !== undefined);
    const values = this.#recorded ? { __interrupt__ } : { ...valuesOf(view), __interrupt__ };
    return [...state, ...this.#in("updates", { __interrupt__ }), ...this.#in("values", values)];
  }

  /** As on LangGraph's server, an open graph's stream ends with the run's status. */
  end(status: string): StreamPart[] {
    return this.#recorded ? [["end", { run_id: this.#runId, status }]] : [];
  }

  #records(mode: string): boolean {
    return this.#recorded?.includes(mode) === true;
  }

  /** A reply and its results, with each text in one piece. */
  #whole(view: ThreadView, reply: ModelTurn): StreamPart[] {
    const chunks = reply.parts.flatMap((part) => {
      this.#named.delete(part.id);
      const text = part.kind === "text" ? part.text : (part.args_text ?? JSON.stringify(part.args) ?? "");
      return this.#chunk(view, reply, part, text);
    });
    return [...chunks, ...callsOf(reply).flatMap((call) => this.#result(view, call))];
  }

  /**
   * Clients join the chunks that share an id, so a message that the graph takes back or replaces is removed, as a
   * `RemoveMessage` would do it. What is left of a reply is then sent again.
   */
  #takeBack({ type, payload }: ThreadEvent, view: ThreadView): StreamPart[] {
    if (type !== "message.discarded" && type !== "text.replaced") return [];
    const ids = type === "text.replaced" ? [payload.message_id] : payload.message_ids;
    const stale = new Set(ids.flatMap((id) => [this.#streamed.get(id), this.#streamed.get(resultKey(id))]));
    const left = entriesOf(view.messages.filter(({ run_id }) => run_id === this.#runId))
      .filter((entry) => entry.kind === "reply")
      .filter((reply) => reply.parts.some(({ id }) => this.#streamed.has(id) && stale.has(this.#streamed.get(id))));
    return [
      ...[...stale].flatMap((id) => this.#removal(view, id)),
      ...left.flatMap((reply) => this.#whole(view, reply)),
    ];
  }

  #removal(view: ThreadView, id: string | undefined): StreamPart[] {
    if (id === undefined) return [];
    const removal = { type: "remove", id, content: [] };
    return [
      ...this.#tuple(view, removal),
      ...(this.#modes.has("messages") ? [["messages/complete", [removal]] as StreamPart] : []),
    ];
  }

  #progress(event: ThreadEvent, view: ThreadView): StreamPart[] {
    if (event.type === "custom") return this.#in("custom", cardOf(event.payload));
    const found = "message_id" in event.payload ? locate(view, event.payload.message_id) : undefined;
    if (!found) return [];
    const { part, reply } = found;
    if (event.type === "text.delta") return this.#chunk(view, reply, part, event.payload.text);
    if (event.type === "text.end" && event.payload.finish_reason) return this.#chunk(view, reply, part, "");
    if (part.kind !== "tool") return [];
    const call = { toolCallId: part.tool_call_id, name: part.name };
    switch (event.type) {
      case "tool.call":
        return this.#chunk(view, reply, part, event.payload.args_text ?? "");
      case "tool.start":
        return this.#in("tools", { event: "on_tool_start", ...call, input: argsOf(part) });
      case "tool.result": {
        const output = toolMessage(part);
        const end =
          part.status === "ok" ? { event: "on_tool_end", output } : { event: "on_tool_error", error: output?.content };
        return [...this.#in("tools", { ...end, ...call }), ...this.#result(view, part)];
      }
      default:
        return [];
    }
  }

  #chunk(view: ThreadView, reply: ModelTurn, part: ReplyPart, text: string): StreamPart[] {
    const index = reply.parts.indexOf(part);
    this.#streamed.set(part.id, wireIdOf(reply));
    const chunk: Fields = { type: "ai", id: wireIdOf(reply), name: part.agent, content: "" };
    if (part.kind === "text") chunk.content = hasThinking(reply) ? [{ ...blockOf(part, text), index }] : text;
    else {
      // Clients take a chunk that has a name for the start of a call.
      const start = !this.#named.has(part.id) && { id: part.tool_call_id, name: part.name };
      this.#named.add(part.id);
      chunk.tool_call_chunks = [{ type: "tool_call_chunk", index, ...start, args: text }];
    }
    if (part.kind === "text" && part.finish_reason) chunk.response_metadata = { finish_reason: part.finish_reason };
    const node = reply.parts.find((each) => each.kind === "text")?.node;
    const parts = this.#tuple(view, chunk, node);
    if (this.#modes.has("messages")) parts.push(["messages/partial", [aiMessage(reply)]]);
    return parts;
  }

  #result(view: ThreadView, call: MessageOf<"tool">): StreamPart[] {
    const message = toolMessage(call);
    if (!message) return [];
    const parts = [...this.#removal(view, this.#streamed.get(resultKey(call.id))), ...this.#tuple(view, message)];
    this.#streamed.set(resultKey(call.id), message.id);
    if (this.#modes.has("messages")) parts.push(["messages/complete", [message]]);
    return parts;
  }

  #tuple({ thread_id }: ThreadView, message: Fields, langgraph_node = this.#node): StreamPart[] {
    if (!this.#modes.has("messages-tuple")) return [];
    return [["messages", [message, { run_id: this.#runId, thread_id, langgraph_node, tags: [] }]]];
  }

  #in(mode: string, data: unknown): StreamPart[] {
    return this.#modes.has(mode) ? [[mode, data]] : [];
  }
}

function resultKey(callId: string): string {
  return `${callId}.result`;
}
