import { setTimeout as sleep } from "node:timers/promises";
import { ChatOpenAI } from "@langchain/openai";
import { ScriptedModel, type Script } from "./scripted-model.ts";

const WORD_MS = 30;
const { OPENAI_API_KEY, OPENAI_BASE_URL, OPENAI_MODEL = "gpt-4.1-mini" } = process.env;

if (!OPENAI_API_KEY) console.error("The examples use a scripted model. Set OPENAI_API_KEY for a real one.");

/** A real model where there is a key for one, and otherwise one that follows the script. */
export function modelOr(script: Script): ChatOpenAI | ScriptedModel {
  if (!OPENAI_API_KEY) return new ScriptedModel(script);
  return new ChatOpenAI({ model: OPENAI_MODEL, configuration: { baseURL: OPENAI_BASE_URL } });
}

/** The text a word at a time, at about a model's pace. */
export async function* spoken(text: string, signal?: AbortSignal): AsyncIterable<string> {
  for (const word of text.split(/(?<=\s)/)) {
    await sleep(WORD_MS, undefined, { signal });
    yield word;
  }
}
