import { createRequire } from "node:module";

function since(name, first) {
  const { version } = createRequire(import.meta.url)(`${name}/package.json`);
  return version.localeCompare(first, "en", { numeric: true }) >= 0;
}

/**
 * What the installed LangGraph has and the lowest admitted one lacks. Each version is the first that the tests ran on
 * with the feature, which may be older.
 */
export const HAS = {
  /** Savers are given each task's path with its writes. */
  taskPaths: since("@langchain/langgraph", "1.7.5"),
  /** `interrupt()` takes a `responseSchema`. */
  responseSchema: since("@langchain/langgraph", "1.7.5"),
  /** `humanInTheLoopMiddleware` has `interruptMode` and "respond", and runs approved calls beside a rejected one. */
  richReviews: since("langchain", "1.6.7"),
};
