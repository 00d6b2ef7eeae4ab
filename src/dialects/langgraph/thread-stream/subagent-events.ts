import type { ThreadEvent } from "../../../protocol/events.ts";
import type { MessageOf, ThreadView } from "../../../protocol/view.ts";
import { callAround, segmentOf, subagentIn, subagentsOf, type Subagent } from "../subagents.ts";
import { ReplyEvents } from "./reply-events.ts";
import { toolEvents, valuesEvent } from "./state-events.ts";
import type { StreamEvent } from "./stream-event.ts";

/** Each sub-agent's messages, calls and state, in its own namespace. */
export class SubagentEvents {
  /** The replies of the sub-agents that are at work, by their call's message. */
  readonly #working = new Map<string, ReplyEvents>();

  constructor(view: ThreadView) {
    for (const agent of subagentsOf(view, latest(view)))
      if (agent.view.status !== "idle") this.#working.set(agent.id, new ReplyEvents(agent.view));
  }

  replay(view: ThreadView): StreamEvent[] {
    const recent = new Set(latest(view).map(({ id }) => id));
    return subagentsOf(view).flatMap((agent) =>
      within(agent, [
        valuesEvent(agent.view),
        ...(this.#working.get(agent.id) ?? new ReplyEvents(agent.view)).replayNested(agent.view, recent.has(agent.id)),
        ...agent.view.messages.flatMap((message) => (message.kind === "tool" ? callEvents(view, message) : [])),
      ]),
    );
  }

  of(event: ThreadEvent, view: ThreadView): StreamEvent[] {
    const own = callAround(event, view);
    if (own && !this.#working.has(own)) this.#working.set(own, new ReplyEvents({ ...view, messages: [] }));
    // Any event but a token may end a sub-agent's reply, or take it back.
    const concerned = event.type === "text.delta" ? [own ?? ""] : [...this.#working.keys()];
    return concerned.flatMap((id) => {
      const replies = this.#working.get(id);
      const agent = replies && subagentIn(view, id);
      if (agent?.view.status !== "running" && agent?.view.status !== "stopping") this.#working.delete(id);
      return agent ? within(agent, this.#translate(event, agent, replies, id === own)) : [];
    });
  }

  #translate(event: ThreadEvent, { id, view }: Subagent, replies: ReplyEvents, own: boolean): StreamEvent[] {
    const written = replies.of(event, view);
    const message = own && "message_id" in event.payload ? event.payload.message_id : undefined;
    const call = view.messages.findLast((each) => each.id === message);
    // As at the root, a reply is in the state from its start, or the hook could not drop it again.
    if (written.some(({ id }) => id === `${message}:open`)) return [valuesEvent(view), ...written];
    const ran = call?.kind === "tool" && (event.type === "tool.start" || event.type === "tool.result");
    const changed = ran || ["message.discarded", "text.replaced"].includes(event.type) || !this.#working.has(id);
    return [...written, ...(changed ? [valuesEvent(view)] : []), ...(ran ? callEvents(view, call) : [])];
  }
}

function latest({ messages, run }: ThreadView): ThreadView["messages"] {
  return messages.filter(({ run_id }) => run_id === run?.run_id);
}

/** They go one level down, as the root's hook takes any call at the first level for its own. */
function callEvents(view: ThreadView, call: MessageOf<"tool">): StreamEvent[] {
  return toolEvents(view, call).map((event) => ({ ...event, namespace: [segmentOf(call.tool_call_id)] }));
}

function within({ id, namespace }: Subagent, events: StreamEvent[]): StreamEvent[] {
  // Assigning leaves a state's getter uncalled.
  return events.map((event) =>
    Object.assign(event, {
      id: `${id}|${event.id}`,
      namespace: [...namespace, ...(event.namespace ?? [])],
      nested: true,
    }),
  );
}
