import { isFields } from "../../protocol/parse.ts";
import { decisionsIn, parseReview } from "../../protocol/reviews.ts";
import type { Message } from "../../protocol/view.ts";
import type { Packed } from "../values/values.ts";
import type { ToolCall, Try } from "../journal/journal.ts";
import { ruleFor } from "../rules.ts";
import { digest } from "./content.ts";
import type { Stage } from "./stage.ts";
import type { Task } from "./task.ts";

export const UNKNOWN_OUTCOME =
  "This call was cut short, so its outcome is unknown: it may or may not have taken effect. " +
  "Do not call it again unless the user asks you to. Check its effect if you can, and tell the user.";

/** What becomes of a call that a graph is about to make. */
export type Verdict =
  /** With `waits`, the tool may run only once its start is safely stored. */
  | { does: "run"; waits: boolean }
  /** The graph gets the result of the earlier try, which was made under the call id `id`. */
  | { does: "return"; result: Packed; id: string | undefined }
  | { does: "throw"; name: string; message: string }
  /** The model gets `message` as the call's result. A call with no id gets it as an exception. */
  | { does: "tell"; message: string; why: "unknown" | "rejected" | "responded" };

export interface Starting {
  task: Task;
  /** The try of the tool whose own function makes this call. */
  within: string | undefined;
  call: ToolCall;
  /** The id that the model gave the call, if a model did. */
  id: string | undefined;
  args: unknown;
  /** The tool says of itself that it is safe to repeat. */
  harmless: boolean;
}

/** What a person has decided about one call. `refusal` is missing if they let it run. */
interface Decision {
  approval: string;
  signature: string;
  id: string | undefined;
  refusal: Verdict | undefined;
}

/** One execution of a task. LangGraph gives a task that runs again the same id, and so the same keys for its calls. */
interface Execution {
  /** The tries that the execution's calls stand for. A try that threw is left out, so that a retry finds it again. */
  taken: Set<string>;
  /** Where a model has been asked: in the task itself (""), or within a try. */
  askedModel: Set<string>;
}

/**
 * Makes each tool call take effect at most once. A call is known by its task, its tool, its arguments and its number
 * among that task's equal calls. Its id is not enough, because providers reuse ids and `tool.invoke(args)` has none.
 */
export class ToolTries {
  readonly #stage: Stage;
  readonly #decisions: Decision[];
  readonly #executions = new Map<string, Execution>();
  /** The tries that this attempt has started and that have not ended, each with the number of its running subgraphs. */
  readonly #running = new Map<string, number>();
  readonly #abandoned = new Map<string, Task>();
  /** The tries whose error the graph has been given, so that making the call again is a retry which it asked for. */
  readonly #thrown = new Set<string>();
  /** The tasks in which a call has paused. Their next start goes on from that, and is no retry. */
  readonly #pausedIn = new Set<string>();

  /** `shown` is what the run's earlier attempts have shown, and so has the answered approvals. */
  constructor(stage: Stage, shown: Message[]) {
    this.#stage = stage;
    this.#decisions = shown.flatMap(decisionsOf);
  }

