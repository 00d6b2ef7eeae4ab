"use client";

export {
  useApprovals,
  useConnection,
  useDebugLog,
  useMessage,
  useMessageIds,
  useMessages,
  useQueue,
  useSubmissions,
  useThread,
  useThreads,
  useThreadState,
  useValues,
} from "./hooks.ts";
export { ThreadwireProvider, useClient } from "./provider.ts";
