import { tool } from "@langchain/core/tools";
import { expect } from "vitest";
import * as z from "zod";
import { ScriptedModel } from "./graphs.ts";
import { threadOf } from "./pods.ts";

/** A thread of that graph after one turn, which must complete. */
export async function afterTurn(graph, rules?, options?) {
  const thread = await threadOf({ graph, ...rules }, options);
  expect((await thread.turn("hi")).type).toBe("run.completed");
  return thread;
}

/** What the runs have shown, without the user's messages. */
export function shown(thread) {
  return thread.lines.filter((line) => !line.startsWith("user: "));
}

export function payloads(thread, type) {
  return thread.events.filter((event) => event.type === type).map((event) => event.payload);
}

/** All that the client has been sent. */
export function wire(thread) {
  return JSON.stringify(thread.client.frames);
}

export function saying(...pieces) {
  return new ScriptedModel(() => pieces);
}

/** A model that gives each of these replies in turn. An error among a reply's pieces is thrown. */
export function replying(...replies) {
  let calls = 0;
  return new ScriptedModel(function* () {
    for (const piece of replies[calls++]) {
      if (piece instanceof Error) throw piece;
      yield piece;
    }
  });
}

export function toolOf(name, run, schema = z.looseObject({})) {
  return tool(run, { name, description: name, schema });
}
