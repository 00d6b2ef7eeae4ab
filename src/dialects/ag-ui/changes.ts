import { isOpen, type Fields, type Message, type MessageOf, type ThreadView } from "../../protocol/view.ts";
import { failureOf } from "../calls.ts";
import { activityOf, argumentsOf, metadataOf, owner, resultOf, speaker, uiId, uiMessages } from "./messages.ts";

export type UiEvent = Fields & { type: string };

/** A text or a call that the client has seen start and not end. */
interface Unfinished {
  sent: string;
  end: UiEvent[];
}

/**
 * What a client has been told of one run, and the events that bring it up to a newer view. The client's verifier
 * demands that whatever starts also ends, and that a sub-agent starts once.
 */
export class Changes {
  readonly #run: string;
  readonly #attachments: string;
  /** The run's messages as the client has them. */
  #held = new Map<string, Message>();
  readonly #unfinished = new Map<string, Unfinished>();
  readonly #subagents = new Map<string, "running" | "ended">();
  #steps = new Set<string>();
  #values: Fields | undefined;
  /** The view of which the client got the last snapshot. */
  #snapshotOf: ThreadView | undefined;

  constructor(runId: string, attachments: string) {
    this.#attachments = attachments;
    this.#run = runId;
  }

  /** Gives the client the whole transcript, and opens what is still being written. */
  snapshot(view: ThreadView): UiEvent[] {
    return [...this.#endUnfinished(), this.#transcript(view), ...this.adopt(view)];
  }

  /** The same for a client that already has the transcript. */
  adopt(view: ThreadView): UiEvent[] {
    const events: UiEvent[] = [];
    const messages = this.#messagesIn(view);
    // A call that was made before a pause is whole, although it is still pending.
    const lastPause = messages.findLastIndex(({ kind }) => kind === "approval");
    this.#held = new Map(messages.map((message) => [message.id, message]));
    for (const [index, message] of messages.entries()) {
      events.push(...this.#startSubagent(message));
      if (message.kind === "text" && isOpen(message)) events.push(...this.#startText(message, message.text));
      if (message.kind === "tool" && message.status === "pending" && index > lastPause)
        events.push(...this.#call(message, undefined));
    }
    return [...events, ...this.#around(view)];
  }

  delta(id: string, delta: string): UiEvent[] {
    const text = this.#held.get(id) as MessageOf<"text"> | undefined;
    const unfinished = this.#unfinished.get(id);
    if (!text || !unfinished) return [];
    unfinished.sent += delta;
    return [{ type: `${familyOf(text)}_CONTENT`, messageId: uiId(text), delta, ...owner(text) }];
  }

  upTo(view: ThreadView): UiEvent[] {
    const messages = this.#messagesIn(view);
    const kept = messages.filter(({ id }) => this.#held.has(id)).length;
    if (kept < this.#held.size || messages.some((message) => this.#needsSnapshot(message))) return this.snapshot(view);
    const events = messages.flatMap((message) => {
      const before = this.#held.get(message.id);
      this.#held.set(message.id, message);
      return message === before ? [] : [...this.#startSubagent(message), ...this.#change(message, before)];
    });
    return [...events, ...this.#around(view)];
  }

  /** Ends all that is open, as the run has paused or ended. The snapshot brings whatever could not be streamed. */
  rest(view: ThreadView): UiEvent[] {
    const events = this.#endUnfinished();
    for (const [subagentRunId, state] of [...this.#subagents].reverse())
      if (state === "running")
        events.push({ type: "SUBAGENT_FINISHED", subagentRunId, outcome: { type: "suspended" } });
    return view === this.#snapshotOf ? events : [...events, this.#transcript(view)];
  }

  /** Only a snapshot can add a user's message, or replace a text or a result that the client already has. */
  #needsSnapshot(message: Message): boolean {
    const before = this.#held.get(message.id);
    if (!before) return message.kind === "user";
    if (message === before) return false;
    if (message.kind === "text" && before.kind === "text")
      return isOpen(before)
        ? !message.text.startsWith(this.#unfinished.get(message.id)?.sent ?? "")
        : message.text !== before.text;
    if (message.kind !== "tool" || before.kind !== "tool" || isOpen(before)) return false;
    return message.status !== before.status || message.summary !== before.summary;
  }

  /**
   * A client keeps the activity and the reasoning that a snapshot lacks, where the snapshot has none of that kind. So
   * the snapshot claims the activity that was taken back, and has the reasoning that was taken back as empty messages.
   */
  #transcript(view: ThreadView): UiEvent {
    this.#snapshotOf = view;
    const messages = uiMessages(view, this.#attachments);
    const shown = new Set(this.#messagesIn(view).map(({ id }) => id));
    const gone = [...this.#held.values()].filter(({ id }) => !shown.has(id));
    if (!messages.some(({ role }) => role === "reasoning"))
      for (const each of gone)
        if (each.kind === "text" && each.channel === "thinking")
          messages.push({ id: uiId(each), role: "reasoning", content: "", ...owner(each) });
    const claim = { metadata: { "@ag-ui/client": { authoritativeActivityTypes: null } } };
    return {
      type: "MESSAGES_SNAPSHOT",
      messages,
      ...(gone.some(({ kind }) => kind === "custom" || kind === "file") && claim),
    };
  }

  #messagesIn({ messages }: ThreadView): Message[] {
    return messages.filter(({ run_id }) => run_id === this.#run);
  }

  #change(message: Message, before: Message | undefined): UiEvent[] {
    if (message.kind === "tool") return this.#call(message, before as MessageOf<"tool"> | undefined);
    if (message.kind === "custom" || message.kind === "file") {
      const activity = activityOf(message, this.#attachments);
      return [{ type: "ACTIVITY_SNAPSHOT", messageId: uiId(message), ...activity, ...owner(message) }];
    }
    if (message.kind !== "text") return [];
    const events = before ? [] : this.#startText(message, "");
    const added = message.text.slice(this.#unfinished.get(message.id)?.sent.length);
    if (added) events.push(...this.delta(message.id, added));
    return isOpen(message) ? events : [...events, ...this.#end(message.id, metadataOf(message))];
  }

  #startText(text: MessageOf<"text">, sent: string): UiEvent[] {
    const ids = { messageId: uiId(text), ...owner(text) };
    const [start, end] = ["START", "END"].map((what) => ({ type: `${familyOf(text)}_${what}`, ...ids }));
    const thinking = text.channel === "thinking";
    this.#unfinished.set(text.id, { sent, end: thinking ? [end!, { type: "REASONING_END", ...ids }] : [end!] });
    if (!thinking) return [{ ...start!, role: "assistant", ...speaker(text) }];
    return [
      { type: "REASONING_START", ...ids },
      { ...start!, role: "reasoning" },
    ];
  }

  #call(call: MessageOf<"tool">, before: MessageOf<"tool"> | undefined): UiEvent[] {
    const ids = { toolCallId: call.id, ...owner(call) };
    const events: UiEvent[] = [];
    if (!before) {
      events.push({ type: "TOOL_CALL_START", ...ids, toolCallName: call.name, parentMessageId: uiId(call) });
      this.#unfinished.set(call.id, { sent: "", end: [{ type: "TOOL_CALL_END", ...ids }] });
    }
    const unfinished = this.#unfinished.get(call.id);
    const writing = call.status === "pending";
    if (unfinished) {
      // Arguments that a rule lists are known only once the tool starts.
      const known = call.args_text ?? (writing ? "" : unfinished.sent || argumentsOf(call));
      if (known !== unfinished.sent)
        events.push({ type: "TOOL_CALL_ARGS", ...ids, delta: known.slice(unfinished.sent.length) });
      unfinished.sent = known;
      if (!writing) events.push(...this.#end(call.id));
    }
    const result = resultOf(call, this.#attachments);
    if (!result || call.status === before?.status) return events;
    const { id: messageId, content } = result;
    return [
      ...events,
      ...this.#endSubagent(call),
      { type: "TOOL_CALL_RESULT", ...ids, messageId, content, ...metadataOf(call) },
    ];
  }

  #startSubagent(message: Message): UiEvent[] {
    const call = this.#held.get(message.parent_id ?? "");
    const spoke = message.kind === "text" || message.kind === "tool";
    if (!spoke || call?.kind !== "tool" || !isOpen(call) || this.#subagents.has(call.id)) return [];
    this.#subagents.set(call.id, "running");
    const parentSubagentRunId = this.#subagents.has(call.parent_id ?? "") ? call.parent_id : undefined;
    const parents = { parentToolCallId: call.id, parentMessageId: uiId(call), parentSubagentRunId };
    return [{ type: "SUBAGENT_STARTED", subagentRunId: call.id, name: message.agent ?? call.name, ...parents }];
  }

  #endSubagent(call: Pick<MessageOf<"tool">, "id" | "status" | "interrupted">): UiEvent[] {
    const { id: subagentRunId, status } = call;
    if (this.#subagents.get(subagentRunId) !== "running") return [];
    this.#subagents.set(subagentRunId, "ended");
    if (status === "ok") return [{ type: "SUBAGENT_FINISHED", subagentRunId, outcome: { type: "success" } }];
    return [{ type: "SUBAGENT_ERROR", subagentRunId, code: status, message: failureOf(call) }];
  }

  /** Follows the state, the running nodes, and the sub-agents whose calls have ended or gone behind a snapshot. */
  #around({ run, values }: ThreadView): UiEvent[] {
    const events = [...this.#subagents.keys()].flatMap((id) => {
      const call = this.#held.get(id) as MessageOf<"tool"> | undefined;
      return call && isOpen(call) ? [] : this.#endSubagent(call ?? { id, status: "cancelled" });
    });
    if (values !== this.#values && Object.keys(values).length > 0)
      events.push({ type: "STATE_SNAPSHOT", snapshot: values });
    this.#values = values;
    // Parallel tasks of one node are one step, as two open steps cannot share a name.
    const nodes = run?.run_id === this.#run && ["running", "stopping"].includes(run.status) ? run.nodes : [];
    const steps = new Set(
      nodes.filter((node) => node.status === "running" && !node.parent_id).map(({ label }) => label),
    );
    for (const stepName of this.#steps) if (!steps.has(stepName)) events.push({ type: "STEP_FINISHED", stepName });
    for (const stepName of steps) if (!this.#steps.has(stepName)) events.push({ type: "STEP_STARTED", stepName });
    this.#steps = steps;
    return events;
  }

  #end(id: string, fields?: Fields): UiEvent[] {
    const [first, ...rest] = this.#unfinished.get(id)?.end ?? [];
    this.#unfinished.delete(id);
    return first ? [{ ...first, ...fields }, ...rest] : [];
  }

  #endUnfinished(): UiEvent[] {
    return [...this.#unfinished.keys()].flatMap((id) => this.#end(id));
  }
}

function familyOf({ channel }: MessageOf<"text">): string {
  return channel === "answer" ? "TEXT_MESSAGE" : "REASONING_MESSAGE";
}
