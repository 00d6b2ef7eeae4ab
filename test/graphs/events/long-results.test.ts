import { randomBytes } from "node:crypto";
import { expect, onTestFinished, test, vi } from "vitest";
import { Writer } from "../../../src/sessions/execution/writer.ts";
import { agents, strictModel, toolNamed } from "../../support/agents.ts";
import { completes, hanging, stop } from "../../support/controls.ts";
import { never, toolCalls } from "../../support/graphs.ts";
import { threadOf } from "../../support/pods.ts";

const RESULTS = 6;
const CHARS = 400_000;

test.each(["createAgent", "a subgraph"])(
  "long results are stored once, and after a stop the model has them whole: %s",
  async (name) => {
    const results = [];
    const fetching = toolNamed("fetch", () => results[results.push(randomBytes(CHARS / 2).toString("hex")) - 1]);
    const { model, prompts } = strictModel(async function* (messages) {
      if (messages.at(-1).text === "again") return yield "Done.";
      if (results.length < RESULTS) return yield toolCalls({ name: "fetch" });
      yield "so far ";
      await never;
    });
    const noted = vi.spyOn(Writer.prototype, "note");
    onTestFinished(() => noted.mockRestore());
    // A second copy among the thread's documents would take the run past this limit.
    const limits = { thread_bytes: 1.5 * RESULTS * CHARS };
    const thread = await threadOf(agents[name]({ model, tools: [fetching] }), { limits });
    const run = await thread.say("hi");
    await Promise.race([hanging(thread, run), thread.ended(run)]);
    expect(noted.mock.calls.join().length).toBeLessThan(CHARS);
    await stop(thread, run);
    await completes(thread, thread.say("again"));
    const remembered = prompts.at(-1).filter((line) => line.startsWith("tool: "));
    expect(remembered.map((line, index) => line === `tool: ${results[index]}`)).toEqual(results.map(() => true));
  },
);
