import { getConfig } from "@langchain/langgraph";
import type { Engine } from "../engine.ts";
import { loadJsEngine } from "./engine.ts";
import { findRunsWith } from "./sdk-logger.ts";
import { checkLangGraph } from "./self-check.ts";

/** Checks the installed LangGraph, and loads the engine. A process that runs no JavaScript graph must not import this file. */
export async function startJsEngine(given: Parameters<typeof loadJsEngine>[0]): Promise<Engine> {
  await checkLangGraph();
  findRunsWith(() => getConfig()?.metadata);
  return loadJsEngine(given);
}
