import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import type { Warm } from "../../content/warm.ts";
import { isFields } from "../../protocol/parse.ts";
import {
  requester,
  type Requester,
  type Visit,
  type VisitHost,
  type VisitRequest,
  type VisitRequests,
} from "../engine.ts";
import { toJson } from "../json.ts";
import { currentVisit, type CurrentVisit } from "./current.ts";
import { callingGateway } from "./own-api.ts";
import type { GraphSetting, JsGraph } from "./graph.ts";
import { heardMessage } from "./hearing/plain.ts";
import { writingTo } from "./internals/config.ts";
import { withoutSnapshot } from "./internals/markers.ts";
import { LongTermStore } from "./memory.ts";
import { edited, historyIn } from "./messages.ts";
import { GraphRun } from "./run.ts";
import { nextOf, Saver } from "./saver.ts";
import { snapshotsOf, stopsOf } from "./snapshots.ts";
import { applyUpdate, stateOf, type Opened } from "./update.ts";
import type { Parsed, Values } from "./values.ts";

interface Shared extends GraphSetting {
  /** The messages that the process keeps of each thread's last visit. */
  parsed: Warm<Parsed>;
}

/** One graph, made once, at one thread. */
export class JsVisit implements Visit {
  readonly #graph: JsGraph;
  readonly #visit: VisitRequest;
  readonly #host: VisitHost;
  readonly #shared: Shared;
  readonly #current: CurrentVisit;
  readonly #values: Values;
  #made: Promise<Omit<Opened, "saver">> | undefined;
  #run: GraphRun | undefined;
  #signal: "stop" | "drain" | undefined;

  constructor(graph: JsGraph, visit: VisitRequest, host: VisitHost, shared: Shared) {
    this.#graph = graph;
    this.#visit = visit;
    this.#host = host;
    this.#shared = shared;
    this.#current = { gateway: shared.gateway, owner: visit.owner };
    // A look at the state must not use up what the thread's next run can start from.
    const kept = visit.purpose === "threads.create_run" ? shared.parsed.take(visit.thread, visit.numbering) : undefined;
    this.#values = new Saver(host, kept).values;
  }

  readonly request: Requester<VisitRequests> = (name, sent) => {
    const [{ fetch }, { caller }] = [this.#shared, this.#visit];
    const asCaller = fetch && caller !== undefined ? (request: Request) => fetch(request, caller) : undefined;
    return callingGateway(asCaller, () => currentVisit.run(this.#current, () => this.#answer(name, sent)));
  };

  signal(signal: "stop" | "drain"): void {
    if (this.#signal !== "stop") this.#signal = signal;
    this.#run?.[signal]();
  }

  close(keep: boolean): void {
    this.#run?.stop();
    if (!keep) return;
    const { parsed, size } = this.#values.release();
    this.#shared.parsed.keep(this.#visit.thread, this.#visit.numbering, parsed, size);
  }

  readonly #answer = requester<VisitRequests>({
    open: async () => ({ shape: (await this.#open()).shape() }),
    run: async (request) => {
      const run = (this.#run = new GraphRun(request, this.#host, new Saver(this.#host, this.#values)));
      if (this.#signal) run[this.#signal]();
      try {
        return await run.start(this.#open());
      } finally {
        this.#run = undefined;
      }
    },
    update: async (request) => (await applyUpdate(await this.#open(), request), null),
    state: async (request) => snapshotsOf(await this.#open(), request),
    stops: async () => stopsOf(await this.#open()),
    next: async ({ values }) => {
      const unpacked = Object.entries(values).map(async ([channel, value]) => [
        channel,
        await this.#values.unpack(value),
      ]);
      return nextOf(Object.fromEntries(await Promise.all(unpacked)) as Record<string, unknown>);
    },
    decode: ({ values }) =>
      Promise.all(values.map(async (value) => toJson(withoutSnapshot(await this.#values.unpack(value))))),
    messages: async ({ value }) => {
      const holder = value ? await this.#values.unpack(value) : await stateOf(await this.#open());
      return historyIn(holder)?.map(heardMessage) ?? null;
    },
    rewrite: async ({ value, edits }) => {
      const old = value && (await this.#values.unpack(value));
      const messages = edited(old, edits);
      return this.#values.pack(isFields(old) ? { ...old, messages } : messages);
    },
  });

  async #open(): Promise<Opened> {
    return { ...(await (this.#made ??= this.#make())), saver: new Saver(this.#host, this.#values) };
  }

  async #make(): Promise<Omit<Opened, "saver">> {
    const { interruptBefore, interruptAfter, ...given } = this.#visit.config;
    const user = () => this.#current;
    const write = (data: unknown) => this.#run?.write(data);
    const base = writingTo(write, given as LangGraphRunnableConfig);
    const made = await this.#graph.make({ ...base, store: new LongTermStore(user) }, this.#visit.purpose);
    const store = made.store ?? new LongTermStore(user, made.index);
    const stops = { ...(interruptBefore && { interruptBefore }), ...(interruptAfter && { interruptAfter }) };
    return {
      graph: (interruptBefore ?? interruptAfter) ? Object.assign(made.compiled.withConfig({}), stops) : made.compiled,
      shape: made.shape,
      thread: this.#visit.thread,
      config: store === "its own" ? base : { ...base, store },
    };
  }
}
