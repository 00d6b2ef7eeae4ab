import { Mutex } from "../../async/mutex.ts";
import { nodeTriggeredBy, SENDS } from "../../engines/channels.ts";
import type { Next } from "../../engines/checkpoints.ts";
import { EngineLost, requester } from "../../engines/engine.ts";
import type { Engine, Received, RunFact, Sent, Visit, VisitFact, VisitQuestions } from "../../engines/engine.ts";
import type { UpdateRequest, VisitRequest, VisitRequests } from "../../engines/engine.ts";
import type { Answer, Fact, Question } from "../../engines/facts.ts";
import type { PlainMessage } from "../../engines/messages.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Packed } from "../values/values.ts";
import type { Checkpoints } from "./checkpoints.ts";
import type { Heads } from "./heads.ts";

const TRIES = 3;

/** Who follows a run's tasks. */
export interface RunAudience {
  fact(fact: Fact | RunFact): void;
  ask(question: Question): Promise<Answer>;
  /** The graph or subgraph in this namespace has been invoked, and reads its checkpoint. */
  entered(ns: string): void;
}

/** The gateway's side of a visit. It sends the engine one request at a time, each from the heads that it is given. */
export class Visitor {
  readonly checkpoints: Checkpoints;
  readonly #visit: Visit;
  readonly #order = new Mutex();
  #current: { heads: Heads; audience: RunAudience | undefined } | undefined;

  constructor(engine: Engine, request: Omit<VisitRequest, "numbering">, checkpoints: Checkpoints) {
    this.checkpoints = checkpoints;
    const { values } = checkpoints;
    values.beginVisit();
    const ask = requester<VisitQuestions>({
      get: ({ ns, id }) => {
        this.#current?.audience?.entered(ns);
        return this.#heads.get(ns, id);
      },
      list: (filter) => this.#heads.list(filter),
      deltas: ({ ns, id, channels }) => this.#heads.deltas(ns, id, channels),
      put: (checkpoint) => this.#heads.put(checkpoint),
      texts: ({ numbers }) => values.texts(numbers),
      may: (question) => this.#current?.audience?.ask(question) ?? Promise.reject(ended()),
    });
    this.#visit = engine.visit({ ...request, numbering: values.numbering }, { fact: (fact) => this.#hear(fact), ask });
  }

  request<Name extends keyof VisitRequests>(
    heads: Heads,
    name: Name,
    sent: Sent<VisitRequests[Name]>,
    audience?: RunAudience,
  ): Promise<Received<VisitRequests[Name]>> {
    return this.#order.take(async () => {
      this.#current = { heads, audience };
      try {
        return await this.#visit.request(name, sent);
      } finally {
        this.#current = undefined;
        await heads.caughtUp();
      }
    });
  }

  signal(signal: "stop" | "drain"): void {
    this.#visit.signal(signal);
  }

  close(keep = false): void {
    this.#visit.close(keep);
  }

  /** Stores a checkpoint that has the update, and moves the heads to it. */
  async update(heads: Heads, update: Omit<UpdateRequest, "head">): Promise<void> {
    await this.request(heads, "update", { ...update, head: heads.of(update.ns ?? "") });
  }

  /** These fields of the root's state, or all of them. */
  async values(heads: Heads, fields?: string[]): Promise<Fields> {
    if (fields?.length === 0) return {};
    const [state] = await this.request(heads, "state", { fields });
    return isFields(state?.values) ? state.values : {};
  }

  async decode(packed: Packed): Promise<unknown> {
    return (await this.#visit.request("decode", { values: [await this.checkpoints.values.load(packed)] }))[0];
  }

  /** What the step after a checkpoint runs. */
  async next(id: string): Promise<Next> {
    const { next, values } = this.checkpoints;
    if (!next.has(id)) {
      const loaded = Object.entries((await this.checkpoints.get(id))!.values)
        .filter(([channel]) => channel === SENDS || nodeTriggeredBy(channel))
        .map(async ([channel, packed]) => [channel, await values.load(packed)] as const);
      next.set(id, await this.#visit.request("next", { values: Object.fromEntries(await Promise.all(loaded)) }));
    }
    return next.get(id)!;
  }

  /** The messages after the user's last. They are read from storage, as a subgraph's checkpoint does not name its graph. */
  async messagesOfTurn(id: string): Promise<PlainMessage[]> {
    const packed = (await this.checkpoints.get(id))?.values.messages;
    const { seed, writes } = packed
      ? { seed: await this.checkpoints.values.load(packed), writes: [] }
      : await this.checkpoints.deltaHistory(id, "messages");
    const values = [...(seed ? [seed] : []), ...writes.map(([, value]) => value)];
    const written = (await this.#visit.request("decode", { values }))
      .flat()
      .filter((item): item is PlainMessage => isFields(item) && typeof item.type === "string" && "content" in item);
    // A delta channel's writes can hold a message more than once.
    const messages = [...new Map(written.map((message) => [message.id ?? message, message])).values()];
    return messages.slice(messages.findLastIndex(({ type }) => type === "human") + 1);
  }

  get #heads(): Heads {
    if (!this.#current) throw ended();
    return this.#current.heads;
  }

  #hear(fact: VisitFact): void {
    if (fact.t === "item") this.checkpoints.values.number(fact.number, fact.text);
    else if (fact.t === "head" || fact.t === "writes" || fact.t === "put") this.#current?.heads.hear(fact);
    else this.#current?.audience?.fact(fact);
  }
}

/** Tries work again if its engine's process was lost. The work must be safe to repeat, and must begin a new visit. */
export async function againIfLost<Result>(work: () => Promise<Result>, onLost?: () => void): Promise<Result> {
  for (let tries = 1; ; tries++) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof EngineLost) || tries === TRIES) throw error;
      onLost?.();
    }
  }
}

function ended(): Error {
  return new Error("The run has ended.");
}
