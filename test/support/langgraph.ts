import { createRequire } from "node:module";

const { version } = createRequire(import.meta.url)("@langchain/langgraph/package.json");
const since = (first) => version.localeCompare(first, "en", { numeric: true }) >= 0;

/**
 * What the installed LangGraph has and the lowest admitted one lacks. Each version is the first that the tests ran on
 * with the feature, which may be older.
 */
export const HAS = {
  /** Savers are given each task's path with its writes. */
  taskPaths: since("1.7.5"),
  /** `interrupt()` takes a `responseSchema`. */
  responseSchema: since("1.7.5"),
};
