import type { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
import { LangChainTracer } from "@langchain/core/tracers/tracer_langchain";

/** A tracer that sends nothing. Where tracing is on, LangChain adds its own tracer only to a run that has none. */
export function silentTracer(): BaseCallbackHandler {
  return new LangChainTracer({ client: { async createRun() {}, async updateRun() {} } });
}

/** Does the work outside the caller's run, and without the handlers that `registerConfigureHook` adds to every run. */
export function detached<Result>(work: () => Result): Result {
  return AsyncLocalStorageProviderSingleton.getInstance().run(undefined, work);
}
