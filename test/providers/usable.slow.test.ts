import fc from "fast-check";
import { createAgent, tool } from "langchain";
import { expect, test } from "vitest";
import * as z from "zod";
import { blockOf } from "../../src/dialects/ai-sdk/files.ts";
import { cast, toolLoop, toolNamed } from "../support/agents.ts";
import { connect } from "../support/client.ts";
import { chain } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { withRejectionsCaught } from "./rejections.ts";
import { files, PROVIDERS, startStrict } from "./servers.ts";

const call = (...names) => ({ calls: names.map((name) => [name, "{}"]) });
const BOTCHED = ["quick", '{"note": Oban}'];
const some = (holds) => (messages) => messages.some(holds);
const asked = () => true;

/** Each way for a turn to end: what the provider replies, and when the user stops the run. */
const ENDINGS = {
  answer: { replies: [{ thought: "Hm.", text: ["It is ", "six."] }] },
  "stop before a word": { replies: [{ hangs: true }], stop: asked },
  "stop in a thought": { replies: [{ thought: "Hm.", hangs: true }], stop: asked },
  "stop in the answer": { replies: [{ text: ["It is "], hangs: true }], stop: some(({ text }) => text === "It is ") },
  "stop in a call": { replies: [{ text: ["\n"], calls: [["quick", '{"no']], hangs: true }], stop: asked },
  "stop in a tool": { replies: [call("quick", "stuck")], stop: some(({ status }) => status === "running") },
  "stop at an approval": { replies: [call("ask")], stop: some(({ kind }) => kind === "approval") },
  "the provider is down": { replies: [{ status: 503 }] },
  "the connection breaks": { replies: [{ text: ["It is "], breaks: true }] },
  "a malformed call": { replies: [{ calls: [BOTCHED] }] },
  "a malformed call beside a good one": { replies: [{ calls: [["pay", "{}"], BOTCHED] }] },
  "an empty answer": { replies: [{}] },
  "out of tokens in a thought": { replies: [{ thought: "Hm.", cut: "length" }] },
  "a tool has the last word": { replies: [call("direct")] },
  "a tool cuts an emoji in half": { replies: [call("half")] },
  "a tool cuts an emoji in a block": { replies: [call("blocks")] },
  "too many steps": { replies: Array(9).fill(call("quick")) },
};

const turn = fc.record({
  // Whether a call has been answered before the turn ends, so that it ends after a tool's message.
  afterTool: fc.boolean(),
  file: fc.option(fc.constantFrom(...Object.keys(files)), { freq: 2 }),
});

function graphsOf(model) {
  const direct = tool(() => "done", {
    name: "direct",
    description: "direct",
    schema: z.object({}),
    returnDirect: true,
  });
  const text = "Sunny 🌞".slice(0, -1);
  const halves = [toolNamed("half", () => text), toolNamed("blocks", () => [{ type: "text", text }])];
  const tools = [...cast().tools, direct, ...halves];
  const loop = () => toolLoop({ model: model.bindTools(tools), tools });
  const graphs = { agent: createAgent({ model, tools }).graph, loop: loop(), nested: chain({ inner: loop() }) };
  return Object.fromEntries(
    Object.entries(graphs).map(([name, graph]) => [name, graph.withConfig({ recursionLimit: 7 })]),
  );
}

// To search further: MODEL_SEED=7 MODEL_RUNS=20 npx vitest run test/providers/usable.slow.test.ts
test.each(PROVIDERS)(
  "however turns end, %s takes the next",
  async (name) => {
    let replies = [];
    const provider = await startStrict(name, () => replies.shift() ?? { text: ["Fine."] });
    const graphs = graphsOf(provider.model);
    const client = await connect((await startGateway(graphs)).url);

    /** Plays one turn to its end. */
    async function play(thread, { ending, afterTool, file }) {
      const { replies: last, stop } = ENDINGS[ending];
      replies = [...(afterTool ? [call("quick")] : []), ...last];
      const content = file ? [blockOf(files[file]), { type: "text", text: ending }] : ending;
      const { run_id } = await thread.send("enqueue", { input: { messages: [{ role: "user", content }] } });
      const due = ({ run, messages }) =>
        run?.run_id === run_id &&
        (["completed", "failed"].includes(run.status) ||
          (replies.length === 0 && stop(messages.filter((message) => message.run_id === run_id))));
      if (stop) {
        await expect.poll(() => due(thread.view), { interval: 2 }).toBe(true);
        await thread.send("cancel", { run_id });
      }
      await thread.ended(run_id);
    }

    const turnEnding = (ending) => turn.map((rest) => ({ ending, ...rest }));
    const anyTurn = fc.constantFrom(...Object.keys(ENDINGS)).chain(turnEnding);
    const seed = Number(process.env.MODEL_SEED ?? 1) * 1000 + PROVIDERS.indexOf(name) * 100;
    await withRejectionsCaught(name, async () => {
      // Every ending gets a thread in which it comes last, after up to one other.
      for (const [index, ending] of Object.keys(ENDINGS).entries()) {
        const story = fc.tuple(
          fc.constantFrom(...Object.keys(graphs)),
          fc.array(anyTurn, { maxLength: 1 }),
          turnEnding(ending),
        );
        const property = fc.asyncProperty(story, async ([graph, earlier, last]) => {
          client.frames.length = 0;
          const thread = await client.create(graph);
          const turns = [...earlier, last];
          for (const each of turns) await play(thread, each);
          replies = [];
          provider.refused.length = 0;
          const ended = await thread.turn("Go on.");
          expect([ended.type, provider.refused, thread.lines.at(-1)]).toEqual(["run.completed", [], "answer: Fine."]);
          const sent = JSON.stringify(provider.accepted.at(-1));
          for (const each of turns) expect(sent).toContain(each.ending);
        });
        await fc.assert(property, {
          seed: seed + index,
          numRuns: Number(process.env.MODEL_RUNS ?? 1),
          endOnFailure: true,
        });
      }
    });
  },
  600_000,
);
