import { Command, isGraphDrained, RunControl, Send } from "@langchain/langgraph";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { RunEnd, RunRequest, VisitHost } from "../engine.ts";
import type { Audience } from "../facts.ts";
import { toJson } from "../json.ts";
import type { WireValue } from "../values.ts";
import { Hearing } from "./hearing/hearing.ts";
import { durable } from "./internals/config.ts";
import { isInvalidResume } from "./internals/markers.ts";
import type { Saver } from "./saver.ts";
import { StreamModes } from "./stream-modes.ts";
import { configAt, valuesOf, type Opened } from "./update.ts";

/** One call of a graph's `stream`, from its heads until it returns, throws, is drained or is stopped. */
export class GraphRun {
  readonly #request: RunRequest;
  readonly #host: VisitHost;
  readonly #saver: Saver;
  readonly #hearing: Hearing;
  readonly #modes: StreamModes | undefined;
  readonly #control = new RunControl();
  readonly #abort = new AbortController();
  #onStop = () => {};

  constructor(request: RunRequest, host: VisitHost, saver: Saver) {
    this.#request = request;
    this.#host = host;
    this.#saver = saver;
    const audience: Audience = {
      fact: (fact) => host.fact(fact),
      // The gateway can wait for the store only for the checkpoints that it has been given.
      ask: async (question) => {
        if (!(await saver.caughtUp())) throw new Error("The run has been stopped.");
        return host.ask("may", question);
      },
    };
    this.#modes = request.stream && new StreamModes(request.stream, host, saver);
    this.#hearing = new Hearing(audience, {
      beforeStep: this.#modes?.caughtUp,
      onGraph: this.#modes?.graphStarts,
      debug: request.debug,
      permits: request.permits,
      alwaysStream: request.alwaysStream,
      pack: (value) => saver.values.pack(value, "write", "A tool's result"),
      unpack: (value) => saver.values.unpack(value as WireValue),
    });
    saver.fresh = request.fresh === true;
    saver.onWrites = this.#hearing.written;
    saver.onDrain = () => this.drain();
  }

  /** The graph's stream writer. */
  write(data: unknown): void {
    this.#hearing.write(data);
  }

  drain(): void {
    this.#control.requestDrain();
  }

  /** The hearing and the saver close first, so the errors and writes that the abort causes are ignored. */
  stop(): void {
    this.#hearing.close();
    void this.#saver.close();
    this.#onStop();
    this.#abort.abort();
  }

  async start(opening: Promise<Opened>): Promise<RunEnd> {
    const stopped = new Promise<RunEnd>((resolve) => (this.#onStop = () => resolve({ ended: "stopped" })));
    if (this.#abort.signal.aborted) this.#onStop();
    try {
      return await Promise.race([stopped, opening.then((opened) => this.#stream({ ...opened, saver: this.#saver }))]);
    } catch (error) {
      if (isGraphDrained(error)) return { ended: "drained" };
      const refusal = refusalIn(error);
      if (refusal === undefined) throw error;
      return { ended: "returned", refusal };
    } finally {
      this.#hearing.close();
      await this.#saver.close();
    }
  }

  async #stream(opened: Opened): Promise<RunEnd> {
    const { traceId, watch } = this.#request;
    const { signal } = this.#abort;
    const input = await this.#input(opened);
    signal.throwIfAborted();
    const config = {
      ...durable(configAt(opened)),
      // Some mode is needed. Custom writes go to our own writer, so that mode yields nothing and costs least.
      streamMode: watch.length > 0 ? ("values" as const) : ("custom" as const),
      ...(traceId && { runId: traceId }),
      callbacks: [this.#hearing],
      control: this.#control,
      signal,
    };
    const states = this.#modes
      ? this.#modes.stream(opened.graph, input, config)
      : await opened.graph.stream(input, config);
    for await (const state of states) if (!signal.aborted && isFields(state)) this.#report(state);
    return { ended: "returned" };
  }

  async #input(opened: Opened): Promise<unknown> {
    const given = this.#request.with;
    switch (given.is) {
      case "nothing":
        return null;
      case "answers":
        return new Command({ resume: given.answers });
      case "input":
        return valuesOf(opened, given.update);
      case "command": {
        const goto = given.goto.map((target) =>
          typeof target === "string" ? target : new Send(target.node, target.input),
        );
        return new Command({ update: await valuesOf(opened, given.update), goto });
      }
    }
  }

  #report(state: Fields): void {
    const fields = this.#request.watch.filter((field) => state[field] !== undefined);
    if (fields.length === 0) return;
    this.#host.fact({ t: "values", values: Object.fromEntries(fields.map((field) => [field, toJson(state[field])])) });
  }
}

/** Why a node's `responseSchema` refused its answer, if that is what the error is. */
function refusalIn(error: unknown): string | undefined {
  for (let depth = 0; isFields(error) && depth < 10; depth++, error = error.cause) {
    if (!isInvalidResume(error)) continue;
    return Array.isArray(error.issues) ? (error.issues as Error[]).map(({ message }) => message).join(" ") : "";
  }
  return undefined;
}
