import { createRequire } from "node:module";
import type { CallbackManager } from "@langchain/core/callbacks/manager";
import { ensureConfig, type RunnableConfig, RunnableToolLike } from "@langchain/core/runnables";
import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
import { StructuredTool, tool as makeTool } from "@langchain/core/tools";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields } from "../../../protocol/view.ts";
import { watcherIn } from "./watching.ts";

// LangChain has no hook that can give a tool's result in place of running the tool, so its base class is wrapped.
// The wrapper does nothing in a run that is not the gateway's.

/** One call of a tool that the wrapper has reached. */
export interface WrappedCall {
  /** The tool only reads, or says that repeating it changes nothing. */
  harmless: boolean;
  signal: AbortSignal | undefined;
  /** If the handler of the call's start sets this, it is called in place of the tool's own function. */
  instead?: () => unknown;
  /**
   * LangGraph matches a task's answers to its `interrupt()` calls by their order. These are the places in that order
   * which this call has used, or has asked about.
   */
  answers: number[];
  /** Makes the task's other `interrupt()` calls pass over these places, which belong to calls that will not run again. */
  skipAnswers(places: number[]): void;
}

interface Tool {
  name: string;
  schema?: unknown;
  metadata?: Fields;
  responseFormat?: string;
  toJSON(): object;
  _call(...args: unknown[]): unknown;
}

interface Scratchpad {
  interruptCounter: number;
  resume: unknown[];
}

interface Config {
  callbacks?: CallbackManager | { name?: string }[];
  signal?: AbortSignal;
  configurable?: { __pregel_scratchpad?: Scratchpad };
}

type ToolClass = { prototype: { call: (this: Tool, input: unknown, config?: Config, ...rest: unknown[]) => unknown } };

type RunnableToolClass = {
  prototype: { invoke: (this: { name: string }, input: unknown, config?: Config) => unknown };
};

/** The tools of `langchain` and `deepagents` that are safe to run again, each with the arguments that it is known by. */
const SHIPPED = new Map(
  Object.entries({
    ls: ["path"],
    read_file: ["file_path", "offset", "limit"],
    glob: ["pattern", "path"],
    grep: ["pattern", "path", "glob"],
    write_todos: ["todos"],
    task: ["description", "subagent_type"],
    check_async_task: ["taskId"],
    list_async_tasks: ["statusFilter"],
  }),
);

const require = createRequire(import.meta.url);
const calls = new WeakMap<object, WrappedCall>();
const skipped = new WeakMap<Scratchpad, Set<number>>();
const wrapped = new WeakSet<object>();
let commonJsPaths: string[] | undefined;

/** The call for which `handleToolStart` was given this description. A tool of another copy of LangChain has none. */
export function wrappedCall(description: object): WrappedCall | undefined {
  return calls.get(description);
}

/** Wraps the classes of tools, and their twins if a CommonJS project has loaded those. Doing it again changes nothing. */
export function wrapTools(): void {
  wrap(StructuredTool as unknown as ToolClass);
  wrapRunnables(RunnableToolLike as unknown as RunnableToolClass);
  commonJsPaths ??= ["tools", "runnables"].map((name) => require.resolve(`@langchain/core/${name}`));
  const [tools, runnables] = commonJsPaths.map((path) => require.cache[path]);
  if (tools?.loaded) wrap((tools.exports as { StructuredTool: ToolClass }).StructuredTool);
  if (runnables?.loaded) wrapRunnables((runnables.exports as { RunnableToolLike: RunnableToolClass }).RunnableToolLike);
}

