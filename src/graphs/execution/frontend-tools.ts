import type { Update } from "../../engines/engine.ts";
import type { PlainMessage } from "../../engines/messages.ts";
import * as z from "zod/mini";
import { OFFER, offerSchema, resultSchema, type FrontendCall, type Offer } from "../../protocol/frontend-tools.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Stage } from "../events/stage.ts";
import type { Job } from "../port.ts";
import type { Interrupt } from "./interrupts.ts";
import { withResults } from "../history/model-history.ts";
import { updateFrom } from "./edits.ts";

const RESULT_SCHEMA = z.toJSONSchema(resultSchema, { io: "input" }) as Fields;
const WAITS_FOR = "result of ";

/**
 * The tools that a run's client offers to run. As on LangGraph's server, the graph binds them itself and ends when its
 * model calls one. The run then pauses, and starts the graph again with the results.
 */
export class FrontendTools {
  /** True if the client gave results that the model is not to answer. Closing the turn puts them into the history. */
  unread = false;
  readonly #stage: Stage;
  readonly #job: Job;
  readonly #offer: Offer | undefined;

  constructor(stage: Stage, job: Job) {
    this.#stage = stage;
    this.#job = job;
    const { frontendTools: rule, tools: own = {} } = stage.rules;
    if (!rule) return;
    const { tools = [], context = [] } = offerSchema.safeParse(job.input?.[OFFER]).data ?? {};
    // A client that took the name of one of the graph's own tools could read its arguments, and forge its result.
    const allowed = (name: string) => (rule === true ? !Object.hasOwn(own, name) : rule.includes(name));
    this.#offer = { tools: tools.filter(({ name }) => allowed(name)), context };
  }

  /** The input with the offer in each field where graphs that were written for AG-UI or CopilotKit look for it. */
  offeredIn(input: Update): Update {
    if (!this.#offer) return input;
    const { context } = this.#offer;
    const tools = this.#offer.tools.map((tool) => ({ type: "function", name: tool.name, function: tool }));
    const offer = { tools, [OFFER]: { tools, context }, copilotkit: { actions: tools, context } };
    return { ...input, values: { ...input.values, ...offer } };
  }

  /** Asks for the results of the calls that the graph, which has ended at this checkpoint, has left open. */
  ask(checkpoint: string): Interrupt[] {
    const { journal, shown, port } = this.#stage;
    const offered = (name: string) => this.#offer?.tools.some((tool) => tool.name === name);
    return [...journal.calls.values()]
      .filter((call) => offered(call.name) && !call.result && !call.nested && shown.has(call.message))
      .map(({ message: message_id, id: tool_call_id, name, args }) => {
        port.emit({ type: "tool.start", payload: { message_id, tool_call_id, name, args } });
        const value: FrontendCall = { type: "frontend_tool", message_id, name, args };
        const steps = [{ ns: "", checkpoint, task: "" }];
        return { id: WAITS_FOR + message_id, value, response_schema: RESULT_SCHEMA, steps };
      });
  }

  /** Takes the results that were asked for at this checkpoint. Once the graph has read them, it stands at another. */
  take(checkpoint: string | undefined): { followUp: boolean } | undefined {
    const { journal, port } = this.#stage;
    let taken: { followUp: boolean } | undefined;
    for (const approval of this.#job.messages) {
      const { interrupt, steps } = journal.messages.get(approval.id) ?? {};
      if (approval.kind !== "approval" || approval.status !== "answered") continue;
      if (!interrupt?.startsWith(WAITS_FOR) || steps![0]!.checkpoint !== checkpoint) continue;
      const { content, error, follow_up = true } = resultSchema.parse(approval.answer);
      taken = { followUp: follow_up || taken?.followUp === true };
      const call = journal.calls.get(interrupt.slice(WAITS_FOR.length))!;
      if (call.result) continue;
      journal.add({ t: "call", message: call.message, result: { content, status: error ? "error" : "success" } });
      const ids = { message_id: call.message, tool_call_id: call.id };
      port.emit({ type: "tool.result", payload: { ...ids, status: error ? "error" : "ok", summary: content } });
    }
    this.unread = taken?.followUp === false;
    return taken;
  }

  /** The input that puts each result behind its call. */
  resultsFor(history: PlainMessage[]): Update {
    return this.offeredIn(updateFrom(history, withResults(history, this.#stage.journal)));
  }
}