  /**
   * A task that starts again while the task around it goes on is being retried. If its time-out made it abandon calls,
   * they count as having thrown, since the author asked for that retry.
   */
  taskStarted(task: Task): void {
    this.#executions.delete(task.id);
    if (this.#pausedIn.delete(task.id))
      for (const key of this.#thrown) if (this.#taskOf(key) === task.id) this.#thrown.delete(key);
    for (const [key, { id, path }] of this.#abandoned) {
      if (id !== task.id) continue;
      this.#abandoned.delete(key);
      if (path.at(-2) === task.path.at(-2)) this.threw(key, "Error", "The call timed out.");
    }
  }

  modelAsked(task: Task, within: string | undefined): void {
    this.#executionOf(this.#lastingTasks(task).at(-1)!).askedModel.add(within ?? "");
  }

  /** Returns the key of the call's try, which the other methods take. It is missing if the tool is not to run. */
  start({ task, within, call, id, args, harmless }: Starting): { key?: string; verdict: Verdict } {
    const { journal, rules } = this.#stage;
    const { sideEffect = false, repeatable = !sideEffect && (rules.repeatable ?? harmless) } = ruleFor(
      rules.tools,
      call.name,
    );
    const signature = signatureOf(call.name, args);
    const tasks = this.#lastingTasks(task);
    const execution = this.#executionOf(tasks.at(-1)!);
    const free = this.#freeKey(execution, digest(`${tasks.at(-1)} ${within} ${signature}`), id);
    const mayBeKnown = id !== undefined && !journal.tries.has(free) && !execution.askedModel.has(within ?? "");
    const key = (mayBeKnown ? this.#keyOfSameCall(execution, tasks.at(-1)!, call) : undefined) ?? free;
    execution.taken.add(key);

    const last = journal.tries.get(key);
    if (last?.state === "returned") return { verdict: { does: "return", result: last.result!, id: last.id } };
    // A step that runs again has not had the error yet, so this is no retry. A node that makes a call with no id may
    // go by the error's class, which is not kept, so that call runs again.
    const owed = !repeatable && id !== undefined && !this.#thrown.has(key);
    if (last?.state === "threw" && (sideEffect || owed)) {
      execution.taken.delete(key);
      this.#thrown.add(key);
      return { verdict: { does: "throw", ...last.error! } };
    }
    const goesOn = last?.state === "paused" || last?.state === "delegated";
    if (!repeatable && !goesOn && (last?.state === "started" || this.#isInDoubt(signature))) {
      return { verdict: { does: "tell", message: UNKNOWN_OUTCOME, why: "unknown" } };
    }
    const refusal = this.#refusalOf(signature, id, last === undefined);
    if (refusal) return { verdict: refusal };

    // A cut-short call around this one is not run again, so nothing inside it can be chosen anew.
    const outer = within === undefined ? undefined : journal.tries.get(within);
    const covered = outer !== undefined && !outer.repeatable && outer.tasks.at(-1) === tasks.at(-1);
    const chosen = execution.askedModel.has(within ?? "") && !covered && !this.#wasStored(call);
    const marks = { ...(repeatable ? { repeatable } : chosen && { chosen }), ...(sideEffect && { sideEffect }) };
    const started = { key, signature, id, message: call.message, tasks, steers: journal.steers.size };
    journal.add({ t: "try", ...started, ...marks, state: "started" });
    this.#running.set(key, 0);
    return { key, verdict: { does: "run", waits: !repeatable } };
  }

  /**
   * The places of the answers that were used by calls of the task which will not run again. The task's other calls
   * must pass over them, or one of those would get an answer that a person gave to another question.
   */
  usedAnswers(task: Task): number[] {
    return [...this.#stage.journal.tries.values()].flatMap(({ key, tasks, state, answers, repeatable, sideEffect }) => {
      if (!answers || tasks.at(-1) !== task.id) return [];
      const cutShort = state === "started" && !repeatable && !this.#running.has(key);
      return cutShort || state === "returned" || (state === "threw" && sideEffect) ? answers : [];
    });
  }

  answered(key: string, places: number[]): void {
    const { journal } = this.#stage;
    if (places.length === 0) return;
    journal.add({ t: "try", key, answers: [...new Set([...(journal.tries.get(key)!.answers ?? []), ...places])] });
  }

  returned(key: string, result: Packed): void {
    this.#end(key, { state: "returned", result });
  }

  threw(key: string, name: string, message: string): void {
    this.#end(key, { state: "threw", error: { name, message } });
    this.#thrown.add(key);
    for (const { taken } of this.#executions.values()) taken.delete(key);
  }

  /** The call has ended in `interrupt()` or in a drain, and is meant to go on. */
  paused(key: string): void {
    this.#end(key, { state: "paused" });
    this.#pausedIn.add(this.#taskOf(key));
  }

  /** The graph has stopped waiting for the call, whose function may still be running. */
  abandoned(key: string, task: Task): void {
    this.#abandoned.set(key, task);
    this.#running.delete(key);
  }

  /** A subgraph that has checkpoints has started inside the call. After a crash, that subgraph can go on. */
  subgraphStarted(key: string): void {
    const count = this.#running.get(key);
    if (count === undefined) return;
    this.#running.set(key, count + 1);
    if (count === 0) this.#stage.journal.add({ t: "try", key, state: "delegated" });
  }

  /** Returns whether the tool must wait for the store, as what its function does next must not be repeated either. */
  subgraphEnded(key: string): boolean {
    const count = this.#running.get(key);
    if (!count) return false;
    this.#running.set(key, count - 1);
    if (count > 1) return false;
    this.#stage.journal.add({ t: "try", key, state: "started" });
    return !this.#stage.journal.tries.get(key)!.repeatable;
  }

  #end(key: string, news: Partial<Try>): void {
    this.#running.delete(key);
    this.#stage.journal.add({ t: "try", key, ...news });
  }

  /** Equal calls may start in another order when their task runs again, so one that has its old id gets its old try. */
  #freeKey({ taken }: Execution, stem: string, id: string | undefined): string {
    const { tries } = this.#stage.journal;
    let first: string | undefined;
    for (let number = 0; ; number++) {
      const key = `${stem}.${number}`;
      if (taken.has(key)) continue;
      first ??= key;
      if (!tries.has(key)) return first;
      if (tries.get(key)!.id === id) return key;
    }
  }

  /**
   * The try of the very call that a model asked for, which now comes with other arguments, as when a middleware adds a
   * time or a token to them. Where a model has given two calls one id, their arguments alone tell them apart.
   */
  #keyOfSameCall({ taken }: Execution, task: string, { message, id, ns }: ToolCall): string | undefined {
    const { tries, calls } = this.#stage.journal;
    for (const [key, each] of tries) {
      if (each.message !== message || each.tasks.at(-1) !== task || taken.has(key)) continue;
      const namesakes = [...calls.values()].filter((call) => call.id === id && call.ns === ns);
      return namesakes.length === 1 ? key : undefined;
    }
    return undefined;
  }

  #taskOf(key: string): string {
    return this.#stage.journal.tries.get(key)!.tasks.at(-1)!;
  }

