"use client";

export {
  useApprovals,
  useChildIds,
  useConnection,
  useDebugLog,
  useMessage,
  useMessageIds,
  useMessages,
  usePending,
  useQueue,
  useSchedules,
  useSubmissions,
  useThread,
  useThreads,
  useThreadState,
  useUsage,
  useValues,
} from "./hooks.ts";
export { ThreadwireProvider, useClient } from "./provider.ts";
