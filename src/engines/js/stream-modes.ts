import { setImmediate as nextTurn } from "node:timers/promises";
import type { StreamEvent } from "@langchain/core/tracers/log_stream";
import type { LangGraphRunnableConfig, StreamMode } from "@langchain/langgraph";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { INTERRUPTS } from "../channels.ts";
import type { RunFact, RunRequest, VisitHost } from "../engine.ts";
import { toJson } from "../json.ts";
import { hasImprint, imprintOf, type Imprint } from "./internals/ordinary-messages.ts";
import type { Compiled } from "./internals/shape.ts";
import type { Saver } from "./saver.ts";
import { Untracked } from "./untracked.ts";

/** What is larger is read from its checkpoint, and not stored a second time in the log. */
const GROWTH_CHARS = 16 * 1024;

type Chunk = [namespace: string[], mode: StreamMode, data: unknown];

/**
 * Streams a graph in the modes that a run of an open graph asked for, and records LangGraph's own chunks. The root's
 * state is recorded as the id of the checkpoint that holds it, since each step would otherwise repeat the conversation.
 */
export class StreamModes {
  readonly #host: VisitHost;
  readonly #saver: Saver;
  readonly #modes: Set<string>;
  readonly #subgraphs: boolean;
  /** The root's state, from a step that changed it until that step's checkpoint is known. */
  #changed: Fields | undefined;
  /** The state that was recorded last, or else the one that the run starts from, with its messages as they then were. A node may change one in place. */
  #last: { checkpoint: string; imprints: (Imprint | undefined)[] } | undefined;
  /** The checkpoint that the run starts from. It is empty if there is none. */
  #start: string | undefined;
  /** The last state's very list of messages. A step that writes to the messages makes a new list. */
  #list: unknown;
  #untracked: Untracked | undefined;
  #recorded = Promise.resolve();

  constructor({ modes, subgraphs }: NonNullable<RunRequest["stream"]>, host: VisitHost, saver: Saver) {
    this.#host = host;
    this.#saver = saver;
    this.#modes = new Set(modes);
    this.#subgraphs = subgraphs;
    saver.onRead = (start) => {
      if (!this.#modes.has("values") || this.#start !== undefined) return;
      this.#start = start?.id ?? "";
      const messages = (this.#list = start ? start.channel_values.messages : []);
      if (!Array.isArray(messages)) return;
      const imprints = messages.map((message) => saver.values.imprintWhenRead(message));
      this.#last = { checkpoint: this.#start, imprints };
    };
  }

  /** Yields the root graph's state after each step. */
  async *stream(graph: Compiled, input: unknown, config: LangGraphRunnableConfig): AsyncGenerator {
    const untracked = (this.#untracked = new Untracked(graph));
    const asked = (["updates", "tasks"] as const).filter((mode) => this.#modes.has(mode));
    const options = {
      ...config,
      streamMode: ["values", "checkpoints", ...asked] as StreamMode[],
      subgraphs: this.#subgraphs,
    };
    const chunks = this.#modes.has("events")
      ? this.#amongEvents(graph.streamEvents(input, { ...options, version: "v2" }), untracked, config.signal)
      : await graph.stream(input, options);
    try {
      for await (const given of chunks as AsyncIterable<unknown[]>) {
        if (config.signal?.aborted) continue;
        const [namespace, mode, data] = (this.#subgraphs ? given : [[], ...given]) as Chunk;
        // An interrupt reaches clients as an approval, under another id.
        if (!isFields(data) || (mode !== "tasks" && INTERRUPTS in data)) continue;
        const tracked = untracked.outOf(mode, data, namespace.length === 0);
        if (namespace.length > 0) this.#ofSubgraph(namespace, mode, tracked);
        else this.#ofRoot(mode, tracked);
        if (namespace.length === 0 && mode === "values") yield data;
      }
    } finally {
      await this.#recorded;
    }
  }

  /**
   * LangGraph queues its chunks and goes on, so the next node's first tokens could overtake them. A client would then
   * lose those tokens from its page when the older state arrives. So a node starts once the queue has been read.
   */
  readonly caughtUp = async (): Promise<void> => {
    await nextTurn();
    await this.#recorded;
  };

  readonly graphStarts = (graph: object): void => this.#untracked?.add(graph as Compiled);

  async *#amongEvents(
    events: AsyncIterable<StreamEvent>,
    untracked: Untracked,
    signal: AbortSignal | undefined,
  ): AsyncGenerator {
    let root: string | undefined;
    for await (const event of events) {
      root ??= event.run_id;
      if (event.event === "on_chain_stream" && event.run_id === root) yield event.data.chunk;
      else if (!signal?.aborted && !event.tags?.includes("langsmith:hidden")) {
        const data = untracked.outOf("events", event.data as Fields);
        this.#record({ mode: "events", data: toJson({ ...event, data }) });
      }
    }
  }

  #ofRoot(mode: StreamMode, data: Fields): void {
    if (mode === "values") this.#changed = data;
    else if (mode !== "checkpoints") this.#record({ mode, data: toJson(data) });
    else if (isFields(data.config)) {
      const checkpoint_id = (data.config as LangGraphRunnableConfig).configurable?.checkpoint_id as string;
      if (this.#changed && this.#modes.has("values"))
        this.#record({ mode: "values", checkpoint_id, data: this.#growth(this.#changed, checkpoint_id) });
      this.#changed = undefined;
      this.#record({ mode, checkpoint_id });
    }
  }

  /**
   * Most steps only add messages. Such a state is also recorded as the messages that follow those of the last one, with
   * its other fields, which spares a reader loading the whole conversation for each step.
   */
  #growth({ messages, ...fields }: Fields, checkpoint: string): Fields | undefined {
    const [last, written] = [this.#last, messages !== this.#list];
    this.#last = undefined;
    this.#list = messages;
    // A command's update is in the state before any checkpoint has it.
    if (!Array.isArray(messages) || checkpoint === this.#start) return undefined;
    const grew = last?.imprints.every(
      (imprint, index) => imprint && isFields(messages[index]) && hasImprint(messages[index], imprint),
    );
    const kept = grew ? last!.imprints : [];
    const added: unknown[] = messages.slice(kept.length);
    // A change in place reaches a checkpoint only with the next write to the messages.
    if (!written && (!grew || added.length > 0)) return undefined;
    this.#last = { checkpoint, imprints: [...kept, ...added.map((message) => imprintOf(message))] };
    if (!grew) return undefined;
    const growth = { after: last!.checkpoint, added: toJson(added), fields: toJson(fields) };
    return JSON.stringify(growth).length <= GROWTH_CHARS ? growth : undefined;
  }

  #ofSubgraph(namespace: string[], mode: StreamMode, data: Fields): void {
    const { values, metadata, next } = data;
    this.#record({ mode, namespace, data: toJson(mode === "checkpoints" ? { values, metadata, next } : data) });
  }

  /** A reader asks for a checkpoint as soon as it sees its id, so the saver's writes go first. */
  #record(payload: Omit<Extract<RunFact, { t: "stream" }>, "t">): void {
    if (!this.#modes.has(payload.mode)) return;
    this.#recorded = this.#recorded.then(async () => {
      if (await this.#saver.caughtUp()) this.#host.fact({ t: "stream", ...payload });
    });
  }
}