  /** Whether an equal call was cut short, and the user has not spoken since. The model may ask again under a new id. */
  #isInDoubt(signature: string): boolean {
    const { tries, steers } = this.#stage.journal;
    for (const [key, each] of tries) {
      if (each.signature !== signature || each.state !== "started" || this.#running.has(key)) continue;
      if (each.steers === steers.size) return true;
    }
    return false;
  }

  /** The latest decision on this very call counts, or else the latest approval that had an equal call in it. */
  #refusalOf(signature: string, id: string | undefined, isNew: boolean): Verdict | undefined {
    const equal = this.#decisions.filter((decision) => decision.signature === signature);
    const own = id === undefined ? undefined : equal.findLast((decision) => decision.id === id);
    if (own) return own.refusal;
    const latest = equal.filter(({ approval }) => approval === equal.at(-1)!.approval);
    const refusal = latest.find((decision) => decision.refusal)?.refusal;
    const permit = latest.find((decision) => !decision.refusal);
    if (!refusal || !isNew) return undefined;
    // Of equal calls that one approval covered, only as many run as were approved.
    if (permit) this.#decisions.splice(this.#decisions.indexOf(permit), 1);
    return permit ? undefined : refusal;
  }

  /** Whether the model's request for the call is in a checkpoint, so that a repeat makes the very same call. */
  #wasStored({ message }: ToolCall): boolean {
    const { journal } = this.#stage;
    return journal.messages.get(message)!.steps.some(({ task }) => journal.finished(task));
  }

  /** The tasks around a call, without those of subgraphs that have no checkpoints, which get new ids each time. */
  #lastingTasks(task: Task): string[] {
    const steps = this.#stage.shown.stepsOf(task);
    const lost = steps.findIndex(({ checkpoint }, index) => index > 0 && checkpoint === "");
    return steps.slice(0, lost < 0 ? undefined : lost).map((step) => step.task);
  }

  #executionOf(task: string): Execution {
    const execution = this.#executions.get(task) ?? { taken: new Set(), askedModel: new Set() };
    this.#executions.set(task, execution);
    return execution;
  }
}

/** What tells equal calls from others, whatever the order of their arguments' keys. */
export function signatureOf(name: string, args: unknown): string {
  const sorted = (_: string, value: unknown) =>
    isFields(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return digest(JSON.stringify([name, args], sorted));
}

/** The decisions in an answered review of tool calls. An edit refuses the model's call, and permits the edited one. */
function decisionsOf(message: Message): Decision[] {
  if (message.kind !== "approval" || message.status !== "answered" || message.refusal !== undefined) return [];
  const review = parseReview(message);
  if (!review) return [];
  const given = decisionsIn(review.form, message.answer);
  return review.calls.flatMap(({ name, args, tool_call_id: id }, index) => {
    const decision = isFields(given[index]) ? given[index] : {};
    const about = { approval: message.id, signature: signatureOf(name, args), id };
    const said = typeof decision.message === "string" ? decision.message : undefined;
    const refusing = (text: string, why: "rejected" | "responded" = "rejected"): Decision => ({
      ...about,
      refusal: { does: "tell", message: text, why },
    });
    if (decision.type === "reject") return [refusing(said ?? `User rejected the tool call for \`${name}\``)];
    if (decision.type === "respond") return [refusing(said ?? "", "responded")];
    const edited =
      decision.type === "edit" ? [decision.editedAction, decision.edited_action].find(isFields) : undefined;
    const signature = edited ? signatureOf(String(edited.name), edited.args) : about.signature;
    const permit = { ...about, signature, refusal: undefined };
    if (signature === about.signature) return [permit];
    return [refusing(`The user refused this call, and asked for this one instead: ${JSON.stringify(edited)}`), permit];
  });
}