/** What `runnable.asTool()` makes is no real tool, and tells callbacks nothing of a call. So it is run inside a real one. */
function wrapRunnables({ prototype }: RunnableToolClass): void {
  if (wrapped.has(prototype)) return;
  wrapped.add(prototype);
  const { invoke } = prototype;
  prototype.invoke = async function (input, config) {
    if (!watcherIn(ensureConfig(config as RunnableConfig))) return invoke.call(this, input, config);
    let ran: { output: unknown } | undefined;
    const run = async (_: unknown, inside: unknown) =>
      (ran = { output: await invoke.call(this, input, inside as Config) }).output;
    const result: unknown = await makeTool(run, { name: this.name, schema: {} }).invoke(
      input,
      config as RunnableConfig,
    );
    // A real tool puts its output in a message, and a runnable does not.
    return ran ? ran.output : result;
  };
}

function wrap({ prototype }: ToolClass): void {
  if (wrapped.has(prototype)) return;
  wrapped.add(prototype);
  const { call } = prototype;
  prototype.call = function (input, config, ...rest) {
    return call.call(watcherIn(config) ? standIn(this, config!) : this, input, config, ...rest);
  };
}

/** The tool as the base class sees it for one call. Its own methods still get the real tool as `this`. */
function standIn(tool: Tool, { signal, configurable }: Config): Tool {
  const scratchpad = configurable?.__pregel_scratchpad;
  const skipAnswers = (places: number[]) => scratchpad && skip(scratchpad, places);
  const call: WrappedCall = { harmless: isHarmless(tool), signal, answers: [], skipAnswers };
  const toJSON = () => {
    const description = { ...tool.toJSON() };
    calls.set(description, call);
    return description;
  };
  const run = (input: unknown, manager: unknown, config: Config) => {
    if (call.instead)
      return tool.responseFormat === "content_and_artifact" ? [call.instead(), undefined] : call.instead();
    if (!scratchpad) return tool._call(input, manager, config);
    const watched = {
      configurable: { ...config.configurable, __pregel_scratchpad: watching(scratchpad, call.answers) },
    };
    // A tool that is a class of its own finds its config in the async context, and any other in its argument.
    const ambient = { ...(AsyncLocalStorageProviderSingleton.getRunnableConfig() as Config), ...watched };
    const work = () => tool._call(input, manager, { ...config, ...watched });
    return "func" in tool ? work() : AsyncLocalStorageProviderSingleton.runWithConfig(ambient, work);
  };
  return new Proxy(tool, {
    get: (_, key) => (key === "_call" ? run : key === "toJSON" ? toJSON : (Reflect.get(tool, key) as unknown)),
  });
}

/** The task's scratchpad, which notes the place of each `interrupt()` that has its answer or is the next to be asked. */
function watching(scratchpad: Scratchpad, places: number[]): Scratchpad {
  return new Proxy(scratchpad, {
    set(_, key, value) {
      Reflect.set(scratchpad, key, value);
      const { interruptCounter: place, resume } = scratchpad;
      if (key === "interruptCounter" && place <= resume.length) places.push(place);
      return true;
    },
  });
}

function skip(scratchpad: Scratchpad, places: number[]): void {
  if (places.length === 0) return;
  const known = skipped.get(scratchpad);
  if (known) return places.forEach((place) => known.add(place));
  const passed = new Set(places);
  skipped.set(scratchpad, passed);
  let counter = scratchpad.interruptCounter;
  Object.defineProperty(scratchpad, "interruptCounter", {
    get: () => counter,
    set(next: number) {
      for (counter = next; passed.has(counter);) counter++;
    },
  });
}

/** The hints are read from the tool itself, because a run's metadata, which callbacks get, can come from a client. */
export function isHarmless({ name, schema, metadata }: Pick<Tool, "name" | "schema" | "metadata">): boolean {
  const hints = metadata?.annotations;
  if (isFields(hints) && (hints.readOnlyHint === true || hints.idempotentHint === true)) return true;
  const known = SHIPPED.get(name);
  if (!known || !isFields(schema)) return false;
  // A schema that first tidies its input has the object as its `out`.
  const fields = schema.shape ?? (schema.out as Fields | undefined)?.shape;
  return isFields(fields) && known.every((field) => field in fields);
}
