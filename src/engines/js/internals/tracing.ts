import type { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
import { LangChainTracer } from "@langchain/core/tracers/tracer_langchain";

/**
 * The handlers that keep a run out of LangSmith. Where tracing is on, LangChain adds its tracer to each run that has
 * none, so this is a tracer that sends nothing. It is slow, so it is left out where no variable asks for tracing.
 */
export function untraced(): BaseCallbackHandler[] {
  const asked = Object.entries(process.env).some(([name, value]) => /^LANG\w+_TRACING/.test(name) && value !== "false");
  return asked ? [new LangChainTracer({ client: { async createRun() {}, async updateRun() {} } })] : [];
}

/** Does the work outside the caller's run, and without the handlers that `registerConfigureHook` adds to every run. */
export function detached<Result>(work: () => Result): Result {
  return AsyncLocalStorageProviderSingleton.getInstance().run(undefined, work);
}
